"""Predictions against the true classes."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from .._fitted.drift import warn_of
from .._fitted.model import Model
from .._fitted.ranking import comparable
from .._scores.labelled import Labelled, labelled
from .._scores.measures import Ranking
from .._scores.scores import calibration_bins
from .drawing import MOST_CLASSES, canvas, legend, palette, short, shown_classes, styled


def outcomes(
    model: Model, X: Any, y: Any, left_out: bool, sample_weight: Any, groups: Any
) -> tuple[Labelled, np.ndarray]:
    """The rows, and their probabilities."""
    rows = labelled(model, X, y, sample_weight, groups)
    if left_out:
        return rows, comparable(
            model, rows.matrix, model.leave_one_out(X, y, sample_weight, groups).proba
        )
    warn_of(model.drift(rows.matrix))
    return rows, model.proba_of(rows.matrix, rows.table)


def draw_calibration(axes: Any, model: Model, rows: Labelled, proba: np.ndarray) -> list[Any]:
    classes, handles, most = shown_classes(model), [], 0.0
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for k, colour in zip(classes, palette(len(classes)), strict=True):
        _, stated, seen, low, high = np.transpose(
            calibration_bins(proba[:, k], rows.codes == k, rows.sampling)
        )
        bars = {"fmt": "o", "color": colour, "markersize": 4, "elinewidth": 0.7}
        handles.append(axes.errorbar(stated, seen, [seen - low, high - seen], **bars))
        most = max(most, stated.max(), seen.max())
    # On a scale of square roots the errors are about even, and small probabilities stay apart.
    roots = (lambda a: np.sign(a) * abs(a) ** 0.5), (lambda a: a * abs(a))
    top = min(1, 1.5 * most)
    ticks = [own for own in (0.001, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 1) if top / 101 < own <= top]
    ticks = [own for own in ticks if own != 0.03 or top < 0.5]
    axes.set_xscale("function", functions=roots)
    axes.set_yscale("function", functions=roots)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([0, *ticks], ["0", *(f"{100 * own:g}%" for own in ticks)])
    limits = -top / 2000, top * 1.04
    axes.set(xlim=limits, ylim=limits, xlabel="predicted probability", ylabel="observed share")
    return handles


def draw_roc(axes: Any, model: Model, rows: Labelled, proba: np.ndarray) -> list[Any]:
    classes, handles = shown_classes(model), []
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for k, colour in zip(classes, palette(len(classes)), strict=True):
        ranking = Ranking(proba[:, k], rows.codes == k, rows.sampling)
        handles += axes.plot(*(ranking.roc() if ranking.defined else ([], [])), color=colour)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(mpl.ticker.PercentFormatter(1))
    axes.set(xlabel="false alarms (1 − specificity)", ylabel="caught (sensitivity)")
    return handles


def _title(name: str, left_out: bool) -> str:
    return f"{name}, {'leave-one-out' if left_out else 'on the rows given'}"


@styled
def calibration(
    model: Model,
    X: Any,
    y: Any,
    left_out: bool = False,
    sample_weight: Any = None,
    groups: Any = None,
) -> Figure:
    """How often each class occurs, with a 95% interval, against its predicted probability.

    For training rows, set `left_out`. Of two classes, the second is shown; of many, the commonest.
    """
    figure, (axes,) = canvas()
    handles = draw_calibration(axes, model, *outcomes(model, X, y, left_out, sample_weight, groups))
    axes.set_title(_title("Calibration", left_out))
    legend(figure, handles, model.classes_[shown_classes(model)].tolist())
    return figure


@styled
def roc(
    model: Model,
    X: Any,
    y: Any,
    left_out: bool = False,
    sample_weight: Any = None,
    groups: Any = None,
) -> Figure:
    """The ROC curve of each class that `calibration` shows, against the rest."""
    figure, (axes,) = canvas()
    handles = draw_roc(axes, model, *outcomes(model, X, y, left_out, sample_weight, groups))
    axes.set_title(_title("ROC", left_out))
    legend(figure, handles, model.classes_[shown_classes(model)].tolist())
    return figure


@styled
def confusion(
    model: Model,
    X: Any,
    y: Any,
    left_out: bool = False,
    sample_weight: Any = None,
    groups: Any = None,
) -> Figure:
    """True against predicted classes. For training rows, set `left_out`."""
    rows, proba = outcomes(model, X, y, left_out, sample_weight, groups)
    count = len(model.classes_)
    cells = rows.confusion(proba.argmax(1), count)[:count]
    figure, (axes,) = canvas()
    axes.imshow(cells, cmap="Blues", aspect="auto")
    if count <= 30:
        names = [short(label, 16) for label in model.classes_.tolist()]
        axes.set_xticks(range(count), names, rotation=45 * (sum(map(len, names)) > 50))
        axes.set_yticks(range(count), names)
    for (i, j), cell in np.ndenumerate(cells if count <= MOST_CLASSES else np.empty((0, 0))):
        colour = "white" if cell > cells.max() / 2 else "black"
        axes.text(j, i, f"{cell:.0f}", ha="center", va="center", color=colour)
    axes.set(xlabel="predicted", ylabel="true", title=_title("Confusion", left_out))
    return figure
