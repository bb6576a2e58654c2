"""Kawano and Konishi's procedure: cluster the raw inputs, then sweep ν and λ under a ridge."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from .._model.criteria import GIC_LEAST_LAMBDA, Criterion
from .._model.penalty import ridge_penalty
from .._runtime import plan
from .._runtime.compiling import program
from .._select.sweep import sweep
from .._terms.clusters import basis_from_centres, kmeans_basis
from .._terms.gaussian import GaussianBasis, stack_bases
from .._terms.som import online_som_basis, som_basis
from .training import Found, Training
from .trials import Trials

Clustering = Literal["som", "online-som", "kmeans"]

SIZES = (10, 15, 20, 25, 30, 35)
_NUS = 2.0 ** np.arange(-1, 6.1, 0.5)
_LAMS = 10.0 ** np.arange(-1, -8.1, -1 / 3)


class Options(NamedTuple):
    """The choices of `NLMClassifier.paper` that the search reads."""

    n_basis: Any = None
    centres: Clustering = "som"
    criterion: Criterion = "gbic"
    random_state: int = 0
    as_printed: bool = False
    nus: Any = None
    lams: Any = None
    exact: bool = False


@program("m", "clustering", "printed")
def _cluster(
    seed: Any, x: Any, counts: Any, m: int, clustering: Clustering, printed: bool
) -> GaussianBasis:
    weights, key = counts.sum(1), jax.random.key(seed)
    placed = kmeans_basis if clustering == "kmeans" else online_som_basis
    basis = som_basis(x, m, weights) if clustering == "som" else placed(key, x, m, weights)
    return basis_from_centres(x, basis.centres, weights, shrink=False) if printed else basis


@program("criterion", "printed")
def _sweep(
    bases: Any, x: Any, counts: Any, nus: Any, lams: Any, criterion: Criterion, printed: bool
) -> Any:
    penalty = ridge_penalty(max(len(basis.centres) for basis in bases), not printed)
    return sweep(stack_bases(bases), x, counts, nus, lams, penalty, criterion)


def search(data: Training, sizes: Sequence[int], options: Options) -> Found:
    """The model with the least criterion over m, ν and λ."""
    clustering, criterion, printed = options.centres, options.criterion, options.as_printed
    x, counts = jax.device_put(plan.padded_rows((data.x, data.counts)))

    def cluster(m: int) -> GaussianBasis:
        data.notify(f"clustering with m = {m}")
        return _cluster(options.random_state, x, counts, int(m), clustering, printed)

    floor = 0.99 * GIC_LEAST_LAMBDA if criterion == "gic" and not printed else 0
    nus = _NUS if options.nus is None else np.asarray(options.nus, float)
    lams = _LAMS[floor <= _LAMS] if options.lams is None else np.asarray(options.lams, float)
    bases = [cluster(m) for m in sizes]
    data.notify("sweeping ν and λ")
    table = jax.device_get(_sweep(bases, x, counts, nus, lams, criterion, printed, effort="full"))
    chosen, nu, fit, *_ = table.best
    if not fit.converged:
        raise RuntimeError(f"no candidate model could be fitted: {fit.message}")
    if not chosen.mask.any():
        raise ValueError("no cluster has two distinct rows, so none has a width: lower n_basis")
    basis = GaussianBasis(chosen.centres[chosen.mask], nu * chosen.squared_widths[chosen.mask])

    values = np.nan_to_num(table.value, nan=np.inf)
    size = int(values.min((1, 2)).argmin())
    record = [
        {
            "stage": "sweep",
            "m": len(basis.centres),
            "width": float(nus[i]),
            "lam": float(lams[j]),
            criterion: float(value),
        }
        for (i, j), value in np.ndenumerate(values[size])
    ]
    start = fit.weights[:, np.append(True, chosen.mask)]
    ridge = jax.device_get(ridge_penalty(len(basis.centres), not printed))
    term = basis.with_penalty(ridge) if printed else basis
    trials = Trials(data, exact=options.exact)
    trial = trials.fit(term, trials.whiten(term), float(fit.lam * data.counts.sum()), start)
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
    return trials.finish(trial, settings, record)
