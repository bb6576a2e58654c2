"""Each column's contribution to each row's log odds."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from .._model.design import forward
from .._runtime import memory, plan, process
from .._runtime.compiling import program
from .._tables.sample import chunks, refuse_infinite
from .._tables.table import Table, as_table
from .._terms.attribution import placed
from .._terms.term import Term
from .contrasts import class_scale, weight_moves
from .estimates import normal_quantile
from .predictor import Predictor

_DRAWS = 128


class Explanation(NamedTuple):
    """softmax(baseline + contributions.sum(1)) is `predict_proba`.

    Of two classes, the first has zeros and the second the log odds against it. Of more, each has
    its log odds against the mean of all.

    Attributes:
        baseline: The log odds at the reference row.
        contributions: For each row, each column of the training table and each class.
        columns: Their names. One that the model does not use contributes nothing.
        reference: That row's value in each column that is used, as text.
        lower, upper: Bounds on the contributions, if a level was given.
    """

    baseline: Float[np.ndarray, " L"]
    contributions: Float[np.ndarray, "n columns L"]
    columns: list[str]
    reference: dict[str, str]
    lower: Float[np.ndarray, "n columns L"] | None = None
    upper: Float[np.ndarray, "n columns L"] | None = None

    def reasons(self, row: int, most: int = 3) -> list[tuple[str, float]]:
        """The columns that most favour a row's likeliest class, and by how much over the runner-up."""
        own = self.contributions[row]
        second, first = np.argsort(self.baseline + own.sum(0))[-2:]
        leads = own[:, first] - own[:, second]
        return [
            (self.columns[k], float(leads[k])) for k in np.argsort(-leads)[:most] if leads[k] > 1e-9
        ]


@program("width")
def _contributions(
    term: Term,
    weights: Float[Array, "K m"],
    reference: Float[Array, "1 p"],
    owners: Int[Array, " p"],
    x: Float[Array, "n p"],
    width: int,
) -> Float[Array, "n width K"]:
    return placed(term.contributions(x, reference, owners, weights[:, 1:]), owners, width)


def _reference(model: Predictor, given: Any) -> Float[np.ndarray, "1 c"]:
    if given is None:
        return model.extent.typical[None]
    given = given.to_dict() if getattr(given, "ndim", 0) == 1 and hasattr(given, "iloc") else given
    given = given[None] if getattr(given, "ndim", 0) == 1 else given
    row = np.asarray(model.schema.encode(table := as_table(given), model.used), float)
    if len(row) != 1:
        raise ValueError(f"the reference must be one row, not {len(row)}")
    refuse_infinite(row, 0, model.schema, table, model.marked)
    return row


def explain(
    model: Predictor, matrix: np.ndarray, table: Table, reference: Any, level: float | None
) -> Explanation:
    """`Model.explain`, of an encoded matrix."""
    columns, width, _ = model.schema
    scale, row = class_scale(model), _reference(model, reference)
    owners = np.array([own.position for own in columns])[model.scaler.owners]
    shape, copies = (len(matrix), width, len(scale)), 1 if level is None else 5
    if not memory.has_memory(8 * copies * np.prod(shape, dtype=float)):
        raise MemoryError(
            f"an explanation of shape {shape} is too large: pass fewer rows at a time"
        )

    def parts(weights: Float[np.ndarray, "d K m"]) -> Any:
        """Blocks of rows, with the contributions under each of several sets of weights."""
        flat = weights.reshape(-1, weights.shape[2])
        rows = plan.explained_rows(len(matrix), model.dense_width + len(owners), len(flat))
        fixed = jax.device_put((model.term, flat, model.scaler.transform(row), owners))
        for span, block in chunks(matrix, rows):
            refuse_infinite(block, span.start, model.schema, table, model.marked)
            x = plan.repeated(model.scaler.transform(block), rows)
            found = np.asarray(_contributions(*fixed, x, width, effort="full"))[: len(block)]
            yield span, found.reshape(len(block), width, *weights.shape[:2]) @ scale.T

    values, bounds = np.empty(shape), []
    with process.compiled():
        for span, found in parts(model.weights[None]):
            values[span] = found[:, :, 0]
        if level is not None:
            z, squares = normal_quantile(level), np.zeros(shape)
            moves, step = (
                weight_moves(model, _DRAWS),
                max(1, _DRAWS // 2 ** len(scale).bit_length()),
            )
            for start in range(0, _DRAWS, step):
                for span, found in parts(moves[start : start + step]):
                    squares[span] += (found**2).sum(2)
            bounds = [values + side * z * np.sqrt(squares / _DRAWS) for side in (-1, 1)]
        eta = forward(model.design_at(row), model.weights)[:, 0]
    offsets = model.parameters[2]
    baseline = scale @ (eta + offsets[:-1] - offsets[-1])
    baseline[model.places > len(eta)] = -np.inf
    shown = {columns[k].name: columns[k].shown(row[0, k]) for k in model.used}
    return Explanation(baseline, values, model.column_names, shown, *bounds)
