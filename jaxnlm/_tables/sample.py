"""Put the rows in an order of their own, and choose those that the search sees.

Each row gets a key by hashing its values, measured within their columns' ranges. Sorting by key
within each class and taking the classes in turn gives a pseudo-random order that does not
depend on the order given, the units, the class names or which process holds the row. Equal
rows merge, so frequency weights and repeated rows are the same sample.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._runtime import plan
from .._runtime.cluster import Group
from .schema import Schema
from .table import Table
from .targets import Targets


class Selection(NamedTuple):
    """The sample, which every process holds.

    Attributes:
        rows: Of the encoded matrix.
        codes: Their classes.
        weights: Their counts, with those of equal rows added.
        order: The classes, in an order that does not depend on their names.
        complete: Whether the sample is all of the data.
        inputs: A hash of each row's values.
        groups: A hash of its group; zeros if there are none.
        whole: Whether the sample has every class's rows with those values.
    """

    rows: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    order: np.ndarray
    complete: bool
    inputs: np.ndarray
    groups: np.ndarray
    whole: np.ndarray


def chunks(matrix: np.ndarray, rows: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
    """The matrix in float64 blocks of bounded size."""
    rows = rows or plan.chunk_rows(matrix.shape[1])
    for start in range(0, len(matrix), rows):
        span = slice(start, start + rows)
        yield span, np.asarray(matrix[span], float)


def refuse_infinite(
    block: np.ndarray, start: int, schema: Schema, table: Table, used: Any = True
) -> None:
    """Raise for the first infinite value in the used columns of a block that begins at row `start`."""
    if (infinite := np.isinf(block) & used).any():
        row, column = np.argwhere(infinite)[0]
        raise ValueError(
            f"column {schema.columns[column].name!r}, {table.row(start + row)}, is infinite (inf): "
            "correct it, or leave it missing"
        )


def column_ranges(
    matrix: np.ndarray, targets: Targets, group: Group, schema: Schema, table: Table
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's least and greatest value, over the rows that have weight."""
    bounds = np.full((2, matrix.shape[1]), -np.inf)
    for span, block in chunks(matrix):
        refuse_infinite(block, span.start, schema, table)
        block = (
            block
            if targets.weights.values is None
            else block[targets.weights.of(span, len(block)) > 0]
        )
        own = -np.fmin.reduce(block, initial=np.inf), np.fmax.reduce(block, initial=-np.inf)
        bounds = np.maximum(bounds, own)
    low, high = np.where(np.isfinite(bounds := group.max(bounds)), bounds, 0)
    return -low, high


def _mix(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


def row_hashes(block: np.ndarray) -> np.ndarray:
    """A number for each row, which only equal rows share."""
    exact = np.where(np.isnan(block), -np.inf, block + 0.0).view(np.uint64)
    return _mix((exact ^ (exact >> np.uint64(32))) @ _salts(block.shape[1]))


def copy_keys(matrix: np.ndarray, columns: list[int], codes: np.ndarray) -> np.ndarray:
    """A number for each row, which only those with its class and its values in some columns share."""
    hashes = [row_hashes(block[:, columns]) for _, block in chunks(matrix)]
    return np.concatenate(hashes) + codes.astype(np.uint64)


def _salts(count: int) -> np.ndarray:
    return _mix(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def _keys(block: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A hash of each row's leading digits, which a change of units keeps."""
    # An irrational factor keeps round numbers away from where the digits are cut. Measuring from
    # both ends keeps the digits that one wild value would take.
    block = np.where(np.isnan(block), -np.inf, block + 0.0)
    scale = np.pi / np.where(high > low, high - low, 1)
    ends = [((end * scale).view(np.uint64) >> np.uint64(38)) for end in (block - low, high - block)]
    return _mix((ends[0] + (ends[1] << np.uint64(26))) @ _salts(block.shape[1]))


def _ranks(codes: np.ndarray) -> np.ndarray:
    """Each entry's place within its class, where the classes are sorted."""
    return np.arange(len(codes)) - np.searchsorted(codes, codes)


def _earliest(entries: np.ndarray, limit: int) -> tuple[np.ndarray, bool]:
    """Merge equal entries and keep about `limit`, as many from each class as it has or allows."""
    entries = entries[
        np.lexsort((entries["group"], entries["exact"], entries["key"], entries["code"]))
    ]
    first = np.ones(len(entries), bool)
    first[1:] = np.any([np.diff(entries[name]) != 0 for name in ("exact", "group", "code")], 0)
    merged = entries[first]
    merged["weight"] = np.bincount(np.cumsum(first) - 1, entries["weight"])
    if len(merged) <= limit:
        return merged, True
    ranks = _ranks(merged["code"])
    return merged[ranks < max(np.partition(ranks, limit)[limit], 1)], False


_ENTRY = np.dtype(
    [
        ("key", "u8"),
        ("exact", "u8"),
        ("group", "u8"),
        ("code", "i8"),
        ("weight", "f8"),
        ("row", "i8"),
        ("rank", "i8"),
    ]
)


def select(
    matrix: np.ndarray, targets: Targets, low: np.ndarray, high: np.ndarray, group: Group
) -> Selection:
    """The sample, found in one pass and bounded memory."""
    limit = plan.sample_rows(matrix.shape[1])
    kept, complete = np.empty(0, _ENTRY), True
    for span, block in chunks(matrix):
        new = np.empty(len(block), _ENTRY)
        new["key"], new["exact"] = _keys(block, low, high), row_hashes(block)
        new["group"] = 0 if targets.groups is None else targets.groups[span]
        new["code"], new["rank"] = targets.codes[span], group.rank
        new["weight"] = targets.weights.of(span, len(block))
        new["row"] = span.start + np.arange(len(block))
        kept, whole = _earliest(np.concatenate([kept, new[new["weight"] > 0]]), limit)
        complete &= whole
    everyone = np.concatenate(group.join(kept.view(np.uint8))).view(_ENTRY)
    kept, whole = _earliest(everyone, limit)
    heights = 1 + kept["weight"] / kept["weight"].max()
    signatures = np.bincount(kept["code"], kept["key"] / 2.0**64 * heights)
    order = np.argsort(signatures, kind="stable")
    kept = kept[np.lexsort((np.argsort(order)[kept["code"]], _ranks(kept["code"])))]
    rows = np.empty((len(kept), matrix.shape[1]))
    own = np.asarray(matrix[kept["row"][kept["rank"] == group.rank]], float)
    for rank, part in enumerate(group.join(own)):
        rows[kept["rank"] == rank] = part
    complete = not group.max(np.asarray(not (complete and whole)))
    # The classes that were cut short end at different keys.
    sizes = np.bincount(kept["code"])
    ends = [kept["key"][kept["code"] == k].max() for k in np.flatnonzero(sizes == sizes.max())]
    whole = complete | (kept["key"] <= min(ends))
    return Selection(
        rows, kept["code"], kept["weight"], order, complete, kept["exact"], kept["group"], whole
    )
