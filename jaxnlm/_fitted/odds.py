"""Odds ratios for the levels of categories, and for numbers."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .._model.design import Design, dense_part, difference, forward
from .._model.likelihood import with_reference
from .._runtime import process
from .._tables.sample import chunks
from .estimates import normal_quantile
from .predictor import Predictor


class OddsRatio(NamedTuple):
    """The factor by which a change in one column multiplies a class's odds against the first class.

    Attributes:
        column: The column. The others are held at their typical values.
        level: The value that it takes; "+1" for one more unit, where its effect is linear.
        against: The value that it had.
        label: The class.
        value, low, high: The ratio, and its interval.
    """

    column: str
    level: str
    against: str
    label: object
    value: float
    low: float
    high: float


def _changes(model: Predictor, k: int, values: Float[np.ndarray, " g"], start: float) -> Design:
    """How the design moves when a column of the typical row goes from `start` to each value."""
    rows = np.tile(model.extent.typical, (len(values) + 1, 1))
    rows[:, k] = [start, *values]
    design = model.design_at(rows)
    return difference(design[1:], design[:1])


def _steps(model: Predictor, k: int) -> tuple[float, list[tuple[float, str, float]]]:
    """Where a column starts; and each value that it moves to, in words, with the units in that step."""
    column, extent = model.schema.columns[k], model.extent
    start, low, high = extent.typical[k], extent.low[k], extent.high[k]
    gaps = [(np.nan, "missing", 1.0)] * bool(extent.gaps[k])
    if column.levels:
        codes = (code for code in column.order or range(len(column.levels)) if code != start)
        return start, [(code, column.levels[code], 1.0) for code in codes] + gaps
    if (low, high) == (0, 1) and np.isclose(
        extent.deviations[k] ** 2, extent.means[k] * (1 - extent.means[k])
    ):
        return 0, [(1.0, "1", 1.0), *gaps]
    step = extent.deviations[k] or (high - low) / 20 or 1.0
    step = float(f"{step if start + step <= high else -step:.2g}")
    moves = np.array([step, (low - start) / 2, (high - start) / 2])
    slopes = (
        dense_part(_changes(model, k, start + moves, start))[moves != 0] / moves[moves != 0, None]
    )
    if abs(slopes - slopes[0]).max() <= 1e-6 * abs(slopes).max():
        return start, [(start + step, "+1", step), *gaps]
    return start, [(start + step, column.shown(start + step), 1.0), *gaps]


def odds_ratios(model: Predictor, level: float) -> list[OddsRatio]:
    """`Model.odds_ratios`."""
    z, (first, *others), found = normal_quantile(level), model.places[model.present], []
    labels = model.classes_[model.present[1:]].tolist()
    with process.compiled(False):
        for k in model.used:
            column, (start, steps) = model.schema.columns[k], _steps(model, k)
            for span, values in chunks(np.array([own[:1] for own in steps]).reshape(-1, 1), 512):
                change = _changes(model, k, values[:, 0], start)
                eta, variances = with_reference(forward(change, model.weights)), np.nan
                if model.posterior is not None:
                    own = np.asarray(model.posterior.spread(change))
                    variances = (
                        own[others] + own[first]
                        if own.ndim == 2
                        else own[others, others] + own[first, first] - 2 * own[others, first]
                    )
                reach = z * np.sqrt(np.maximum(model.widening.scale * variances, 0))
                logs = eta[others] - eta[first]
                logs = np.stack([logs, logs - reach, logs + reach]).T
                for (_, words, units), each in zip(steps[span], logs, strict=True):
                    against = (
                        "any value" if words == "+1" and not column.levels else column.shown(start)
                    )
                    ratios = np.exp(
                        (each[:, [0, 1, 2] if units > 0 else [0, 2, 1]] / units).clip(max=700)
                    )
                    found += [
                        OddsRatio(column.name, words, against, label, *own.tolist())
                        for label, own in zip(labels, ratios, strict=True)
                    ]
    return found
