"""`ProductUnitClassifier`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from .._classifiers import methods
from .._classifiers.product.search import Options
from .._classifiers.train import Method
from .._terms.term import Sum
from .base import Classifier


class ProductUnitClassifier(Classifier):
    """A multinomial logit on linear terms and product units, Π x_i^(w_ji), made to be read.

    Args:
        search: "gradient" descends from many starts and lets a criterion choose the number of
            units. "evolution" is the published method: evolve the exponents, fit by maximum
            likelihood, eliminate backward. "network" stops at the evolved network.
        max_units: The most units.
        linear: Whether to offer linear terms.
        population: The number of networks that evolve.
        generations: The most generations.
        significance: The level of the likelihood-ratio test in backward elimination.
        class_weight: None, "balanced" or a dict. It shifts the intercepts after the fit.
        keep: Names of columns to use even if they look like identifiers or row numbers.
        kinds: A dict from a column's name or position to "number", "date", "category" or "ignore",
            which overrules what its cells suggest.
        repeats: What repeated rows and whole weights are: real "counts"; "copies", which are no new
            evidence; or, for weights, "importance". With "auto" the data decide, and the summary says how.
        random_state: Seeds the search.
        verbose: Show progress on standard error.
    """

    def __init__(
        self,
        search: str = "gradient",
        *,
        max_units: int = 4,
        linear: bool = True,
        population: int = 1000,
        generations: int = 200,
        significance: float = 0.15,
        class_weight: Any = None,
        keep: Sequence[str] = (),
        kinds: Mapping[Any, str] | None = None,
        repeats: str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.search = search
        self.max_units = max_units
        self.linear = linear
        self.population = population
        self.generations = generations
        self.significance = significance
        self.class_weight = class_weight
        self.keep = keep
        self.kinds = kinds
        self.repeats = repeats
        self.random_state = random_state
        self.verbose = verbose

    def _method(self) -> Method:
        return methods.product_units(self._options(Options))

    def formula(self) -> str:
        """The fitted log odds, as Python in the columns' own names and units."""
        return self._fitted.formula()

    @property
    def exponents_(self) -> Float[np.ndarray, "units columns"]:
        """Each unit's exponent on each numeric column of X. The formula states any shift."""
        model = self._fitted
        exponents = Sum.of(model.term).terms[1].exponents  # type: ignore[attr-defined]
        exponents = exponents[exponents.any(1)]
        positions = [model.schema.columns[k].position for k in model.scaler.sources]
        table = np.zeros((len(exponents), model.schema.width))
        np.add.at(table.T, positions, exponents.T[: len(positions)])
        return table
