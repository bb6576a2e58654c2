"""`NLMClassifier`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from .._classifiers import methods, paper
from .._classifiers.default.recipe import Options
from .._classifiers.train import Method
from .base import Classifier


class NLMClassifier(Classifier):
    """A multinomial logit on a sum of terms, which chooses its own settings.

    Each column gets a slope and a curve, or a shift for each category, with a λ of its own. Then
    come interactions, rough and smooth, in a learned metric. There is no cross-validation, and the
    same rows always give the same model.

    Args:
        n_basis: The number of centres. None takes as many as a first fit says they repay.
        structure: "linear" stops at a ridge logit, and "additive" before the interactions.
        centres: Where they go: "neighbours", among the rows that are in doubt; or by "kmeans",
            "som" or at "random".
        criterion: "alo", "gbic" or "gic". It chooses the common factor of every λ.
        radial: The smooth kernel: "gaussian"; "matern", a mixture of Gaussians; or "learned", between.
        learn_scales: Whether each column gets its own scale in the interactions.
        linear: Whether numbers get slopes.
        min_cluster_size: The rows that each centre is a mean of. With 1 the centres are training
            rows, and the saved model holds them.
        class_weight: None, "balanced" or a dict. It shifts the intercepts after the fit.
        keep: Names of columns to use even if they look like identifiers or row numbers.
        kinds: A dict from a column's name or position to "number", "date", "category" or "ignore",
            which overrules what its cells suggest.
        repeats: What repeated rows and whole weights are: real "counts"; "copies", which are no new
            evidence; or, for weights, "importance". With "auto" the data decide, and the summary says how.
        precision: "mixed" may hold a large design in float32; "float64" never does.
        distributed: Fit over every device and process that JAX knows. Each process passes its
            own rows, and all get the same model.
        exact: Give the finished model exact criteria and its full posterior, whatever its size. If
            memory does not allow that, the fit is refused.
        terms: Fit these in place of the default: a `Term` or a sum of them, or a function of x that
            returns one. `criterion` chooses each one's λ. Their x holds the table's numeric
            columns in order and in their own units, with the median in any gap; then a 0/1 flag
            for each category (the 100 commonest of a column), and for each column that has gaps.
        method: "auto", or "paper" for the preset that `paper` makes.
        random_state: Seeds the paper's k-means and online SOM.
        as_printed, nus, lams: See `paper`.
        verbose: Show progress on standard error.
    """

    def __init__(
        self,
        n_basis: int | Sequence[int] | None = None,
        *,
        structure: str = "full",
        centres: str = "neighbours",
        criterion: str = "alo",
        radial: str = "learned",
        learn_scales: bool = True,
        linear: bool = True,
        min_cluster_size: int = 3,
        class_weight: Any = None,
        keep: Sequence[str] = (),
        kinds: Mapping[Any, str] | None = None,
        repeats: str = "auto",
        precision: str = "mixed",
        distributed: bool = False,
        exact: bool = False,
        terms: Any = None,
        method: str = "auto",
        random_state: Any = 0,
        as_printed: bool = False,
        nus: Any = None,
        lams: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_basis = n_basis
        self.structure = structure
        self.centres = centres
        self.criterion = criterion
        self.radial = radial
        self.learn_scales = learn_scales
        self.linear = linear
        self.min_cluster_size = min_cluster_size
        self.class_weight = class_weight
        self.keep = keep
        self.kinds = kinds
        self.repeats = repeats
        self.precision = precision
        self.distributed = distributed
        self.exact = exact
        self.terms = terms
        self.method = method
        self.random_state = random_state
        self.as_printed = as_printed
        self.nus = nus
        self.lams = lams
        self.verbose = verbose

    @classmethod
    def paper(
        cls,
        n_basis: int | Sequence[int] | None = None,
        centres: str = "som",
        criterion: str = "gbic",
        random_state: int | None = 0,
        **others: Any,
    ) -> Self:
        """Kawano and Konishi's procedure: unscaled inputs, a width for each cluster, a ridge and a grid.

        Args:
            n_basis: m, or several values for the criterion to choose from; None for 10 to 35.
            centres: "som" (batch), "online-som" or "kmeans".
            criterion: "gbic", "gic" or "alo".
            random_state: Seeds the last two clusterings.
            others: `class_weight`, `keep`, `kinds`, `repeats`, `exact` and `verbose`; and these three.
            as_printed: Use C = I with the last label as the reference, widths that are not shrunk,
                and no floor on λ under GIC.
            nus: The grid of ν; by default 0.5 to 64.
            lams: The grid of λ, which is used as it is; by default 10⁻¹ to 10⁻⁸.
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
            self._refuse_others("the paper preset", *paper.Options._fields)
            options = self._options(paper.Options)
            usual = options.centres == "neighbours"
            return methods.paper(options._replace(centres="kmeans") if usual else options)
        if self.terms is not None:
            self._refuse_others("terms of your own", "terms", "criterion", "exact")
            return methods.own_terms(self.terms, self._options(Options))
        self._refuse_others("the default method", *Options._fields)
        return methods.gaussian(self._options(Options))

    def _refuse_others(self, what: str, *applying: str) -> None:
        """An option that would be ignored is a mistake."""
        always = "class_weight", "keep", "kinds", "repeats", "method", "random_state", "verbose"
        for name, usual in vars(NLMClassifier()).items():
            value = getattr(self, name)
            changed = value is not None if usual is None else value != usual
            if name not in (*applying, *always) and changed:
                raise ValueError(f"{name} does not apply to {what}")
