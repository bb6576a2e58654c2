"""Predictions against the true classes."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .._fitted.diagnostics import label_codes
from .._fitted.model import Model
from .._tables.table import as_table
from .._tables.targets import read_labels
from .drawing import MOST_CLASSES, canvas, short, styled


def _outcomes(
    model: Model, X: Any, y: Any, left_out: bool, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Probabilities, true classes and weights of the rows that have them, and their description."""
    if left_out:
        rows = model.leave_one_out(X, y, sample_weight)
        kept = rows.reliable & (rows.codes >= 0)
        note = f" ({kept.sum():,} of {len(kept):,} rows)" * (not kept.all())
        return rows.proba[kept], rows.codes[kept], rows.weights[kept], f"leave-one-out{note}"
    codes = label_codes(model.classes_, read_labels(y, as_table(X)))
    weights = np.ones(len(codes)) if sample_weight is None else np.asarray(sample_weight)
    kept = codes >= 0
    return model.predict_proba(X)[kept], codes[kept], weights[kept], "on the rows given"


@styled
def calibration(
    model: Model, X: Any, y: Any, left_out: bool = False, sample_weight: Any = None
) -> Figure:
    """How often a class occurs against its predicted probability. For training rows, set `left_out`."""
    proba, codes, weights, note = _outcomes(model, X, y, left_out, sample_weight)
    bins = np.minimum(proba * 10, 9).astype(int).ravel()
    hits = codes[:, None] == np.arange(proba.shape[1])
    sizes, stated, seen = (
        np.bincount(bins, (a * weights[:, None]).ravel(), 10)
        for a in (np.ones_like(proba), proba, hits)
    )
    sizes, stated, seen = sizes[sizes > 0], stated[sizes > 0], seen[sizes > 0]
    figure, (axes,) = canvas()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    smoothed = (seen + 1) / (sizes + 2)
    axes.errorbar(
        stated / sizes, seen / sizes, np.sqrt(smoothed * (1 - smoothed) / sizes), fmt="o", capsize=2
    )
    axes.set(
        xlabel="predicted probability",
        ylabel="observed share ± standard error",
        ylim=(-0.05, 1.05),
        title=f"Calibration, {note}",
    )
    return figure


@styled
def confusion(
    model: Model, X: Any, y: Any, left_out: bool = False, sample_weight: Any = None
) -> Figure:
    """True against predicted classes. For training rows, set `left_out`."""
    proba, codes, weights, note = _outcomes(model, X, y, left_out, sample_weight)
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
