"""Labelled rows to score a model on: their classes, and how much evidence they hold."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from .._fitted.predictor import Predictor
from .._runtime.cluster import Group
from .._tables.repeats import evidence_in
from .._tables.sample import chunks, column_ranges, row_hashes, select
from .._tables.table import Table
from .._tables.targets import Targets, observations, read_groups, read_labels, read_weights
from .._tables.text import as_text, listed, matcher
from .measures import Units


class Labelled(NamedTuple):
    """A table, encoded, and each row's place in `labels`: the classes as text, then any others."""

    table: Table
    matrix: np.ndarray
    codes: Int[np.ndarray, " n"]
    labels: list[str]
    units: Units

    def confusion(self, called: Int[np.ndarray, " n"], classes: int) -> np.ndarray:
        """The weight of each label, by the class that was called."""
        cells = self.codes * classes + called
        return np.bincount(cells, self.units.weights, len(self.labels) * classes).reshape(
            -1, classes
        )


def _codes(classes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The labels may be the classes written as text."""
    names, (given, places) = (
        [*map(as_text, classes.tolist())],
        np.unique(labels, return_inverse=True),
    )
    match, same = matcher(names), {label: k for k, label in enumerate(classes.tolist())}
    found = {as_text(own): same.get(own, match(as_text(own))) for own in given.tolist()}
    found = {text: match(text.removesuffix(".0")) if k is None else k for text, k in found.items()}
    unknown = [text for text, place in found.items() if place is None]
    if len(unknown) == len(found) or len(unknown) > 1000:
        raise ValueError(
            f"the labels {listed(unknown)} are not the model's classes, {listed(names)}"
        )
    found |= {text: len(names) + k for k, text in enumerate(unknown)}
    return np.array([found[as_text(own)] for own in given.tolist()])[places], names + unknown


def labelled(
    model: Predictor,
    x: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    level: float = 0.95,
    repeats: Any = "auto",
) -> Labelled:
    """Weights and repeated rows are read as a fit would read them."""
    table, y, sample_weight, groups = observations(x, y, sample_weight, groups)
    codes, labels = _codes(model.classes_, read_labels(y, table, model.facts["target"] or "y"))
    given = read_weights(sample_weight, table, Group(), repeats)
    matrix, weights = model.schema.encode(table, model.used), given.of(slice(None), len(codes))
    subject, used = model.facts["repeats"]["column"], model.used or [0]
    keys: Any
    if groups is not None:
        keys, dispersion = read_groups(groups, table), 1.0
    elif subject in (table.names or ()):
        keys, dispersion = read_groups(table.column(table.find(subject)), table, False), 1.0
    else:
        classes, own = (
            np.unique(codes[weights > 0]),
            matrix[:, used] if len(used) < matrix.shape[1] else matrix,
        )
        places = np.searchsorted(classes, codes).clip(max=len(classes) - 1)
        targets = Targets(classes, places, given, np.bincount(places, weights), None, classes)
        schema = model.schema._replace(columns=tuple(model.schema.columns[k] for k in used))
        sample = select(own, targets, *column_ranges(own, targets, Group(), schema, table), Group())
        rows = np.full((len(sample.rows), matrix.shape[1]), np.nan)
        rows[:, used] = sample.rows
        inputs = model.scaler.transform(rows)[:, : model.scaler.plain]
        reading, dispersion, *_ = evidence_in(sample, inputs, targets, repeats)
        keys = np.arange(len(codes)) if reading == "importance" else None
        if reading == "copies":
            keys = np.concatenate([row_hashes(block) for _, block in chunks(own)])
            keys += codes.astype(np.uint64)
    weights = weights if given.values is None else given.values
    clusters = None if keys is None else np.unique(keys, return_inverse=True)[1]
    dispersion /= given.scale
    return Labelled(table, matrix, codes, labels, Units(weights, clusters, dispersion, level))
