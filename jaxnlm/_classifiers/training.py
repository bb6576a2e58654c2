"""What a search is given, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._fitted.extent import Extent
from .._model.criteria import Criteria
from .._model.posterior import Posterior
from .._runtime import plan
from .._runtime.cluster import Group
from .._tables.kinds import Inferred
from .._tables.repeats import Evidence
from .._tables.scaling import Scaler
from .._tables.targets import Targets
from .._terms.additive import CategoryTerm
from .._terms.term import Term

Blocks = Callable[[int], Iterable[Sequence[np.ndarray]]]


def on_grid(inputs: np.ndarray) -> np.ndarray:
    """Standardised inputs rounded to 2⁻²⁰, so that a change of units changes no bit of a search."""
    return np.round(inputs * 2.0**20) / 2.0**20


class Training(NamedTuple):
    """A sample of the rows, in pseudo-random order, and the way to the rest.

    Any leading part of the sample is itself a sample, with the classes as even as they can be.

    Attributes:
        x: The prepared inputs.
        counts: As for `Problem`.
        scaler: What made x, and so what its columns are.
        levels: The number of levels of each large category, whose codes end x.
        totals: Each class's count in all the data.
        one_observation: The most of a count that ALO leaves out.
        blocks: Gives all this process's x and counts, in blocks of a given length; None if the
            sample is all the data.
        group: The processes, each of which holds the same sample.
        notify: Is told of each step taken.
        groups: The group that each row is left out with; None if each is left out alone.
        held: How many rows `blocks` gives.
    """

    x: Float[np.ndarray, "n p"]
    counts: Float[np.ndarray, "n L"]
    scaler: Scaler
    levels: Int[np.ndarray, " c"]
    totals: Float[np.ndarray, " L"]
    one_observation: float
    blocks: Blocks | None
    group: Group
    notify: Callable[[str], None]
    groups: Int[np.ndarray, " n"] | None = None
    held: int = 0

    @property
    def size(self) -> int:
        return len(self.x)

    def fit_bytes(self, m: int) -> int:
        """The peak memory of a fit with m columns."""
        return plan.fit_bytes(self.size, self.x.shape[1], m, len(self.totals))

    def head(self, size: int) -> "Training":
        """The first `size` rows of the sample, as data in their own right."""
        counts, groups = self.counts[:size], None if self.groups is None else self.groups[:size]
        return self._replace(
            x=self.x[:size], counts=counts, totals=counts.sum(0), blocks=None, groups=groups
        )

    def categories(self) -> list[CategoryTerm]:
        """The term for the large categories, if there are any."""
        count, total = len(self.levels), int(self.levels.sum())
        inputs = np.arange(self.x.shape[1] - count, self.x.shape[1])
        return [CategoryTerm(inputs, self.levels, np.ones(count), total)] if count else []


class Prepared(NamedTuple):
    """A table and its labels, ready for a search.

    Attributes:
        places: The labels' columns in the counts.
        subject: The column that was found to give the groups.
    """

    data: Training
    places: np.ndarray
    columns: Inferred
    extent: Extent
    targets: Targets
    evidence: Evidence
    subject: str | None


class LeftOut(NamedTuple):
    """What a fit says of each row of the sample.

    Attributes:
        fitted: Its log odds.
        without: Those, had it or its group been left out.
        variances: The posterior variance of its own class's log odds against the rest.
        stands_for: How many rows that variance stands for; 0 where it was not computed.
    """

    fitted: Float[np.ndarray, "L n"]
    without: Float[np.ndarray, "L n"]
    variances: Float[np.ndarray, " n"]
    stands_for: Float[np.ndarray, " n"]


class Found(NamedTuple):
    """A fitted model on prepared inputs.

    Attributes:
        term: From the inputs to the design.
        weights: On that design.
        posterior: Of those weights.
        criteria: At the fit.
        lam: λ.
        status: A `Status` code.
        route: How it was fitted.
        settings: What was chosen, for the summary.
        record: Every candidate tried.
        rows: The sample's rows.
        tuned: How many settings were chosen on them.
        searched: The degrees of freedom of parameters that are no weights, such as exponents.
    """

    term: Term
    weights: Float[np.ndarray, "K m"]
    posterior: Posterior | None
    criteria: Criteria
    lam: float
    status: int
    route: str
    settings: dict[str, Any]
    record: list[dict[str, Any]]
    rows: LeftOut
    tuned: float = 2
    searched: float = 0
