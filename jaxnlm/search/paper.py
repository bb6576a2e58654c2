"""Kawano and Konishi's procedure: cluster the raw inputs, then sweep ν and λ under a ridge."""

from collections.abc import Sequence
from typing import Literal

import jax
import numpy as np

from ..bases.clusters import kmeans_basis
from ..bases.gaussian import GaussianBasis, stack_bases
from ..bases.som import online_som_basis, som_basis
from ..model.criteria import GIC_LEAST_LAMBDA, Criterion
from .sweep import sweep
from .training import Found, Training
from .trials import Trials, White

Clustering = Literal["som", "online-som", "kmeans"]

SIZES = (10, 15, 20, 25, 30, 35)
_NUS = 2.0 ** np.arange(-1, 6.1, 0.5)
_LAMS = 10.0 ** np.arange(-1, -8.1, -1 / 3)


def search(
    data: Training, sizes: Sequence[int], clustering: Clustering, criterion: Criterion, seed: int
) -> Found:
    """The model with the least criterion over m, ν and λ."""
    x, counts = data.group.rows(data.x, data.counts)
    weights, key = counts.sum(1), jax.random.key(seed)

    def cluster(m: int) -> GaussianBasis:
        data.notify(f"clustering with m = {m}")
        if clustering == "som":
            return som_basis(x, m, weights)
        return (kmeans_basis if clustering == "kmeans" else online_som_basis)(key, x, m, weights)

    lams = _LAMS[_LAMS >= 0.99 * GIC_LEAST_LAMBDA] if criterion == "gic" else _LAMS
    bases = stack_bases([cluster(m) for m in sizes])
    data.notify("sweeping ν and λ")
    table = jax.device_get(sweep(bases, x, counts, _NUS, lams, criterion=criterion))
    chosen, nu, fit, _ = table.best
    assert isinstance(chosen, GaussianBasis) and chosen.mask is not None
    basis = GaussianBasis(chosen.centres[chosen.mask], nu * chosen.squared_widths[chosen.mask])

    values = np.nan_to_num(getattr(table, criterion), nan=np.inf)
    size = int(values.min((1, 2)).argmin())
    record = [
        {
            "stage": "sweep",
            "m": len(basis.centres),
            "width": float(_NUS[i]),
            "lam": float(lams[j]),
            criterion: float(value),
        }
        for (i, j), value in np.ndenumerate(values[size])
    ]
    start = fit.weights[:, np.append(True, chosen.mask)]
    trials = Trials(data, start.size, np.float64)
    white = White(data.group.rows(basis.design(data.x))[0], np.eye(start.shape[1]))
    trial = trials.finish(trials.fit(basis, white, float(fit.lam * data.counts.sum()), start))
    on_rows = {row.tobytes() for row in data.x.astype("f4")} & {
        centre.tobytes() for centre in basis.centres.astype("f4")
    }
    settings = {
        "m": len(basis.centres),
        "nu": float(nu),
        "centres": clustering,
        "criterion": criterion,
        "at_floor": bool(fit.lam <= lams.min()),
        "centres_on_rows": len(on_rows),
    }
    return trials.found(trial, settings, record)
