"""A fitted model as its user sees it. It needs neither scikit-learn nor the training data."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from .._model.fitting import Fit
from .._model.problem import Problem
from .._tables.table import as_table
from .._terms.product import product_parts
from .diagnostics import LeaveOneOut, leave_one_out, training_problem
from .effects import Effect, Interaction, effects, interactions
from .explanation import Explanation, explain
from .formula import formula
from .function import Function
from .odds import OddsRatio, odds_ratios
from .predictor import Predictor
from .summary import Summary


class Model(Predictor):
    """What `jaxnlm.load` returns, and what an estimator holds as `model_`.

    Attributes:
        classes_: The labels, sorted.
        facts: What `summary` reports, as plain data.
    """

    def __repr__(self) -> str:
        return f"<jaxnlm {self.facts['model']} model of {len(self.classes_)} classes>"

    def summary(self) -> Summary:
        """The settings, criteria, error estimate and columns, for a terminal or a notebook."""
        return Summary(self.facts, self.formula() if product_parts(self.term) else None)

    def formula(self) -> str:
        """A product-unit model's log odds, as Python in the columns' own names and units."""
        return formula(self)

    def leave_one_out(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> LeaveOneOut:
        """Each training row's probabilities had it been left out, and its influence; and the error.

        The model keeps no rows, so pass the data that it was fitted to. Nothing is refitted.
        A row leaves with its copies, or with its group.
        """
        return leave_one_out(self, X, y, sample_weight, groups)

    def explain(self, X: Any, reference: Any = None, level: float | None = None) -> Explanation:
        """Each column's contribution to each row's log odds, as an `Explanation`.

        Args:
            reference: The one row that contributions are measured from. By default it has each
                number's median and each category's commonest level in training.
            level: Also give intervals of this level, such as 0.95.
        """
        return explain(self, self._encoded(table := as_table(X)), table, reference, level)

    def effects(
        self, X: Any, columns: Sequence[Any] | str | None = None, level: float = 0.95
    ) -> dict[str, Effect]:
        """The `Effect` of each named column, averaged over X; by default of all, the most important first."""
        return effects(self, X, columns, level)

    def interactions(
        self, X: Any, most: int = 5, columns: Sequence[Any] | None = None, level: float = 0.95
    ) -> list[Interaction]:
        """The strongest pairs of the named columns, or of the 12 most important, as `Interaction`s over X."""
        return interactions(self, X, most, columns, level)

    def odds_ratios(self, level: float = 0.95) -> list[OddsRatio]:
        """An `OddsRatio` for each level against the commonest, and for each number.

        A number whose effect is linear has one for each unit; any other, for a standard deviation.
        """
        return odds_ratios(self, level)

    def as_function(self) -> Function:
        """`predict_proba` as a `Function`, for `jit`, `vmap`, `grad` and `jax.export`."""
        scaler, (columns, width, _) = self.scaler, self.schema
        positions = np.array([column.position for column in columns])
        fine = tuple(columns[k].name for k in np.unique(scaler.sources[scaler.beyond_float32()]))
        function = Function(*self.parameters, self.places, scaler, positions, width, fine)
        # JAX remembers an int64 array as such, even once jax_enable_x64 is off.
        return jax.tree.map(
            lambda a: a.astype("i4") if getattr(a, "dtype", 0) == "i8" else a, function
        )

    def draws(self, count: int, random_state: int = 0) -> Function:
        """A `Function` with `count` sets of weights from the Laplace posterior: f(x) is (count, n, L)."""
        moves = self.laplace.draws(np.random.default_rng(random_state), count)
        weights = self.weights + moves.reshape(count, *self.weights.shape)
        return dataclasses.replace(self.as_function(), weights=weights)

    def as_numbers(self, X: Any) -> Float[np.ndarray, "n columns"]:
        """A table as a `Function` takes it: categories as codes, dates as days, unused columns as NaN."""
        matrix = self.schema.encode(as_table(X), self.used)
        numbers = np.full((len(matrix), self.schema.width), np.nan)
        numbers[:, [column.position for column in self.schema.columns]] = matrix
        return numbers

    def problem(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Problem, Fit]:
        """The `Problem` that the model solved, and its `Fit`, for `criteria`, `fit` and the rest.

        Pass the data that it was fitted to. The design has a row for each of X's, and the counts a
        column for each of `classes_` that had any weight. A kernel design comes whitened, under a ridge,
        so that it serves in float32 too. Class weights, which only shift the intercepts, are left out.
        The counts are divided by any dispersion, and the first of a row's copies holds them all.
        """
        return training_problem(self, X, y, sample_weight)


def model_of(given: Any) -> Model:
    """The `Model` of a fitted estimator, or of a search over one; or a loaded model itself."""
    estimator = getattr(given, "best_estimator_", given)
    model = getattr(estimator, "model_", estimator)
    if not isinstance(model, Model):
        raise TypeError(
            f"expected a fitted jaxnlm classifier or a loaded model, not this {type(estimator).__name__}: "
            "fit it first, or if it is a pipeline pass its last step"
        )
    return model
