"""What the training rows covered, and what to do about rows that lie outside it."""

import warnings
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Real

from .._tables.sample import chunks
from .._tables.schema import Schema

# A warning needs a count that chance gives this seldom, in logs, and this much more of the rows.
_SURPRISE, _MORE = -np.log(1e-4), 0.1
# Leaving a column's range by its width counts as so many deviations.
# An idle column may still do this much to the log odds.
_DEVIATIONS, _LEAST_EFFECT = 8, 0.05
_MOST_WARNINGS = 8


class Extent(NamedTuple):
    """Each column's range, mean and deviation, and its shares of gaps and of unknown categories."""

    low: Float[np.ndarray, " c"]
    high: Float[np.ndarray, " c"]
    gaps: Float[np.ndarray, " c"]
    unknown: Float[np.ndarray, " c"]
    means: Float[np.ndarray, " c"]
    deviations: Float[np.ndarray, " c"]
    rows: float

    def beyond(self, block: Float[np.ndarray, "n c"]) -> Float[np.ndarray, "n c"]:
        """How far each value lies outside its column's range, in widths of that; 0 for a gap."""
        outside = np.fmax(np.fmax(self.low / 2 - block / 2, block / 2 - self.high / 2), 0)
        width = self.high / 2 - self.low / 2
        return np.minimum(outside, 100 * width) / np.where(width > 0, width, 1)


class Widening(NamedTuple):
    """What intervals add to the Laplace posterior.

    Attributes:
        scale: A factor of its variances.
        inward: A further one, for the bound that is toward the other classes. It is below 1 where
            they are nearly separable.
        misfit: The variance of the log odds that the model's terms do not follow, at a typical row.
        relative: More of that, outward only, as a share of the squared log odds.
        effects: The variance of the log odds that is due to each column.
        skew: How fast the other bound opens as the log odds grow large and uncertain.
    """

    scale: float
    inward: float
    misfit: float
    relative: float
    effects: Float[np.ndarray, " c"]
    skew: float

    def variances(
        self, block: Float[np.ndarray, "n c"], extent: Extent, schema: Schema
    ) -> Float[np.ndarray, " n"]:
        """What each row adds: the misfit, and the effects of values that the fit has not met."""
        effects = np.where(self.effects > 0, self.effects + _LEAST_EFFECT, 0)
        unmet = _unknown(block, schema) | (np.isnan(block) & (extent.gaps == 0))
        reach = np.where(unmet, 1, (_DEVIATIONS * extent.beyond(block)) ** 2)
        # What the terms miss grows away from the middle of the data, as products of columns do.
        known, spreads = ~np.isnan(block) & (extent.deviations > 0), extent.deviations + 1e-300
        squares = (
            np.where(
                known, np.minimum(abs(block / 2 - extent.means / 2), 3 * spreads) * 2 / spreads, 1
            )
            ** 2
        )
        remoteness = squares @ effects / effects.sum() if effects.any() else 1
        return self.misfit * (0.5 + np.square(remoteness) / 3) + reach @ effects


def _unknown(block: Float[np.ndarray, "n c"], schema: Schema) -> Bool[np.ndarray, "n c"]:
    return (block < 0) & np.array([bool(column.levels) for column in schema.columns])


def extent_of(
    rows: Float[np.ndarray, "n c"], bounds: tuple[np.ndarray, np.ndarray], schema: Schema
) -> Extent:
    """That of a table, from its sample and its columns' bounds."""
    coded = np.array([bool(column.levels) for column in schema.columns])
    low, high = (np.where(coded, 0, own) for own in bounds)
    gaps = np.isnan(rows)
    values, sizes = np.where(gaps | coded, 0, rows.clip(-1e100, 1e100)), (~gaps).sum(0).clip(1)
    means = values.sum(0) / sizes
    deviations = np.sqrt((np.where(gaps, 0, values - means) ** 2).sum(0) / sizes)
    return Extent(
        low, high, gaps.mean(0), _unknown(rows, schema).mean(0), means, deviations, float(len(rows))
    )


def _surprising(found: np.ndarray, usual: np.ndarray, rows: float) -> np.ndarray:
    """Whether shares of so many rows are well above the usual ones, by Chernoff's bound."""
    found, usual = (np.clip(share, 1e-12, 1 - 1e-12) for share in (found, usual))
    divergence = found * np.log(found / usual) + (1 - found) * np.log((1 - found) / (1 - usual))
    return (found > usual + _MORE) & (rows * divergence > _SURPRISE)


def warn_of_drift(
    matrix: Real[np.ndarray, "n c"], schema: Schema, extent: Extent, used: Bool[np.ndarray, " c"]
) -> None:
    """Name each used column that has gaps, categories or values such as the training rows had not."""
    counts, n = np.zeros((4, len(used)), int), len(matrix)
    for _, block in chunks(matrix):
        counts[0] += np.isnan(block).sum(0)
        odd = (np.fmin.reduce(block) < extent.low) | (np.fmax.reduce(block) > extent.high)
        if odd.any():
            beyond = Extent(extent.low[odd], extent.high[odd], *extent[2:]).beyond(block[:, odd])
            counts[1, odd] += (block[:, odd] < 0).sum(0)
            counts[2:, odd] += [
                (beyond > 0).sum(0),
                (np.isfinite(block[:, odd]) & (beyond > 3)).sum(0),
            ]
    counts[1] *= [bool(column.levels) for column in schema.columns]
    if not counts.any():
        return
    size = 1 / (1 / n + 1 / extent.rows)
    new = [
        (counts[k] > 0) & ((usual == 0) | _surprising(counts[k] / n, usual, size))
        for k, usual in enumerate(extent[2:4])
    ]
    outside = _surprising(counts[2] / n, np.asarray(2 / (extent.rows + 1)), size) | (
        counts[3] > _MORE * n
    )
    findings = (
        "is missing in {} of {} rows, against {:.0%} in training",
        "has categories that the fit did not learn in {} of {} rows, against {:.0%} in training",
        "lies outside its training range in {} of {} rows: check its units",
    )
    usual = extent.gaps, extent.unknown, extent.gaps
    lines = [
        f"column {schema.columns[k].name!r} "
        + findings[kind].format(counts[kind, k], n, usual[kind][k])
        for kind, k in np.argwhere(np.stack([*new, outside]) & used)
    ]
    if lines:
        more = [f"and {len(lines) - _MOST_WARNINGS} more"] * (len(lines) > _MOST_WARNINGS)
        warnings.warn("; ".join(lines[:_MOST_WARNINGS] + more), stacklevel=4)
