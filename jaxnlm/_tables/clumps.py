"""Find rows that are near copies of one another and share a label, as one subject's visits do."""

import numpy as np
from jaxtyping import Float, Int

from .._runtime import threads

_PROBES, _LARGEST = 64, 128
# A clump ends where the distance jumps by this factor at least, and by one that evenly spread rows
# show once in so many times. It holds at most these shares of the rows and of its class.
_LEAST_JUMP, _RARITY, _OF_ROWS, _OF_CLASS = 1.5, 20, 0.05, 0.2
# Clumps count if they hold this share of the rows, and their labels differ at under this share of
# the rate at which they differ from the next row out.
_LEAST_SHARE, _PURITY = 0.25, 0.2


def standardised(x: Float[np.ndarray, "n p"]) -> Float[np.ndarray, "n p"]:
    """Inputs between whose rows distances mean something."""
    x = x.clip(-1e100, 1e100) - x.clip(-1e100, 1e100).mean(0)
    return (x / (np.sqrt(np.einsum("np,np->p", x, x) / len(x)) + 1e-300)).astype(np.float32)


def nearest(
    few: Float[np.ndarray, "m p"], many: Float[np.ndarray, "n p"], count: int
) -> tuple[Int[np.ndarray, "m k"], Float[np.ndarray, "m k"]]:
    """The places of the nearest of the many to each of the few, in order, and their distances."""
    lengths = np.einsum("np,np->n", many, many)

    def of(rows: slice) -> np.ndarray:
        squares = lengths - 2 * few[rows] @ many.T
        found = np.argpartition(squares, count - 1)[:, :count]
        squares = np.take_along_axis(squares, found, 1) + (few[rows] ** 2).sum(1, keepdims=True)
        order = np.argsort(squares, kind="stable")
        return np.stack([np.take_along_axis(a, order, 1) for a in (found, squares)], 1)

    both = threads.by_rows(of, len(few), len(many) // 4)
    return both[:, 0].astype(int), np.sqrt(both[:, 1].clip(0))


def _mates(
    x: Float[np.ndarray, "n p"], codes: Int[np.ndarray, " n"], rows: slice
) -> tuple[Int[np.ndarray, "m k"], Int[np.ndarray, " m"]]:
    """Some rows' neighbours, and how many of those, with the row itself, come before a jump."""
    found, distances = nearest(x[rows], x, min(_LARGEST, int(_OF_ROWS * len(x))) + 2)
    logs = np.log(distances + 3e-3 * x.shape[1] ** 0.5)  # below that, float32 cannot tell
    # In d dimensions, distance grows as the d-th root of the rows within it.
    growth = np.median(logs[:, -1] - logs[:, logs.shape[1] // 2]) / np.log(2)
    sizes = np.arange(2, logs.shape[1])
    jumps = np.diff(logs)[:, 1:] * (sizes <= _OF_CLASS * np.bincount(codes)[codes[rows], None])
    least = np.clip(growth * np.log(_RARITY), np.log(_LEAST_JUMP), np.log(_RARITY))
    return found, np.where(jumps.max(1) > least, sizes[jumps.argmax(1)], 1)


def clumps_of(x: Float[np.ndarray, "n p"], codes: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """Each distinct row's clump, from 0."""
    from scipy.sparse import coo_array, csgraph

    found, sizes = _mates(x, codes, slice(None))
    rows, ranks = np.nonzero(np.arange(found.shape[1]) < sizes[:, None])
    links = coo_array((np.ones(len(rows)), (rows, found[rows, ranks])), (len(x), len(x)))
    return csgraph.connected_components(links, connection="strong")[1].astype(int)


def find_clumps(
    x: Float[np.ndarray, "n p"], codes: Int[np.ndarray, " n"]
) -> Int[np.ndarray, " n"] | None:
    """`clumps_of`, if the first rows show that there are any."""
    if _OF_ROWS * len(x) < 2 or not x.shape[1]:
        return None
    for probes in (_PROBES, 8 * _PROBES):  # a few settle most tables
        found, sizes = _mates(x, codes, slice(probes))
        if (clumped := sizes > 1).mean() < _LEAST_SHARE * (1 - 2 / len(sizes) ** 0.5):
            return None
    differs = (codes[found] != codes[: len(found), None])[clumped]
    ends = sizes[clumped, None]
    within = (np.take_along_axis(differs.cumsum(1), ends - 1, 1) / (ends - 1)).sum()
    beyond = np.take_along_axis(differs, ends, 1).sum()
    return clumps_of(x, codes) if within + 1 < _PURITY * beyond else None
