"""Odds ratios for the levels of categories, and for numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .._model.design import Design, dense_part, difference, forward
from .._model.likelihood import with_reference
from .._runtime import plan, process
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


class _Move(NamedTuple):
    """A change in one column of the typical row, of so many units, and its two ends in words."""

    column: int
    start: float
    end: float
    level: str
    against: str
    units: float = 1.0


def _changes(model: Predictor, moves: Float[np.ndarray, "g 3"]) -> Design:
    """How the design changes with each move: a column, its start and its end."""
    count = len(moves)
    rows = np.tile(model.extent.typical, (2, count, 1))
    rows[:, np.arange(count), moves[:, 0].astype(int)] = moves[:, 1:].T
    design = model.design_at(rows.reshape(2 * count, -1))
    return difference(design[count:], design[:count])


def _number_moves(model: Predictor, columns: list[int]) -> dict[int, _Move]:
    """A step for each column of numbers, taken per unit where three slopes agree."""
    extent, found = model.extent, {}
    batch = plan.varied_rows(len(extent.low)) // 6  # three probes, of two rows each
    for first in range(0, len(columns), batch):
        own = columns[first : first + batch]
        start, low, high = extent.typical[own], extent.low[own], extent.high[own]
        step = np.where(extent.deviations[own], extent.deviations[own], (high - low) / 20)
        step = np.array(
            [float(f"{each or 1:.2g}") for each in np.where(start + step <= high, step, -step)]
        )
        sizes = np.stack([step, (low - start) / 2, (high - start) / 2])
        sizes = np.where(sizes, sizes, step)
        probes = np.stack(np.broadcast_arrays(own, start, start + sizes), -1).reshape(-1, 3)
        slopes = dense_part(_changes(model, probes)).reshape(3, len(own), -1) / sizes[..., None]
        linear = abs(slopes - slopes[:1]).max((0, 2)) <= 1e-6 * abs(slopes).max((0, 2))
        for k, at, size, flat in zip(own, start, step, linear, strict=True):
            shown = model.schema.columns[k].shown
            words = ("+1", "any value", size) if flat else (shown(at + size), shown(at), 1.0)
            found[k] = _Move(k, at, at + size, *words)
    return found


def _moves(model: Predictor) -> Iterator[_Move]:
    """Each level against the typical one, 1 against 0, a step in a number, and a gap."""
    extent, columns = model.extent, model.schema.columns
    binary = (extent.low == 0) & (extent.high == 1)
    binary &= np.isclose(extent.deviations**2, extent.means * (1 - extent.means))
    steps = _number_moves(model, [k for k in model.used if not (columns[k].levels or binary[k])])
    for k in model.used:
        column = columns[k]
        start = 0 if binary[k] and not column.levels else extent.typical[k]
        against = column.shown(start)
        if column.levels:
            codes = (code for code in column.order or range(len(column.levels)) if code != start)
            yield from (_Move(k, start, code, column.levels[code], against) for code in codes)
        else:
            yield steps.get(k, _Move(k, 0, 1, "1", against))
        if extent.gaps[k]:
            yield _Move(k, start, np.nan, "missing", against)


def odds_ratios(model: Predictor, level: float) -> list[OddsRatio]:
    """`Model.odds_ratios`."""
    z, (first, *others), found = normal_quantile(level), model.places[model.present], []
    labels = model.classes_[model.present[1:]].tolist()
    with process.compiled(False):
        moves, rows = list(_moves(model)), plan.varied_rows(len(model.extent.low))
        for span, block in chunks(np.reshape([move[:3] for move in moves], (-1, 3)), rows // 2):
            change = _changes(model, block)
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
            for move, each in zip(moves[span], logs, strict=True):
                ordered = each[:, [0, 1, 2] if move.units > 0 else [0, 2, 1]]
                ratios = np.exp((ordered / move.units).clip(max=700)).tolist()
                name = model.schema.columns[move.column].name
                found += [
                    OddsRatio(name, move.level, move.against, label, *own)
                    for label, own in zip(labels, ratios, strict=True)
                ]
    return found
