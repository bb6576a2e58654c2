"""From a table to probabilities and intervals, a block of rows at a time."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain, pairwise
from statistics import NormalDist
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from ..bases.kernel import KernelBasis
from ..model.compiled import program
from ..model.likelihood import log_odds, normalise
from ..model.linalg import AnyArray
from ..model.posterior import ClassPosterior, JointPosterior, intervals
from ..search.padding import padded
from . import runtime
from .drift import warn_of_drift
from .sample import chunks, refuse_infinite
from .scaling import Scaler
from .schema import Schema
from .table import Table, as_table

# Fewer rows are predicted in NumPy, in less time than compiling would take.
_COMPILED_ROWS = 1000
_BLOCK_CELLS = 2**18


def _proba(
    basis: Any,
    weights: Float[AnyArray, "L-1 m"],
    offsets: Float[AnyArray, " L"],
    x: Float[AnyArray, "n p"],
) -> Float[AnyArray, "L n"]:
    direct = isinstance(basis, KernelBasis)
    eta = basis.log_odds(x, weights) if direct else log_odds(basis.design(x), weights)
    return normalise(eta + offsets[:, None])[0]


_compiled_proba = partial(program()(_proba), effort="full")


@program()
def _intervals(
    basis: Any, weights: Array, offsets: Array, posterior: Any, z: Array, x: Array
) -> Array:
    design = basis.design(x)
    return intervals(log_odds(design, weights) + offsets[:, None], posterior.spread(design), z)


@dataclasses.dataclass(repr=False, eq=False)
class Predictor:
    """The parts of a fitted model, and its predictions.

    Attributes:
        classes_: The labels, sorted.
        places: Each label's row in the log odds, whose order ignores the labels' names.
        offsets: What the class weights add to each label's log odds.
        schema: The columns that the model reads.
        scaler: Turns them into inputs.
        basis: Turns those into a design.
        weights: The weights on that design.
        posterior: Their Laplace posterior.
        facts: What `summary` reports, as plain data.
    """

    classes_: np.ndarray
    places: Int[np.ndarray, " L"]
    offsets: Float[np.ndarray, " L"]
    schema: Schema
    scaler: Scaler
    basis: Any
    weights: Float[np.ndarray, "L-1 m"]
    posterior: JointPosterior | ClassPosterior | None
    facts: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label for each row."""
        return self.classes_[self.predict_proba(X).argmax(1)]

    def predict_proba(self, X: Any) -> Float[np.ndarray, "n L"]:
        """Probabilities, with a column for each of `classes_`."""
        table = as_table(X)
        return self.proba_of(self._encoded(table), table)

    def predict_interval(
        self, X: Any, level: float = 0.95
    ) -> tuple[Float[np.ndarray, "n L"], Float[np.ndarray, "n L"]]:
        """Lower and upper bounds on each true probability, from the Laplace posterior."""
        table = as_table(X)
        return self.interval_of(self._encoded(table), level, table)

    def _encoded(self, table: Table) -> Float[np.ndarray, "n c"]:
        matrix = self.schema.encode(table)
        warn_of_drift(matrix, self.schema, self.scaler)
        return matrix

    def proba_of(self, matrix: np.ndarray, table: Table | None = None) -> Float[np.ndarray, "n L"]:
        """`predict_proba` of an encoded matrix."""
        if len(matrix) < _COMPILED_ROWS or not runtime.can_compile():
            return self.by_blocks(
                lambda x, _: _proba(*self.parameters, x), matrix, table, compiled=False
            )
        return self.by_blocks(lambda x, _: _compiled_proba(*self._on_device, x), matrix, table)

    def interval_of(
        self, matrix: np.ndarray, level: float, table: Table | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`predict_interval` of an encoded matrix."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
        z = NormalDist().inv_cdf((1 + level) / 2)
        both = self.by_blocks(
            lambda x, _: _intervals(*self._on_device, self.laplace, z, x), matrix, table
        )
        return both[:, 0], both[:, 1]

    @property
    def laplace(self) -> JointPosterior | ClassPosterior:
        """The posterior, which an evolved network lacks."""
        if self.posterior is None:
            raise ValueError("an evolved network has no posterior: use search='evolution'")
        return self.posterior

    @cached_property
    def parameters(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """The basis, the weights and the offsets in the order of the log odds."""
        return self.basis, self.weights, self.offsets[np.argsort(self.places)]

    @cached_property
    def _on_device(self) -> tuple[Any, Array, Array]:
        return jax.device_put(self.parameters)

    def by_blocks(
        self,
        function: Callable[[np.ndarray, slice], Any],
        matrix: np.ndarray,
        table: Table | None,
        compiled: bool = True,
    ) -> np.ndarray:
        """Apply a function of the inputs, giving (…, L, rows), to blocks; returns (n, …, L)."""
        columns = max(self.weights.shape[1], len(self.places))
        most = 1 << max(8, (_BLOCK_CELLS // columns).bit_length())
        # Two sizes of block, so that only two programs are ever compiled.
        rows = most if len(matrix) > most // 2 or not compiled else max(128, most // 8)

        def started() -> Iterator[tuple[slice, Any]]:
            for span, block in chunks(matrix, rows):
                if table is not None:
                    refuse_infinite(block, span.start, self.schema, table)
                inputs = self.scaler.transform(block)
                yield span, function(padded(inputs, rows) if compiled else inputs, span)

        result = np.empty(0)
        with runtime.compiled(compiled):
            # JAX works on a block while the next is prepared.
            for (span, part), _ in pairwise(chain(started(), [(slice(0), None)])):
                part = np.asarray(part)[..., self.places, : len(matrix) - span.start]
                if not span.start:
                    result = np.empty((len(matrix), *part.shape[:-1]))
                result[span] = part.transpose(-1, *range(part.ndim - 1))
        return result
