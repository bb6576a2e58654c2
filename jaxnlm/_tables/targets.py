"""Labels, counts, groups, sample weights and class weights."""

import hashlib
import warnings
from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Float, Int

from .._runtime.cluster import Group
from .cells import Cells, as_cells, distinct
from .table import Table, as_table
from .text import as_text, is_missing, listed, matcher

MAX_CLASSES = 1_000


class Weights(NamedTuple):
    """Sample weights as counts.

    Attributes:
        values: Each row's count, or None for one each.
        reading: How the weights were read: "none", "frequency" or "importance".
        one_observation: The most that one observation counts, and so that ALO leaves out of
            equal rows once they are merged.
        scale: A factor of every value.
    """

    values: Float[np.ndarray, " n"] | None
    reading: str
    one_observation: float = 1.0
    scale: float = 1.0

    def of(self, rows: slice, length: int) -> Float[np.ndarray, " n"]:
        """The counts of `length` rows."""
        return self.scale * (np.ones(length) if self.values is None else self.values[rows])


class Targets(NamedTuple):
    """The labels as codes, with their weights.

    Attributes:
        classes: The sorted labels that have any weight.
        codes: Each row's place in `classes`; arbitrary where its weight is zero.
        totals: Each class's total count.
        groups: A hash of each row's group, if there are groups.
        labels: All the sorted labels, with any weight or none.
    """

    classes: np.ndarray
    codes: Int[np.ndarray, " n"]
    weights: Weights
    totals: Float[np.ndarray, " L"]
    groups: np.ndarray | None
    labels: np.ndarray

    def divided(self, dispersion: float, one_observation: float) -> "Targets":
        """With every count divided. `one_observation` is in the old counts."""
        weights = self.weights._replace(
            one_observation=one_observation / dispersion, scale=self.weights.scale / dispersion
        )
        return self._replace(weights=weights, totals=self.totals / dispersion)


class Observations(NamedTuple):
    """A table with one label for each row, and any weights and groups, as the user gave them."""

    table: Table
    labels: Any
    weights: Any
    groups: Any


class Counts(NamedTuple):
    """A matrix of counts, and the class of each column."""

    values: Float[np.ndarray, "n L"]
    columns: list[str]


def _warn_if_misaligned(x: Any, **others: Any) -> None:
    for name, own in others.items():
        if (
            hasattr(x, "iloc")
            and hasattr(own, "iloc")
            and len(own) == len(x)
            and not x.index.equals(own.index)
            and own.index.isin(x.index).all()
        ):
            warnings.warn(
                f"X and {name} have the same index in different orders, and rows are paired by position: "
                f"pass {name}.loc[X.index] to pair them by the index",
                stacklevel=5,
            )


def _unmasked(values: Any) -> Any:
    return np.array(values.tolist(), object) if np.ma.is_masked(values) else values


def observations(
    x: Any, y: Any, sample_weight: Any = None, groups: Any = None, classes: Any = None
) -> Observations:
    """If y is a matrix of counts, a row of the table for each count that is not zero.

    `classes` are a fitted model's, which name the columns of counts that have no names.
    """
    table, names = as_table(x), getattr(y, "columns", None)
    _warn_if_misaligned(x, y=y, sample_weight=sample_weight, groups=groups)
    y, sample_weight = _unmasked(y), _unmasked(sample_weight)
    counts = np.asarray(y.values if isinstance(y, Counts) else y)
    if counts.ndim != 2 or counts.shape[1] < 2:
        return Observations(table, y, sample_weight, groups)
    if counts.dtype.kind not in "biuf" or len(counts) != table.shape[0]:
        raise ValueError(
            f"y must be {table.shape[0]} labels, or as many rows of counts with a column for each "
            f"class, not {counts.dtype} of shape {counts.shape}"
        )
    if (bad := ~np.isfinite(counts) | (counts < 0)).any():
        row, k = np.argwhere(bad)[0]
        raise ValueError(
            f"counts must be finite and not negative, but {table.row(row)} has {counts[row, k]}"
        )
    # A class without counts keeps its place through one row of no weight.
    rows, codes = np.nonzero((counts > 0) | np.outer(np.arange(len(counts)) == 0, ~counts.any(0)))
    if names is not None or classes is None:
        classes = np.arange(counts.shape[1]) if names is None else np.array(list(names))
    elif len(classes) != counts.shape[1]:
        raise ValueError(
            f"y has {counts.shape[1]} columns of counts, but the model has {len(classes)} classes"
        )
    weights = counts[rows, codes] * (
        1.0 if sample_weight is None else _row_weights(sample_weight, table)[rows]
    )
    groups = None if groups is None else _row_groups(groups, table).take(rows)
    return Observations(table.rows(rows)._replace(counted=True), classes[codes], weights, groups)


def _row_groups(groups: Any, table: Table) -> Cells:
    shape = (len(groups),) if isinstance(groups, pa.ChunkedArray) else np.shape(groups)
    if shape != table.shape[:1]:
        raise ValueError(f"groups has shape {shape}, but X has {table.shape[0]} rows")
    return as_cells(groups)


def hashed(texts: list[str]) -> np.ndarray:
    """A number for each text, which every process agrees on."""
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), np.uint64)


def read_groups(groups: Any, table: Table, required: bool = True) -> np.ndarray:
    """A hash of each row's group. Unless one is `required`, a row without is a group of its own."""
    texts, places = distinct(_row_groups(groups, table))
    hashes, gaps = (
        hashed(texts)[places],
        np.flatnonzero(np.array([not own for own in texts])[places]),
    )
    if len(gaps) and required:
        raise ValueError(
            f"the group is missing at {table.row(gaps[0])}: give each such row a group of its own"
        )
    hashes[gaps] = gaps
    return hashes


def group_codes(groups: Any, subject: str | None, table: Table) -> Int[np.ndarray, " n"] | None:
    """Each row's group, from 0: as given, or else by any column of subjects that the table has."""
    if groups is None and not table.has(subject):
        return None
    cells = table.column(table.find(subject or "")) if groups is None else groups
    return np.unique(read_groups(cells, table, groups is not None), return_inverse=True)[1]


def read_labels(y: Any, table: Table, name: str = "y") -> np.ndarray:
    """The labels as a vector with none missing."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    labels = np.asarray(y)
    if labels.dtype.kind in "US" and not hasattr(y, "dtype"):
        labels = np.asarray(y, object)  # NumPy would spell a NaN among strings as "nan"
    labels = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, not of shape {labels.shape}")
    if len(labels) != table.shape[0]:
        raise ValueError(f"X has {table.shape[0]} rows, but y has {len(labels)}")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if labels.dtype == object:
        missing = np.fromiter(map(is_missing, labels), bool)
    else:
        missing = ~np.isfinite(labels) if labels.dtype.kind in "fMm" else np.zeros(1, bool)
    if missing.any():
        raise ValueError(
            f"the label in column {name!r} is missing (NaN) or infinite at {table.row(int(missing.argmax()))}, "
            f"and in {missing.sum()} row(s) in all: label or remove them"
            + ", as a row of totals must be"
            * bool(missing[-1] and missing.sum() == 1)
        )
    if labels.dtype == object:
        kinds = {isinstance(label, str) for label in labels}
        if len(kinds) > 1:
            raise ValueError(f"the labels in column {name!r} mix text with other values")
        return labels if True in kinds else np.array(labels.tolist())
    return labels


def label_codes(classes: np.ndarray, labels: np.ndarray) -> tuple[Int[np.ndarray, " n"], list[str]]:
    """Each label's place among the classes, which it may spell as text; and the others, which follow those."""
    given, places = np.unique(labels, return_inverse=True)
    match, same = (
        matcher([*map(as_text, classes.tolist())]),
        {own: k for k, own in enumerate(classes.tolist())},
    )
    if classes.dtype == bool:
        same |= {str(int(own)): k for own, k in same.items()}
    found = [same.get(own, match(as_text(own))) for own in given.tolist()]
    found = [
        match(as_text(own).removesuffix(".0")) if k is None else k
        for own, k in zip(given.tolist(), found, strict=True)
    ]
    others, new = (
        [as_text(own) for own in given[[k is None for k in found]].tolist()],
        count(len(classes)),
    )
    return np.array([next(new) if k is None else k for k in found])[places], others


def read_targets(rows: Observations, group: Group, name: str, repeats: str = "auto") -> Targets:
    """Check and encode the labels, weights and groups of a fit."""
    labels = read_labels(rows.labels, rows.table, name)
    given = read_weights(rows.weights, rows.table, group, repeats)
    weights = given.values
    every = np.unique(labels)
    classes = every if weights is None else np.unique(labels[weights > 0])
    if group.sharded:
        every, classes = (
            np.unique([label for own in group.everyone(part.tolist()) for label in own])
            for part in (every, classes)
        )
    codes = np.minimum(np.searchsorted(classes, labels), len(classes) - 1).astype(np.int32)
    totals = group.sum(np.bincount(codes, weights, len(classes)) * given.scale)
    if len(classes) < 2:
        raise ValueError(
            f"column {name!r} has only one class, {classes.tolist()[0]!r}: a classifier needs two"
        )
    _refuse_non_classes(every, float(group.sum(np.asarray(len(labels)))), name)
    groups = None if rows.groups is None else read_groups(rows.groups, rows.table)
    if groups is not None and not group.sharded and (groups == groups[0]).all():
        raise ValueError("every row is in the same group, so none can be left out")
    return Targets(classes, codes, given, totals, groups, every)


def _refuse_non_classes(classes: np.ndarray, rows: float, name: str) -> None:
    try:
        values = classes.astype(float) if classes.dtype.kind in "fOU" else np.zeros(1)
    except (ValueError, TypeError):
        values = np.zeros(1)
    if (values != np.round(values)).any() and len(classes) > min(10, max(2, rows / 2)):
        raise ValueError(
            f"Unknown label type: column {name!r} looks continuous, with {len(classes):,} different "
            "values; cut it into classes, or put a letter before each if they are codes"
        )
    if len(classes) > max(20, rows / 2):
        raise ValueError(
            f"Unknown label type: column {name!r} looks like an identifier or a continuous measurement, "
            f"with {len(classes):,} different values in {rows:,.0f} rows"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"column {name!r} has {len(classes):,} classes, over the limit of {MAX_CLASSES:,}"
        )


def _row_weights(sample_weight: Any, table: Table) -> Float[np.ndarray, " n"]:
    if isinstance(sample_weight, str):
        raise TypeError(
            f"sample_weight must hold numbers, not name a column: pass X[{sample_weight!r}]"
        )
    weights = np.asarray(sample_weight, float)
    weights = np.full(table.shape[0], weights) if weights.ndim == 0 else weights
    if weights.shape != table.shape[:1]:
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {table.shape[0]} rows"
        )
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        row = int(bad.argmax())
        raise ValueError(
            f"weights must be finite and not negative, but {table.row(row)} has {weights[row]}"
        )
    return weights


def read_weights(sample_weight: Any, table: Table, group: Group, repeats: str = "auto") -> Weights:
    """Whole weights are repeated rows. Others give importance, on any scale, unless they are "counts"."""
    if sample_weight is None:
        return Weights(None, "none")
    weights = _row_weights(sample_weight, table)
    largest = group.max(weights.max(initial=0))
    if not largest:
        raise ValueError("every sample weight is zero")
    whole = not group.max(np.asarray((weights != np.round(weights)).any()))
    if repeats == "counts" or (whole and repeats != "importance"):
        return Weights(weights, "frequency")
    # Scaled to Kish's effective sample size, the weights claim the information that they carry.
    shares = weights / largest
    heaviest = float(group.sum(shares.sum()) / group.sum(shares @ shares))
    return Weights(weights, "importance", heaviest, heaviest / float(largest))


def class_offsets(class_weight: Any, targets: Targets) -> np.ndarray:
    """Class weights, as what they add to each class's log odds after the fit.

    Counting a rare class's rows several times would overfit them unseen by the criteria.
    """
    classes = targets.classes.tolist()
    if class_weight is None:
        return np.zeros(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return -np.log(targets.totals / targets.totals.mean())
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")
    unknown = [label for label in class_weight if label not in targets.labels.tolist()]
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(
            f"class_weight names {listed(unknown)}, but the classes are {listed(classes)}"
        )
    weights = np.array([class_weight.get(label, 1) for label in classes], float)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("class weights must be finite, not negative and not all zero")
    return np.log(np.maximum(weights / weights.max(), 1e-300))
