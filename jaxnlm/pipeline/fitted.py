"""A fitted model as its user sees it. It needs neither scikit-learn nor the training data."""

from typing import Any

from ..bases.product import ProductBasis
from .diagnostics import LeaveOneOut, leave_one_out
from .formula import formula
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
        return Summary(self.facts, self.formula() if isinstance(self.basis, ProductBasis) else None)

    def formula(self) -> str:
        """A product-unit model's log odds, as Python in the columns' own names and units."""
        return formula(self)

    def leave_one_out(self, X: Any, y: Any, sample_weight: Any = None) -> LeaveOneOut:
        """Each training row's probabilities had it been left out, and its influence.

        The model keeps no rows, so pass the data that it was fitted to. Nothing is refitted.
        """
        return leave_one_out(self, X, y, sample_weight)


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
