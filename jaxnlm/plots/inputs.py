"""How the probabilities depend on the columns."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from .._fitted.diagnostics import label_codes
from .._fitted.model import Model
from .._tables.table import as_table
from .._tables.targets import read_labels
from .._tables.text import suggestion
from .drawing import MOST_CLASSES, canvas, legend, palette, short, styled

_MOST_POINTS = 1500


def _ranked(model: Model) -> list[int]:
    """The columns that vary, most important first."""
    importance = [column["importance"] for column in model.facts["columns"]]
    return sorted(set(model.scaler.owners.tolist()), key=lambda k: -importance[k])


def _matrix(model: Model, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A bounded number of encoded rows, their positions, and a typical row."""
    matrix = model.schema.encode(as_table(X), model.varying)
    rows = np.unique(np.linspace(0, len(matrix) - 1, _MOST_POINTS).astype(int))
    matrix, typical = np.asarray(matrix[rows], float), np.zeros(matrix.shape[1])
    typical[model.scaler.sources] = model.scaler.medians
    for k, column in enumerate(model.schema.columns):
        if column.levels:
            typical[k] = np.bincount(matrix[matrix[:, k] >= 0, k].astype(int), minlength=1).argmax()
    return matrix, rows, typical


def _span(values: np.ndarray, count: int, margin: float) -> np.ndarray:
    low, high = np.nanquantile(values, [0.005, 0.995], method="nearest")
    reach = margin * ((high - low) or 1)
    return np.linspace(low - reach, high + reach, count)


def _name_axis(axis: Any, model: Model, k: int) -> None:
    axis.set_label_text(short(model.schema.columns[k].name, 40))
    axis.set_major_locator(
        mpl.ticker.MaxNLocator(5 if model.schema.columns[k].kind == "number" else 3)
    )
    if model.schema.columns[k].kind == "date":
        axis.set_major_formatter(lambda day, _: str(np.datetime64(int(day), "D")))


@styled
def regions(model: Model, X: Any, y: Any, columns: tuple[str, str] | None = None) -> Figure:
    """Decision regions over two numeric columns, with the rows and the centres.

    The columns are by default the two most important. The others are held at typical values.
    """
    numeric = {model.schema.columns[k].name: k for k in _ranked(model) if k in model.scaler.sources}
    if len(numeric) < 2:
        raise ValueError("decision regions need two numeric columns that vary")
    if absent := [name for name in columns or () if name not in numeric]:
        raise ValueError(
            f"there is no numeric column {absent[0]!r}{suggestion(absent[0], numeric)}"
        )
    pair = [numeric[name] for name in columns or list(numeric)[:2]]
    matrix, rows, typical = _matrix(model, X)
    codes = label_codes(model.classes_, read_labels(y, as_table(X))[rows])
    colours = palette(len(model.classes_))
    across, up = (_span(matrix[:, k], 120, 0.08) for k in pair)
    proba = np.empty((len(up), len(across), len(colours)))
    for line, height in zip(proba, up, strict=True):
        grid = np.tile(typical, (len(across), 1))
        grid[:, pair[0]], grid[:, pair[1]] = across, height
        line[:] = model.proba_of(grid)
    figure, (axes,) = canvas()
    extent = across[0], across[-1], up[0], up[-1]
    axes.imshow(
        np.clip(0.72 + 0.28 * proba @ colours, 0, 1),
        extent=extent,
        origin="lower",
        aspect="auto",
        interpolation="bilinear",
    )
    ordered = np.sort(proba)
    for k in np.unique(proba.argmax(2)):
        rival = np.where(proba[..., k] == ordered[..., -1], ordered[..., -2], ordered[..., -1])
        axes.contour(across, up, proba[..., k] - rival, [0], colors="0.3", linewidths=0.7)
    handles = [
        axes.scatter(*matrix[codes == k][:, pair].T, s=12, color=colour, linewidths=0, zorder=3)
        for k, colour in enumerate(colours)
    ]
    labels = model.classes_.tolist()
    if (landmarks := model.term.landmarks()) is not None:
        centres = model.scaler.inverse(landmarks)
        # Of a column in separate ranges, a centre lies in the one where it is least typical.
        unusual = abs(centres - model.scaler.medians) / model.scaler.spreads
        inputs = [np.where(model.scaler.sources == k, unusual, -1).argmax(1) for k in pair]
        places = np.take_along_axis(centres, np.transpose(inputs), 1)
        handles.append(axes.scatter(*places.T, marker="+", s=16, color="0.3", linewidths=0.5))
        labels.append("centres")
    axes.set(
        xlim=extent[:2],
        ylim=extent[2:],
        title="Decision regions" + ", other columns typical" * (len(_ranked(model)) > 2),
    )
    _name_axis(axes.xaxis, model, pair[0])
    _name_axis(axes.yaxis, model, pair[1])
    legend(figure, handles, labels)
    return figure


@styled
def effects(model: Model, X: Any, most: int = 6, level: float = 0.95) -> Figure:
    """Each important column's effect on the probabilities, with its band, the others held typical."""
    matrix, _, typical = _matrix(model, X)
    shown = [k for k in _ranked(model) if not np.isnan(matrix[:, k]).all()][:most]
    if not shown:
        raise ValueError("no column varies")
    across, down = min(len(shown), 3), -(-len(shown) // 3)
    figure, panels = canvas(down, across, (max(5.6, 3.7 * across), 2.6 * down + 0.9), sharey=True)
    for axes, k in zip(panels, shown, strict=False):
        levels = model.schema.columns[k].levels[:MOST_CLASSES]
        if not levels and np.isin(matrix[:, k], (0, 1)).all():
            levels = ("0", "1")
        values = np.arange(len(levels)) if levels else _span(matrix[:, k], 60, 0)
        grid = np.tile(typical, (len(values), 1))
        grid[:, k] = values
        proba, handles = model.proba_of(grid), []
        lower, upper = (proba, proba) if model.posterior is None else model.interval_of(grid, level)
        for j, colour in enumerate(palette(proba.shape[1])):
            at = values + bool(levels) * 0.4 * (j / (proba.shape[1] - 1) - 0.5)
            handles += axes.plot(
                at, proba[:, j], "o" if levels else "-", color=colour, markersize=4
            )
            if levels:
                axes.vlines(at, lower[:, j], upper[:, j], color=colour, alpha=0.5)
            else:
                axes.fill_between(
                    at, lower[:, j], upper[:, j], color=colour, alpha=0.15, linewidth=0
                )
        _name_axis(axes.xaxis, model, k)
        if levels:
            axes.set_xticks(
                values, [short(name, 14) for name in levels], rotation=30 * (len(levels) > 3)
            )
    for axes in panels[len(shown) :]:
        axes.remove()
    panels[0].set(ylabel="probability", ylim=(-0.02, 1.02))
    figure.suptitle(f"Effects with {level:.0%} bands, other columns typical")
    legend(figure, handles, model.classes_.tolist())
    return figure
