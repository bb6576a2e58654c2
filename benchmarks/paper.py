"""Kawano and Konishi's Tables 1, 2 and 4, and their Figures 1 and 2 as docs/boundaries.png."""

from pathlib import Path

import numpy as np
from common import scores, splits, table
from matplotlib.figure import Figure

from jaxnlm import NLMClassifier

# The paper's errors for the SOM and for k-means, each with GIC and GBIC.
TABLES = {
    "ripley": (25, {"som": (9.40, 9.50), "kmeans": (9.47, 9.51)}),
    "waveform": (15, {"som": (15.6, 15.7), "kmeans": (16.0, 16.1)}),
    "protein": (None, {"som": (23.3, 22.8)}),
}


def mixture(n, seed):
    """Equation 16."""
    rng = np.random.default_rng(seed)
    means = [(1, 0.5), (-2.5, -1), (-1, -1), (2, 0)]
    covariances = [[[1, 0.2], [0.2, 0.2]], 0.75 * np.eye(2), 0.5 * np.eye(2), 0.5 * np.eye(2)]
    parts = rng.integers(4, size=n)
    return np.array([rng.multivariate_normal(means[k], covariances[k]) for k in parts]), parts // 2


def tables():
    rows = []
    for name, (m, published) in TABLES.items():
        ((x, y, *test),) = splits(name)
        for k, criterion in enumerate(("gic", "gbic")):
            row = [name, criterion.upper()]
            for centres, starts in (
                ("som", 1),
                ("online-som", 50 if m else 5),
                ("kmeans", 50 if m else 5),
            ):
                models = [
                    NLMClassifier.paper(m, centres, criterion, seed).fit(x, y)
                    for seed in range(starts)
                ]
                errors = [scores(model, *test)[0] for model in models]
                row += (
                    [published[centres][k]]
                    if centres in published
                    else ["–"] * (centres == "kmeans")
                )
                size = models[0].summary().facts["settings"]["m"]
                row.append(
                    f"{errors[0]:.1f} (m = {size})"
                    if starts == 1
                    else f"{np.mean(errors):.1f} ± {np.std(errors):.2f}"
                )
            rows.append(row)
    table(
        ["set", "criterion", "paper, SOM", "batch SOM", "online SOM", "paper, k-means", "k-means"],
        rows,
    )


def figures():
    figure = Figure((9.6, 6), layout="constrained")
    sets = {"Figure 1, mixture": mixture(300, 0), "Figure 2, Ripley": splits("ripley")[0][:2]}
    for row, (title, (x, y)) in zip(figure.subplots(2, 3), sets.items(), strict=True):
        grid = np.meshgrid(*np.linspace(x.min(0), x.max(0), 100).T)
        for axes, centres in zip(row, ("kmeans", "online-som", "som"), strict=True):
            for label, marker in zip(np.unique(y), "o+", strict=True):
                axes.plot(*x[y == label].T, marker, color="0.5", markersize=3.5, fillstyle="none")
            for seed in range(10):
                model = NLMClassifier.paper(25, centres, "gic", seed).fit(x, y)
                proba = model.predict_proba(np.reshape(grid, (2, -1)).T)[:, 0]
                axes.contour(*grid, proba.reshape(100, 100), [0.5], colors="C0", linewidths=0.8)
            axes.set_title(f"{title}: {centres}", fontsize=10)
    figure.savefig(Path(__file__).parents[1] / "docs" / "boundaries.png", dpi=90)


if __name__ == "__main__":
    tables()
    figures()
