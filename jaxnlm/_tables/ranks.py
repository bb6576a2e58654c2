"""Where a column's values lie: their ranks, and the gaps that split them into separate ranges."""

from itertools import pairwise

import numpy as np
from jaxtyping import Float

from .._runtime.arrays import AnyArray, namespace

# A rank is interpolated between this many knots, one more than a power of two.
KNOTS = 65
# Knots follow at least so many rows each, so that they do not list a small table's values.
_ROWS_A_KNOT = 4
# A gap splits a column if it is this many times as wide as the values on one side of it.
_GAP = 4.0
# That side needs so many different values and a tenth of the rows; the other, a few rows.
_LEAST_VALUES, _LEAST_ROWS, _LEAST_SHARE = 10, 3, 0.01
_MOST_CUTS = 3


def knots_of(values: Float[np.ndarray, " n"]) -> Float[np.ndarray, " knots"]:
    """The values at even steps of a scale that is half rank among rows, half among distinct values.

    The second half leaves room for the rest of a column in which one value is common.
    """
    distinct, sizes = np.unique(values, return_counts=True)
    scale = (sizes.cumsum() - sizes / 2) / len(values) + np.arange(len(distinct)) / len(distinct)
    steps = min(KNOTS - 1, 1 << max(0, (len(values) // _ROWS_A_KNOT).bit_length() - 1))
    coarse = np.interp(np.linspace(scale[0], scale[-1], steps + 1), scale, distinct)
    return np.interp(np.linspace(0, steps, KNOTS), np.arange(steps + 1), coarse)


def ranks(
    values: Float[AnyArray, "n k"], knots: Float[AnyArray, "k knots"]
) -> Float[AnyArray, "n k"]:
    """Each value's place along its column's knots, from 0 to 1."""
    xp, steps = namespace(values, knots), knots.shape[1] - 1
    flat, first = xp.ravel(knots), (steps + 1) * np.arange(len(knots), dtype=np.int32)[None]
    cells = first
    for power in range(1, steps.bit_length()):  # bisection, in every column at once
        cells = xp.where(values >= flat[ahead := cells + (steps >> power)], ahead, cells)
    low, high = flat[cells], flat[cells + 1]
    within = (values.clip(low, high) - low) / xp.where(high > low, high - low, 1)
    return ((cells - first).astype(values.dtype) + within) / steps


def cuts_of(values: Float[np.ndarray, " n"]) -> list[float]:
    """The middles of gaps that dwarf the values beside them, ascending.

    A code such as 0 among years, or −9999 among temperatures, lies beyond such a gap.
    """
    distinct, sizes = np.unique(values, return_counts=True)
    below, gaps = np.append(0, sizes.cumsum()), np.diff(distinct)
    least, ends = max(_LEAST_ROWS, _LEAST_SHARE * len(values)), [0, len(distinct)]
    usable = (below[1:-1] >= least) & (below[1:-1] <= len(values) - least)
    widest = np.argsort(-gaps * usable, kind="stable")[:_MOST_CUTS] + 1
    tried = sorted(int(k) for k in widest if usable[k - 1])

    def dwarfed(gap: int, start: int, stop: int) -> bool:
        width = distinct[stop - 1] - distinct[start]
        many = stop - start >= _LEAST_VALUES and below[stop] - below[start] >= len(values) / 10
        return many and gaps[gap - 1] > _GAP * width

    # Gaps on both sides of the real values support each other, so the narrowest is dropped first.
    while tried:
        spans = list(pairwise([ends[0], *tried, ends[1]]))
        weak = [
            k
            for k, left, right in zip(tried, spans, spans[1:], strict=False)
            if not (dwarfed(k, *left) or dwarfed(k, *right))
            or min(below[b] - below[a] for a, b in (left, right)) < least
        ]
        if not weak:
            break
        tried.remove(min(weak, key=lambda k: gaps[k - 1]))
    return [float(distinct[k - 1] + gaps[k - 1] / 2) for k in tried]
