"""From a table to probabilities and intervals, a block of rows at a time."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int, Real

from .._model.design import Design
from .._model.likelihood import log_odds
from .._model.posterior import Posterior, intervals
from .._runtime import plan, process
from .._runtime.arrays import AnyArray
from .._runtime.compiling import Program, program
from .._tables.sample import chunks, refuse_infinite
from .._tables.scaling import Scaler
from .._tables.schema import Schema
from .._tables.table import Table, as_table
from .._terms.additive import CategoryTerm
from .._terms.product import product_parts
from .._terms.term import Sum, Term
from .decisions import decide
from .drift import drift_of, oddities, warn_of
from .estimates import normal_quantile
from .extent import Extent, Widening
from .facts import Facts
from .function import by_label, proba_of_inputs

_compiled_proba = Program(proba_of_inputs)


@program()
def _intervals(
    term: Term,
    weights: AnyArray,
    offsets: AnyArray,
    posterior: Any,
    widening: Widening,
    z: Any,
    x: AnyArray,
    added: AnyArray,
) -> AnyArray:
    design = term.compact(x)
    eta = log_odds(design, weights) + offsets[:, None]
    return intervals(
        eta,
        widening.scale * posterior.spread(design),
        added,
        z,
        widening.inward,
        widening.relative,
        widening.skew,
    )


@dataclasses.dataclass(repr=False, eq=False)
class Predictor:
    """The parts of a fitted model, and its predictions.

    Attributes:
        classes_: The labels, sorted.
        places: Each label's row in the log odds, whose order ignores the labels' names. A label
            that had no weight has the row after the last, and probability 0.
        offsets: What the class weights add to each label's log odds.
        schema: The columns that the model reads.
        scaler: Turns them into inputs.
        term: Turns those into a design.
        weights: The weights on that design.
        posterior: Their Laplace posterior.
        extent: What the training rows covered.
        widening: What intervals add to the posterior.
        facts: What `summary` reports, as plain data.
    """

    classes_: np.ndarray
    places: Int[np.ndarray, " L"]
    offsets: Float[np.ndarray, " L"]
    schema: Schema
    scaler: Scaler
    term: Term
    weights: Float[np.ndarray, "K m"]
    posterior: Posterior | None
    extent: Extent
    widening: Widening
    facts: Facts

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def predict(self, X: Any, threshold: float | None = None, costs: Any = None) -> np.ndarray:
        """A label for each row: by default the most probable.

        Args:
            threshold: Of two classes, the second is predicted where its probability is at least this.
            costs: `costs[i][j]` is the cost of predicting class j where class i is true, in the
                order of `classes_`. The class with the least expected cost is predicted.
        """
        return self.classes_[decide(self.predict_proba(X), threshold, costs)]

    def predict_proba(self, X: Any) -> Float[np.ndarray, "n L"]:
        """Probabilities, with a column for each of `classes_`."""
        table = as_table(X)
        return self.proba_of(self._encoded(table), table)

    def predict_interval(
        self, X: Any, level: float = 0.95
    ) -> tuple[Float[np.ndarray, "n L"], Float[np.ndarray, "n L"]]:
        """Lower and upper bounds on each true probability."""
        table = as_table(X)
        return self.interval_of(self._encoded(table), level, table)

    def _encoded(self, table: Table) -> Real[np.ndarray, "n c"]:
        warn_of(self.drift(matrix := self.schema.encode(table, self.used)))
        return matrix

    def drift(self, matrix: Real[np.ndarray, "n c"]) -> list[str]:
        return drift_of(
            oddities(matrix, self.schema, self.extent),
            len(matrix),
            self.schema,
            self.extent,
            self.used,
        )

    def proba_of(self, matrix: np.ndarray, table: Table | None = None) -> Float[np.ndarray, "n L"]:
        """`predict_proba` of an encoded matrix."""
        if not self.compiles(len(matrix)):
            return self.by_blocks(
                lambda x, _: proba_of_inputs(*self.parameters, x), matrix, table, compiled=False
            )
        return self.by_blocks(
            lambda x, _: _compiled_proba(*self._on_device, x, effort="full"), matrix, table
        )

    def interval_of(
        self, matrix: np.ndarray, level: float, table: Table | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`predict_interval` of an encoded matrix."""
        fixed = self.laplace, self.widening, normal_quantile(level)
        compiled, effects = self.compiles(len(matrix)), self.widening.effects * self.marked

        def bounds(x: np.ndarray, span: slice) -> Any:
            added = self.widening._replace(effects=effects).variances(
                np.asarray(matrix[span], float), self.extent, self.schema
            )
            if compiled:
                return _intervals(*self._on_device, *fixed, x, plan.padded(added, len(x)))
            return _intervals.function(*self.parameters, *fixed, x, added)

        both = self.by_blocks(bounds, matrix, table, compiled)
        return both[:, 0], both[:, 1]

    def design_at(self, matrix: Float[np.ndarray, "n c"]) -> Design:
        return jax.device_get(self.term.compact(self.scaler.transform(matrix)))

    @staticmethod
    def compiles(rows: int) -> bool:
        return not plan.predicts_in_numpy(rows) and process.can_compile()

    @property
    def laplace(self) -> Posterior:
        """The posterior, which an evolved network lacks."""
        if self.posterior is None:
            raise ValueError("an evolved network has no posterior: use search='evolution'")
        return self.posterior

    @cached_property
    def parameters(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """The term, the weights and the offsets in the order of the log odds."""
        return (
            self.term,
            self.weights,
            self.offsets[np.argsort(self.places)[: len(self.weights) + 1]],
        )

    @cached_property
    def present(self) -> Int[np.ndarray, " l"]:
        # The places in `classes_` of those that had any weight.
        return np.flatnonzero(self.places <= len(self.weights))

    @cached_property
    def varying(self) -> list[int]:
        # The columns that were not constant.
        return np.unique(self.scaler.owners).tolist()

    @cached_property
    def used(self) -> list[int]:
        # The columns that the probabilities depend on.
        if not (parts := product_parts(self.term)):
            return self.varying
        in_formula = (parts[0].gains != 0) | parts[1].exponents.any(0)
        return (
            np.union1d(self.scaler.owners[in_formula], self.scaler.code_sources)
            .astype(int)
            .tolist()
        )

    @cached_property
    def column_names(self) -> list[str]:
        # Of the whole training table. The facts list the dropped ones last, in their own order.
        names = {column.position: column.name for column in self.schema.columns}
        dropped = (own["name"] for own in self.facts["columns"][len(names) :])
        return [names[k] if k in names else next(dropped) for k in range(self.schema.width)]

    @cached_property
    def marked(self) -> np.ndarray:
        return np.isin(np.arange(len(self.schema.columns)), self.used)

    @cached_property
    def dense_width(self) -> int:
        last = Sum.of(self.term).terms[-1]
        return self.weights.shape[1] - (last.levels if isinstance(last, CategoryTerm) else 0)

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
        rows = plan.predicted_rows(len(matrix), max(self.dense_width, len(self.places)), compiled)

        def started() -> Iterator[tuple[slice, Any]]:
            for span, block in chunks(matrix, rows):
                if table is not None:
                    refuse_infinite(block, span.start, self.schema, table, self.marked)
                inputs = self.scaler.transform(block)
                yield span, function(plan.repeated(inputs, rows) if compiled else inputs, span)

        result = np.empty(0)
        with process.compiled(compiled):
            # JAX works on a block while the next is prepared.
            for (span, part), _ in pairwise(chain(started(), [(slice(0), None)])):
                part = by_label(np.asarray(part)[..., : len(matrix) - span.start], self.places)
                if not span.start:
                    result = np.empty((len(matrix), *part.shape[:-1]))
                result[span] = part.transpose(-1, *range(part.ndim - 1))
        return result
