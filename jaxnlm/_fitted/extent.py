"""What the training rows covered, and what intervals add for rows that lie outside it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .._tables.categories import MIN_LEVEL_COUNT
from .._tables.schema import Schema

# Leaving a column's range by its width counts as so many deviations.
# An idle column may still do this much to the log odds.
_DEVIATIONS, _LEAST_EFFECT = 8, 0.05


class Extent(NamedTuple):
    """Each column's range, mean and deviation; its shares of gaps and of unknown categories; and
    its `typical` value, which is its median or its commonest level.
    """

    low: Float[np.ndarray, " c"]
    high: Float[np.ndarray, " c"]
    gaps: Float[np.ndarray, " c"]
    unknown: Float[np.ndarray, " c"]
    means: Float[np.ndarray, " c"]
    deviations: Float[np.ndarray, " c"]
    typical: Float[np.ndarray, " c"]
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
        tails: The share of a column's effect that is added at three deviations from its mean.
    """

    scale: float
    inward: float
    misfit: float
    relative: float
    effects: Float[np.ndarray, " c"]
    skew: float
    tails: float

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
        tails = self.tails * (squares**0.5 - 2).clip(0, 2) ** 2 @ self.effects
        return self.misfit * (0.5 + np.square(remoteness) / 3) + reach @ effects + tails


def _unknown(block: Float[np.ndarray, "n c"], schema: Schema) -> Bool[np.ndarray, "n c"]:
    return (block < 0) & np.array([bool(column.levels) for column in schema.columns])


def extent_of(
    rows: Float[np.ndarray, "n c"],
    counts: Float[np.ndarray, " n"],
    bounds: tuple[np.ndarray, np.ndarray],
    schema: Schema,
) -> Extent:
    """That of a table, from its sample and its columns' bounds."""
    coded = np.array([bool(column.levels) for column in schema.columns])
    low, high = (np.where(coded, 0, own) for own in bounds)
    gaps = np.isnan(rows)
    values, sizes = np.where(gaps | coded, 0, rows.clip(-1e100, 1e100)), (~gaps).sum(0).clip(1)
    means = values.sum(0) / sizes
    deviations = np.sqrt((np.where(gaps, 0, values - means) ** 2).sum(0) / sizes)
    typical = np.nan_to_num(np.sort(rows, 0)[(sizes - 1) // 2, np.arange(len(coded))]).clip(
        -1e100, 1e100
    )
    missing, unknown = (counts @ own / counts.sum() for own in (gaps, _unknown(rows, schema)))
    for k in np.flatnonzero(coded):
        sizes = np.bincount(rows[known := rows[:, k] >= 0, k].astype(int), counts[known], 1)
        typical[k] = sizes.argmax()
        # A new row is like one that is left out, without which the rarest levels would be unknown.
        unknown[k] += bool(unknown[k]) * sizes[sizes == MIN_LEVEL_COUNT].sum() / counts.sum()
    return Extent(low, high, missing, unknown, means, deviations, typical, float(len(rows)))
