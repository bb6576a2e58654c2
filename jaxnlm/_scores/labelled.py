"""Labelled rows to score a model on: their classes, and how much evidence they hold."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from .._fitted.predictor import Predictor
from .._runtime.cluster import Group
from .._tables.repeats import Evidence, evidence_in
from .._tables.sample import column_ranges, copy_keys, select
from .._tables.table import Table
from .._tables.targets import (
    MAX_CLASSES,
    Targets,
    Weights,
    group_codes,
    label_codes,
    observations,
    read_labels,
    read_weights,
)
from .._tables.text import as_text, listed
from .measures import Sampling


class Labelled(NamedTuple):
    """A table, encoded, and each row's place in `labels`: the classes as text, then any others."""

    table: Table
    matrix: np.ndarray
    codes: Int[np.ndarray, " n"]
    labels: list[str]
    sampling: Sampling

    def confusion(self, called: Int[np.ndarray, " n"], classes: int) -> np.ndarray:
        """The weight of each label, by the class that was called."""
        cells = self.codes * classes + called
        return np.bincount(cells, self.sampling.weights, len(self.labels) * classes).reshape(
            -1, classes
        )


def repeats_of(model: Predictor) -> Any:
    """What the fit took repeated rows and whole weights for, if it met any."""
    readings = {"frequency": "counts", "copies": "copies", "importance": "importance"}
    return readings.get(model.facts["weights"], "auto")


def _evidence(
    model: Predictor, table: Table, matrix: np.ndarray, codes: np.ndarray, given: Weights
) -> Evidence:
    used, weights = model.used or [0], given.of(slice(None), len(codes))
    own, classes = (
        matrix[:, used] if len(used) < matrix.shape[1] else matrix,
        np.unique(codes[weights > 0]),
    )
    places = np.searchsorted(classes, codes).clip(max=len(classes) - 1)
    targets = Targets(classes, places, given, np.bincount(places, weights), None, classes)
    schema = model.schema._replace(columns=tuple(model.schema.columns[k] for k in used))
    sample = select(own, targets, *column_ranges(own, targets, Group(), schema, table), Group())
    rows = np.full((len(sample.rows), matrix.shape[1]), np.nan)
    rows[:, used] = sample.rows
    inputs = model.scaler.transform(rows)[:, : model.scaler.plain]
    return evidence_in(sample, inputs, targets, repeats_of(model))


def labelled(
    model: Predictor,
    x: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    level: float = 0.95,
) -> Labelled:
    """Weights and repeated rows are read as the fit read them."""
    table, y, sample_weight, groups = observations(x, y, sample_weight, groups, model.classes_)
    codes, others = label_codes(model.classes_, read_labels(y, table, model.facts["target"] or "y"))
    if (
        codes.min() >= len(names := [*map(as_text, model.classes_.tolist())])
        or len(others) > MAX_CLASSES
    ):
        raise ValueError(
            f"the labels {listed(others)} are not the model's classes, {listed(names)}"
        )
    given = read_weights(sample_weight, table, Group(), repeats_of(model))
    matrix, dispersion = model.schema.encode(table, model.used), 1.0
    if (clusters := group_codes(groups, model.facts["repeats"]["column"], table)) is None:
        reading, dispersion, *_ = _evidence(model, table, matrix, codes, given)
        if reading == "importance":
            clusters = np.arange(len(codes))
        elif reading == "copies":
            clusters = np.unique(copy_keys(matrix, model.used, codes), return_inverse=True)[1]
    weights = np.ones(len(codes)) if given.values is None else given.values
    sampling = Sampling(weights, clusters, dispersion / given.scale, level)
    return Labelled(table, matrix, codes, names + others, sampling)
