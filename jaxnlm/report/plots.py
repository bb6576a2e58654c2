"""Plots of a fitted model. Each takes an estimator or a loaded model, and returns a `Figure`.

The figures belong to no window: a notebook displays one, and `figure.savefig(path)` writes it.
"""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from ..bases.gaussian import GaussianBasis, squared_distances
from ..bases.som import lattice
from ..pipeline.diagnostics import label_codes
from ..pipeline.fitted import Model
from ..pipeline.table import as_table, suggestion
from ..pipeline.targets import read_labels
from .drawing import MOST_CLASSES, canvas, legend, palette, short, styled

_MOST_POINTS = 1500


def _ranked(model: Model) -> list[int]:
    """The columns that vary, most important first."""
    importance = [column["importance"] for column in model.facts["columns"]]
    return sorted(set(model.scaler.owners.tolist()), key=lambda k: -importance[k])


def _matrix(model: Model, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A bounded number of encoded rows, their positions, and a typical row."""
    matrix = model.schema.encode(as_table(X))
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
    codes, colours = (
        label_codes(model.classes_, read_labels(y, as_table(X))[rows]),
        palette(len(model.classes_)),
    )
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
        axes.scatter(*matrix[codes == k][:, pair].T, s=12, color=colour, linewidths=0)
        for k, colour in enumerate(colours)
    ]
    labels = model.classes_.tolist()
    if hasattr(model.basis, "centres"):
        centres = model.scaler.inverse(
            model.basis.centres[slice(None) if model.basis.mask is None else model.basis.mask]
        )
        handles.append(
            axes.scatter(
                *centres[:, np.searchsorted(model.scaler.sources, pair)].T,
                marker="+",
                s=16,
                color="0.15",
                linewidths=0.5,
            )
        )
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


@styled
def search(model: Model) -> Figure:
    """The criterion at each width (ν in the paper preset) and λ that was tried.

    For product units, the charged GBIC of each candidate against its number of units.
    """
    settings = model.facts["settings"]
    name = settings.get("criterion", "charged_gbic")
    tried = [
        entry
        for entry in model.facts["search"]
        if entry.get(name) is not None and entry.get("stage") != "gradient"
    ]
    if not tried:
        raise ValueError("this model has no record of a search")
    figure, (axes,) = canvas()
    values = np.array([entry[name] for entry in tried])
    if "units" in settings:
        axes.scatter([entry["units"] for entry in tried], values, alpha=0.5)
        axes.set(
            xlabel="product units", ylabel="GBIC, charged for the exponents", title="Candidates"
        )
        axes.xaxis.set_major_locator(mpl.ticker.MaxNLocator(integer=True))
        return figure
    where = np.log10([[entry["width"], entry["lam"]] for entry in tried]).T
    excess = values - values.min() + 1
    dots = axes.scatter(
        *where,
        c=excess,
        norm=LogNorm(1, max(excess.max(), 2)),
        cmap="viridis_r",
        s=110,
        marker="s" if "nu" in settings else "o",
    )
    axes.scatter(
        *np.log10([settings.get("nu") or settings["width"], settings["lam"]]),
        s=260,
        facecolors="none",
        edgecolors="crimson",
    )
    axes.margins(0.1)
    plain = mpl.ticker.FuncFormatter(lambda value, _: f"{value + values.min() - 1:.0f}")
    figure.colorbar(
        dots, label=name.upper(), ticks=np.geomspace(1, max(excess.max(), 2), 5), format=plain
    ).minorticks_off()
    axes.set(
        xlabel="log₁₀ " + ("ν" if "nu" in settings else "width"),
        ylabel="log₁₀ λ",
        title="The search; the choice is ringed",
    )
    return figure


def _outcomes(
    model: Model, X: Any, y: Any, left_out: bool, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Probabilities, true classes and weights of the rows that have them, and their description."""
    if left_out:
        rows = model.leave_one_out(X, y, sample_weight)
        kept = rows.reliable & (rows.codes >= 0)
        note = f", but for {(~rows.reliable).sum()} rows" * (not rows.reliable.all())
        return rows.proba[kept], rows.codes[kept], rows.weights[kept], f"leave-one-out{note}"
    codes = label_codes(model.classes_, read_labels(y, as_table(X)))
    weights = np.ones(len(codes)) if sample_weight is None else np.asarray(sample_weight)
    return (
        model.predict_proba(X)[codes >= 0],
        codes[codes >= 0],
        weights[codes >= 0],
        "on the rows given",
    )


@styled
def calibration(
    model: Model, X: Any, y: Any, left_out: bool = False, sample_weight: Any = None
) -> Figure:
    """How often a class occurs against its predicted probability. For training rows, set `left_out`."""
    proba, codes, weights, note = _outcomes(model, X, y, left_out, sample_weight)
    bins, hits = (
        np.minimum(proba * 10, 9).astype(int).ravel(),
        codes[:, None] == np.arange(proba.shape[1]),
    )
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


@styled
def som(basis: GaussianBasis, x: Any, y: Any) -> Figure:
    """The lattice of a basis from `som_basis` or `online_som_basis`, with each node's mix of classes."""
    if not isinstance(basis, GaussianBasis):
        raise ValueError(
            "the map needs the basis that jaxnlm.som_basis or jaxnlm.online_som_basis returns"
        )
    centres, (classes, codes) = np.asarray(basis.centres), np.unique(y, return_inverse=True)
    distances = squared_distances(np.asarray(x) - centres[:1], centres - centres[:1])
    cells = np.zeros((len(centres), len(classes)))
    np.add.at(cells, (np.where(np.asarray(basis.present()), distances, np.inf).argmin(1), codes), 1)
    figure, (axes,) = canvas()
    places, handles = lattice(len(centres)), []
    axes.scatter(*places.T, color="0.7", s=6)
    for place, mix in zip(places, cells, strict=True):
        if mix.any():
            radius = 0.48 * np.sqrt(mix.sum() / cells.sum(1).max())
            handles = list(
                axes.pie(
                    mix, center=place, radius=radius, colors=palette(len(classes)), frame=True
                )[0]
            )
    axes.set(
        title="The map: each node's rows, by class",
        xticks=[],
        yticks=[],
        xlim=(-0.6, places[:, 0].max() + 0.6),
        ylim=(-0.6, places[:, 1].max() + 0.6),
    )
    legend(figure, handles, classes.tolist())
    return figure
