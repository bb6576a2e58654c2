"""Figures on labelled rows, each with the pull that every row has on it, which gives its interval."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._fitted.estimates import Estimate, wilson


class Measure(NamedTuple):
    """A figure; its derivative in each row's weight; and the most trials that it can be worth."""

    value: float
    pulls: Float[np.ndarray, " n"]
    size: float


class Sampling(NamedTuple):
    """How the rows were drawn.

    Attributes:
        clusters: The cluster of each row, if they were drawn in clusters; else the weights are counts.
        dispersion: By how much those overstate the evidence.
    """

    weights: Float[np.ndarray, " n"]
    clusters: Int[np.ndarray, " n"] | None
    dispersion: float
    level: float

    def among(self, rows: np.ndarray) -> "Sampling":
        clusters = None if self.clusters is None else self.clusters[rows]
        return self._replace(weights=self.weights[rows], clusters=clusters)

    def size(self, weights: Float[np.ndarray, " n"]) -> float:
        """How many independent observations some weights are worth."""
        if self.clusters is None:
            return weights.sum() / self.dispersion
        return 1 / (np.bincount(self.clusters, weights / weights.sum()) ** 2).sum()

    def spread(self, measure: Measure) -> tuple[float, float]:
        """A figure's standard error, and how many of those its interval reaches to."""
        from scipy.special import stdtrit

        if self.clusters is None:
            variance = self.dispersion * self.weights @ measure.pulls**2
        else:
            variance = (np.bincount(self.clusters, self.weights * measure.pulls) ** 2).sum()
        size = max(self.size(self.weights), 2)
        return np.sqrt(variance * size / (size - 1)), stdtrit(size - 1, (1 + self.level) / 2)

    def share(self, measure: Measure) -> Estimate:
        """Wilson's interval, for as many trials as give the figure's variance."""
        if np.isnan(value := measure.value):
            return Estimate(np.nan, np.nan, np.nan)
        error, z = self.spread(measure)
        varies = error > 1e-12 and 1e-12 < value < 1 - 1e-12
        size = value * (1 - value) / error**2 if varies else np.inf
        low, high = wilson(value := min(max(value, 0.0), 1.0), min(size, measure.size), z)
        return Estimate(value, min(low, value), max(high, value))

    def positive(self, measure: Measure) -> Estimate:
        """A normal interval on the log scale, since losses are skewed."""
        error, z = self.spread(measure)
        factor = float(np.exp(z * error / measure.value)) if measure.value else 1.0
        return Estimate(measure.value, measure.value / factor, measure.value * factor)

    def signed(self, measure: Measure) -> Estimate:
        reach = float(np.prod(self.spread(measure)))
        return Estimate(measure.value, measure.value - reach, measure.value + reach)


def _undefined(weights: Float[np.ndarray, " n"]) -> Measure:
    return Measure(np.nan, 0 * weights, 0)


def mean(values: np.ndarray, sampling: Sampling, among: np.ndarray | bool = True) -> Measure:
    """The weighted mean over some of the rows."""
    if not (total := (own := sampling.weights * among).sum()):
        return _undefined(own)
    value = float(own @ values / total)
    return Measure(value, among * (values - value) / total, sampling.size(own))


class Mean:
    """The mean of those of several figures that are defined, gathered one at a time."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, new: Measure) -> None:
        if not self.count:
            self.result = new
        elif not np.isnan(new.value):
            old, share = self.result, 1 / (self.count + 1)
            self.result = Measure(
                old.value + share * (new.value - old.value),
                old.pulls + share * (new.pulls - old.pulls),
                1 / ((1 - share) ** 2 / old.size + share**2 / new.size),
            )
        self.count += not np.isnan(new.value)


class Ranking:
    """The rows by their score for one class, with ties together."""

    def __init__(
        self,
        scores: Float[np.ndarray, " n"],
        events: Bool[np.ndarray, " n"],
        sampling: Sampling,
    ) -> None:
        self.events, self.weights, self.size = events, sampling.weights, sampling.size
        self.steps = np.unique(-scores, return_inverse=True)[1]
        self.hits, self.misses = (
            np.bincount(self.steps, self.weights * a) for a in (events, ~events)
        )
        self.defined = self.hits.any() and self.misses.any()

    def _pulls(self, if_event: np.ndarray, otherwise: np.ndarray) -> Float[np.ndarray, " n"]:
        return np.where(self.events, if_event[self.steps], otherwise[self.steps])

    def roc(self) -> Float[np.ndarray, "2 s"]:
        """The false and true positive rates at each threshold."""
        return np.array([np.append(0, a.cumsum() / a.sum()) for a in (self.misses, self.hits)])

    def auc(self) -> Measure:
        """With DeLong's pulls."""
        if not self.defined:
            return _undefined(self.weights)
        false, true = ((rate[1:] + rate[:-1]) / 2 for rate in self.roc())
        value = self.misses @ true / self.misses.sum()
        pulls = self._pulls(
            (1 - false - value) / self.hits.sum(), (true - value) / self.misses.sum()
        )
        # A rank varies a third as much as the toss of a coin.
        size = 3 / sum(1 / self.size(self.weights * own) for own in (self.events, ~self.events))
        return Measure(float(value), pulls, size)

    def average_precision(self) -> Measure:
        if not self.defined:
            return _undefined(self.weights)
        called = (self.hits + self.misses).cumsum().clip(1e-300)
        precision, total = self.hits.cumsum() / called, self.hits.sum()
        value = self.hits @ precision / total
        # A row changes the precision at its own score and at every lower one.
        up, down = (
            (self.hits * own / called)[::-1].cumsum()[::-1] for own in (1 - precision, precision)
        )
        pulls = self._pulls(precision - value + up, -down) / total
        return Measure(float(value), pulls, self.size(self.weights * self.events))
