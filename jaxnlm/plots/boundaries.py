"""Decision regions, with the rows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .._fitted.effects import ranked
from .._fitted.model import Model
from .._tables.table import as_table
from .._tables.targets import label_codes, read_labels
from .._tables.text import suggestion
from .drawing import canvas, legend, name_axis, palette, styled

_MOST_POINTS = 1500


def _span(values: np.ndarray, count: int, margin: float) -> np.ndarray:
    low, high = np.nanquantile(values, [0.005, 0.995], method="nearest")
    reach = margin * ((high - low) or 1)
    return np.linspace(low - reach, high + reach, count)


@styled
def regions(model: Model, X: Any, y: Any, columns: tuple[str, str] | None = None) -> Figure:
    """Decision regions over two numeric columns, with the rows and the centres.

    The columns are by default the two most important. The others are held at typical values.
    """
    numeric = {
        model.schema.columns[k].name: k
        for k in ranked(model, model.varying)
        if k in model.scaler.sources
    }
    if len(numeric) < 2:
        raise ValueError("decision regions need two numeric columns that vary")
    if absent := [name for name in columns or () if name not in numeric]:
        raise ValueError(
            f"there is no numeric column {absent[0]!r}{suggestion(absent[0], numeric)}"
        )
    pair = [numeric[name] for name in columns or list(numeric)[:2]]
    matrix, typical = model.schema.encode(as_table(X), model.varying), model.extent.typical
    rows = np.unique(np.linspace(0, len(matrix) - 1, _MOST_POINTS).astype(int))
    matrix = np.asarray(matrix[rows], float)
    codes = label_codes(model.classes_, read_labels(y, as_table(X))[rows])[0]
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
        title="Decision regions" + ", other columns typical" * (len(model.varying) > 2),
    )
    name_axis(axes.xaxis, model.schema.columns[pair[0]])
    name_axis(axes.yaxis, model.schema.columns[pair[1]])
    legend(figure, handles, labels)
    return figure
