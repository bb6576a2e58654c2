"""`NLMClassifier`."""

from collections.abc import Sequence
from typing import Any, Self

from ..pipeline import methods
from ..pipeline.training import Method
from ..search.automatic import Options
from .base import Classifier


class NLMClassifier(Classifier):
    """A multinomial logit on radial basis functions, which chooses its own settings.

    A scale for each column is learned from GBIC's gradient; then λ, the width and the number of
    centres are chosen by `criterion`. There is no cross-validation and nothing random.

    Args:
        n_basis: The number of centres. None grows it until the criterion stops improving.
        centres: "kmeans", "som" or "random".
        criterion: "alo", "gbic" or "gic".
        radial: "gaussian"; "matern", a mixture of Gaussians of every width; or "learned", between.
        learn_scales: Whether each column gets its own scale.
        linear: Whether to offer linear terms.
        min_cluster_size: The fewest distinct rows behind a centre. From 2, no centre equals a
            training row.
        class_weight: None, "balanced" or a dict. It shifts the intercepts after the fit.
        keep: Names of columns to use even if they look like identifiers or row numbers.
        precision: "mixed" may hold a large design in float32; "float64" never does.
        distributed: Fit over every device and process that JAX knows. Each process passes its
            own rows, and all get the same model.
        method: "auto", or "paper" for the preset that `paper` makes.
        random_state: Seeds the paper's k-means and online SOM.
        verbose: Show progress on standard error.
    """

    def __init__(
        self,
        n_basis: int | Sequence[int] | None = None,
        *,
        centres: str = "kmeans",
        criterion: str = "alo",
        radial: str = "learned",
        learn_scales: bool = True,
        linear: bool = True,
        min_cluster_size: int = 1,
        class_weight: Any = None,
        keep: Sequence[str] = (),
        precision: str = "mixed",
        distributed: bool = False,
        method: str = "auto",
        random_state: int | None = 0,
        verbose: bool = False,
    ) -> None:
        self.n_basis = n_basis
        self.centres = centres
        self.criterion = criterion
        self.radial = radial
        self.learn_scales = learn_scales
        self.linear = linear
        self.min_cluster_size = min_cluster_size
        self.class_weight = class_weight
        self.keep = keep
        self.precision = precision
        self.distributed = distributed
        self.method = method
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def paper(
        cls,
        n_basis: int | Sequence[int] | None = None,
        centres: str = methods.PAPER_OPTIONS.centres,
        criterion: str = methods.PAPER_OPTIONS.criterion,
        random_state: int | None = 0,
        **others: Any,
    ) -> Self:
        """Kawano and Konishi's procedure: unscaled inputs, a width for each cluster, a ridge and a grid.

        Args:
            n_basis: m, or several values for the criterion to choose from; None for 10 to 35.
            centres: "som" (batch), "online-som" or "kmeans".
            criterion: "gbic", "gic" or "alo".
            random_state: Seeds the last two clusterings.
            others: `class_weight`, `keep` and `verbose`.
        """
        return cls(
            n_basis,
            centres=centres,
            criterion=criterion,
            method="paper",
            random_state=random_state,
            **others,
        )

    def _method(self) -> Method:
        methods.one_of("method", self.method, "auto", "paper")
        if self.method == "paper":
            return methods.paper(self._options(Options), self.random_state)
        return methods.gaussian(self._options(Options))
