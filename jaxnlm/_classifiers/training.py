"""What a search is given, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._model.criteria import Criteria
from .._model.posterior import Posterior
from .._runtime import plan
from .._runtime.cluster import Group
from .._terms.term import Term

Blocks = Callable[[int], Iterable[Sequence[np.ndarray]]]


def on_grid(inputs: np.ndarray) -> np.ndarray:
    """Standardised inputs rounded to 2⁻¹⁶, so that a change of units changes no bit of a search."""
    return np.round(inputs * 2.0**16) / 2.0**16


class Training(NamedTuple):
    """This process's part of a sample of the rows, in pseudo-random order, and the way to the rest.

    Any leading part of the sample is itself a sample, with the classes as even as they can be.

    Attributes:
        x: The prepared inputs.
        counts: As for `Problem`.
        positions: Each row's place in the whole sample, ascending.
        size: The length of the whole sample.
        totals: Each class's count in all the data.
        one_observation: The most of a count that ALO leaves out.
        blocks: Gives all this process's x and counts, in blocks of a given length; None if the
            sample is all of them.
        group: The processes.
        notify: Is told of each step taken.
    """

    x: Float[np.ndarray, "n p"]
    counts: Float[np.ndarray, "n L"]
    positions: Int[np.ndarray, " n"]
    size: int
    totals: Float[np.ndarray, " L"]
    one_observation: float
    blocks: Blocks | None
    group: Group
    notify: Callable[[str], None]

    def fit_bytes(self, m: int) -> int:
        """The peak memory of a fit with m columns."""
        return plan.fit_bytes(len(self.x), self.x.shape[1], m, len(self.totals), self.group.sharded)

    def head(self, size: int) -> "Training":
        """The first `size` rows of the sample, as data in their own right."""
        own = int(np.searchsorted(self.positions, size))
        counts = self.counts[:own]
        return self._replace(
            x=self.x[:own],
            counts=counts,
            positions=self.positions[:own],
            size=min(size, self.size),
            totals=self.group.sum(counts.sum(0)),
            blocks=None,
        )

    def widened(self, extra: int) -> "Training":
        """The same data with `extra` more inputs, which are zero."""
        source, padding = self.blocks, ((0, 0), (0, extra))
        wider = self._replace(x=np.pad(self.x, padding))
        if source is None:
            return wider
        return wider._replace(
            blocks=lambda rows: ((np.pad(x, padding), c) for x, c in source(rows))
        )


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
