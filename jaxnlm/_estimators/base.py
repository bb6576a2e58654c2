"""What the two estimators share: scikit-learn's conventions around the pipeline."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, column_or_1d

from .._classifiers.train import Method, train
from .._fitted.diagnostics import LeaveOneOut
from .._fitted.effects import Effect, Interaction
from .._fitted.explanation import Explanation
from .._fitted.function import Function
from .._fitted.model import Model
from .._fitted.odds import OddsRatio
from .._fitted.summary import Summary
from .._model.fitting import Fit
from .._model.problem import Problem
from .._tables.kinds import Wishes
from .._tables.table import as_table
from .._tables.targets import observations


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that holds a `Model`."""

    class_weight: Any
    keep: Sequence[str]
    kinds: Any
    repeats: Any
    verbose: bool

    def _method(self) -> Method:
        raise NotImplementedError

    def _options(self, kind: Any) -> Any:
        return kind(*(getattr(self, name) for name in kind._fields))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to a table and its labels.

        Args:
            X: An array, a dict of columns, a list of dicts, or a pandas or polars frame. Columns
                may hold numbers, text, categories, booleans or dates, with missing values.
            y: The labels; or a matrix or frame of counts, with a column for each class.
            sample_weight: Whole numbers equal repeated rows; see `repeats`. Other weights are
                importance weights, whose overall scale does not matter.
            groups: A label for each row, such as its patient. Tuning, the error estimate and the
                intervals then treat each group as one unit.

        Attributes:
            model_: The fitted `Model`.
            classes_: The labels, sorted.
            search_: Every candidate that the search tried, as a list of dicts.
            route_: "exact", "matrix-free", "streamed", or "evolved" for a network alone.
            feature_importances_: Each column's share of the importance.
        """
        method, name = self._method(), getattr(y, "name", None)
        if np.shape(np.asarray(y))[1:] == (1,):
            y = column_or_1d(y, warn=True)
        model = train(
            method,
            X,
            y,
            sample_weight,
            self.class_weight,
            verbose=self.verbose,
            target=name if isinstance(name, str) else None,
            wishes=Wishes([self.keep] if isinstance(self.keep, str) else self.keep, self.kinds),
            groups=groups,
            repeats=self.repeats,
        )
        self.model_, self.classes_, self.n_features_in_ = model, model.classes_, model.schema.width
        self.search_, self.route_ = model.facts["search"], model.facts["route"]
        importance = {column["name"]: column["importance"] for column in model.facts["columns"]}
        self.feature_importances_ = np.array([importance[own] for own in model.column_names])
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named and not as_table(X).numbered:
            self.feature_names_in_ = np.array(model.column_names, object)
        return self

    @property
    def _fitted(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        return self.model_

    def predict(self, X: Any, threshold: float | None = None, costs: Any = None) -> np.ndarray:
        """The most probable label for each row; or by a threshold or costs, as in `Model.predict`."""
        return self._fitted.predict(X, threshold, costs)

    def predict_proba(self, X: Any) -> Float[np.ndarray, "n L"]:
        """Probabilities, with a column for each of `classes_`."""
        return self._fitted.predict_proba(X)

    def predict_log_proba(self, X: Any) -> Float[np.ndarray, "n L"]:
        """The logs of `predict_proba`."""
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))

    def predict_interval(
        self, X: Any, level: float = 0.95
    ) -> tuple[Float[np.ndarray, "n L"], Float[np.ndarray, "n L"]]:
        """Lower and upper bounds on each true probability."""
        return self._fitted.predict_interval(X, level)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labels, or of a matrix of counts, that `predict` gets right."""
        return float(
            super().score(*observations(X, y, sample_weight, None, self._fitted.classes_)[:3])
        )

    def leave_one_out(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> LeaveOneOut:
        """Each training row's probabilities had it been left out, and its influence."""
        return self._fitted.leave_one_out(X, y, sample_weight, groups)

    def explain(self, X: Any, reference: Any = None, level: float | None = None) -> Explanation:
        """Each column's contribution to each row's log odds; see `Model.explain`."""
        return self._fitted.explain(X, reference, level)

    def effects(
        self, X: Any, columns: Sequence[Any] | str | None = None, level: float = 0.95
    ) -> dict[str, Effect]:
        """Each column's effect, with its band; see `Model.effects`."""
        return self._fitted.effects(X, columns, level)

    def interactions(
        self, X: Any, most: int = 5, columns: Sequence[Any] | None = None, level: float = 0.95
    ) -> list[Interaction]:
        """The strongest pairs of columns; see `Model.interactions`."""
        return self._fitted.interactions(X, most, columns, level)

    def odds_ratios(self, level: float = 0.95) -> list[OddsRatio]:
        """Odds ratios with their intervals; see `Model.odds_ratios`."""
        return self._fitted.odds_ratios(level)

    def as_function(self) -> Function:
        """`predict_proba` as a pure function and a pytree; see `Model.as_function`."""
        return self._fitted.as_function()

    def draws(self, count: int, random_state: int = 0) -> Function:
        """Functions drawn from the posterior; see `Model.draws`."""
        return self._fitted.draws(count, random_state)

    def as_numbers(self, X: Any) -> Float[np.ndarray, "n columns"]:
        """A table as the array that those functions take; see `Model.as_numbers`."""
        return self._fitted.as_numbers(X)

    def problem(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Problem, Fit]:
        """The `Problem` that was solved, and its `Fit`; see `Model.problem`."""
        return self._fitted.problem(X, y, sample_weight)

    def summary(self) -> Summary:
        """The settings, criteria, error estimate and columns, for a terminal or a notebook."""
        return self._fitted.summary()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
