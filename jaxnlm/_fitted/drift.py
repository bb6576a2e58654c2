"""Warn of columns that are unlike the training rows'."""

import warnings

import numpy as np
from jaxtyping import Int, Real

from .._tables.sample import chunks
from .._tables.schema import Schema
from .extent import Extent

# A warning needs a count that chance gives this seldom, in logs, and this much more of the rows.
_SURPRISE, _MORE = -np.log(1e-4), 0.1
_MOST_WARNINGS = 8


def _surprising(found: np.ndarray, usual: np.ndarray, rows: float) -> np.ndarray:
    """Whether shares of so many rows are well above the usual ones, by Chernoff's bound."""
    found, usual = (np.clip(share, 1e-12, 1 - 1e-12) for share in (found, usual))
    divergence = found * np.log(found / usual) + (1 - found) * np.log((1 - found) / (1 - usual))
    return (found > usual + _MORE) & (rows * divergence > _SURPRISE)


def oddities(
    matrix: Real[np.ndarray, "n c"], schema: Schema, extent: Extent
) -> Int[np.ndarray, "4 c"]:
    """Each column's counts of gaps, unknown categories, and values outside and far outside its range."""
    counts = np.zeros((4, len(schema.columns)), int)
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
    return counts


def drift_of(
    counts: Int[np.ndarray, "4 c"], n: int, schema: Schema, extent: Extent, used: list[int]
) -> list[str]:
    """Name each used column whose `oddities` in n rows are such as the training rows had not."""
    if not counts[:, used].any():
        return []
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
        for kind, k in np.argwhere(np.stack([*new, outside]))
        if k in used
    ]
    more = [f"and {len(lines) - _MOST_WARNINGS} more"] * (len(lines) > _MOST_WARNINGS)
    return lines[:_MOST_WARNINGS] + more


def warn_of(drift: list[str]) -> None:
    if drift:
        warnings.warn("; ".join(drift), stacklevel=4)
