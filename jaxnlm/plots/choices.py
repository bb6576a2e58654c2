"""What a search tried, and the map that placed the centres."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .._fitted.model import Model
from .._terms.gaussian import GaussianBasis, squared_distances
from .._terms.som import lattice
from .drawing import STYLE, canvas, legend, palette, styled


def _candidates(model: Model) -> tuple[str, list[dict[str, Any]]]:
    """The name of the criterion, and the entries of the search that can be drawn."""
    name = model.facts["settings"].get("criterion", "charged_gbic")
    entries = (entry for entry in model.facts["search"] if entry.get("stage") != "gradient")
    return name, [entry for entry in entries if entry.get(name) is not None]


@styled
def search(model: Model) -> Figure:
    """The criterion at each width (ν in the paper preset) and λ that was tried.

    For the default, whose widths are learned, the criterion against λ. For product units,
    the charged GBIC of each candidate against its number of units.
    """
    settings, (name, tried) = model.facts["settings"], _candidates(model)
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
    if "stages" in settings:
        for stage in dict.fromkeys((entry["stage"], entry["m"]) for entry in tried):
            own = sorted((e["lam"], e[name]) for e in tried if (e["stage"], e["m"]) == stage)
            label = f"{stage[0]}, {stage[1]} centres" if stage[1] else stage[0]
            axes.semilogx(*np.transpose(own), "o-", label=label)
        axes.set(xlabel="λ", ylabel=name.upper(), title="The search, by stage")
        axes.legend()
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


@mpl.rc_context(STYLE)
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
