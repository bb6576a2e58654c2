"""Predictions against the true classes."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .._fitted.diagnostics import label_codes
from .._fitted.model import Model
from .._runtime.cluster import Group
from .._tables.targets import observations, read_labels, read_weights
from .drawing import MOST_CLASSES, canvas, legend, palette, short, styled

# The bins are finer at the ends, where the probabilities of a rare class lie.
_EDGES = [0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99]


def _outcomes(
    model: Model, X: Any, y: Any, left_out: bool, sample_weight: Any, groups: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Probabilities, true classes and weights of the rows that have them, and their description."""
    if left_out:
        rows = model.leave_one_out(X, y, sample_weight, groups)
        proba, codes, weights = rows.proba, rows.codes, rows.weights
    else:
        table, y, weights, _ = observations(X, y, sample_weight)
        proba, codes = (
            model.predict_proba(table),
            label_codes(model.classes_, read_labels(y, table)),
        )
        weights = read_weights(weights, table, Group()).of(slice(None), len(codes))
    kept = codes >= 0
    return (
        proba[kept],
        codes[kept],
        weights[kept],
        "leave-one-out" if left_out else "on the rows given",
    )


@styled
def calibration(
    model: Model,
    X: Any,
    y: Any,
    left_out: bool = False,
    sample_weight: Any = None,
    groups: Any = None,
) -> Figure:
    """How often each class occurs against its predicted probability. For training rows, set `left_out`.

    Of two classes, the second is shown; of many, the commonest.
    """
    proba, codes, weights, note = _outcomes(model, X, y, left_out, sample_weight, groups)
    count, handles = proba.shape[1], []
    commonest = np.argsort(-np.bincount(codes, weights, count), kind="stable")[:MOST_CLASSES]
    shown = [1] if count == 2 else np.sort(commonest).tolist()
    figure, (axes,) = canvas()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for k, colour in zip(shown, palette(len(shown)), strict=True):
        bins = np.searchsorted(_EDGES, proba[:, k])
        sums = np.array([np.bincount(bins, a * weights) for a in (1, proba[:, k], codes == k)])
        sizes, stated, seen = sums[:, sums[0] > 0]
        smoothed = (seen + 1) / (sizes + 2)
        errors = np.sqrt(smoothed * (1 - smoothed) / sizes)
        handles.append(
            axes.errorbar(stated / sizes, seen / sizes, errors, fmt="o", color=colour, capsize=2)
        )
    axes.set(
        xlabel="predicted probability",
        ylabel="observed share ± standard error",
        ylim=(-0.05, 1.05),
        title=f"Calibration, {note}",
    )
    legend(figure, handles, model.classes_[shown].tolist())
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
    proba, codes, weights, note = _outcomes(model, X, y, left_out, sample_weight, groups)
    count = len(model.classes_)
    cells = np.bincount(codes * count + proba.argmax(1), weights, count**2).reshape(count, count)
    figure, (axes,) = canvas()
    axes.imshow(cells, cmap="Blues", aspect="auto")
    if count <= 30:
        names = [short(label, 16) for label in model.classes_.tolist()]
        axes.set_xticks(range(count), names, rotation=45 * (sum(map(len, names)) > 50))
        axes.set_yticks(range(count), names)
    for (i, j), cell in np.ndenumerate(cells if count <= MOST_CLASSES else np.empty((0, 0))):
        axes.text(
            j,
            i,
            f"{cell:.0f}",
            ha="center",
            va="center",
            color="white" if cell > cells.max() / 2 else "black",
        )
    axes.set(xlabel="predicted", ylabel="true", title=f"Confusion, {note}")
    return figure
