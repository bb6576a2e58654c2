"""What the criteria and the Laplace posterior leave out, measured on the training rows.

The constants were set on the first seeds of `benchmarks/honesty.py`, which reports others.
"""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from .._fitted.estimates import error_estimate
from .._fitted.extent import Widening
from .._model.likelihood import normalise
from .._runtime import plan
from .._tables.clumps import standardised
from .._terms.interaction import InteractionTerm
from .._terms.term import Sum
from .training import Found, LeftOut, Training

# A setting that was tuned takes up this many degrees of freedom, but all of them together no more
# than this share of the weights' own, nor this share of the rows' information.
_A_SETTING, _OF_WEIGHTS, _OF_ROWS = 0.5, 1.0, 0.6
# Each kind of misfit has an exponential prior: with this mean among 8 inputs, or the second for a
# model that has interactions of its own. The three kinds miss some, so their sum is raised,
# by a factor for each kind of model.
_MISFIT, _FLEXIBLE_MISFIT, _UNSEEN = 0.3, 0.07, (1.8, 1.4)
# Variances that rest on few degrees of freedom may be far too small, and hide curves and pairs.
# At this many, the second prior's mean is doubled.
_FEW = 6.0
# Many classes tell of one another, which their independent priors ignore: a power of their number.
_KINSHIP = 0.4
# The misfit of a rigid model grows with its log odds; and `Widening.skew` for overlapping classes.
_RELATIVE, _SKEW = 0.4, 0.1
# Few rows check a column's effect in its tails; see `Widening.tails`.
_TAILS = 2.0
_FREQUENCIES, _CURVED, _PAIRED = 4, 48, 16


def pull_of_settings(settings: float, edf: float, information: float) -> float:
    """How far a residual moves its row's log odds through so many tuned settings.

    `information` is the sum over the rows of the chance that two labels there differ.
    """
    if not (settings > 0 and edf > 0):
        return 0.0
    return 1 / (
        information / (_A_SETTING * settings) + information / (_OF_WEIGHTS * edf) + 1 / _OF_ROWS
    )


def error_facts(
    data: Training, found: Found, counts: Float[np.ndarray, "n L"], offsets: Float[np.ndarray, " L"]
) -> dict[str, Any]:
    """The error on new rows, and a constant's. `counts` stand for all the data."""
    weights, eta = counts.sum(1), found.rows.without
    information = weights @ (1 - (normalise(eta)[0] ** 2).sum(0))
    edf = found.searched + np.nan_to_num(found.criteria.edf - len(found.weights))
    pull = pull_of_settings(found.tuned + found.searched, float(edf), float(information))
    size = data.totals.sum() ** 2 / (weights**2 / data.counts.sum(1)).sum()
    error = error_estimate(eta, counts.argmax(1), weights, data.groups, size, pull, offsets)
    return {
        "error": error.value,
        "left_out_error": error[1:],
        "left_out_sample": data.size if data.blocks else None,
        "constant_error": float(1 - data.totals.max() / data.totals.sum()),
        "settings_pull": pull,
    }


def widening_of(
    data: Training,
    found: Found,
    counts: Float[np.ndarray, "n L"],
    effects: Float[np.ndarray, " c"],
    pull: float,
) -> Widening:
    """What the intervals add. `effects` are each column's variance in one class's log odds."""
    owners, criteria = data.scaler.owners, found.criteria
    flexible = any(isinstance(own, InteractionTerm) for own in Sum.of(found.term).terms)
    order = np.argsort(-effects[owners[: data.scaler.plain]], kind="stable")
    misfit = _misfit(data, found.rows.fitted, order, flexible, float(criteria.edf))
    scale, inward = (2 / len(data.totals)) ** _KINSHIP, _shrinkage(found.rows, counts)
    if data.groups is not None and criteria.edf > 0:
        # The sandwich: how far whole groups move the weights, against what the curvature allows.
        scale *= float(np.clip((criteria.alo - criteria.deviance) / 2 / criteria.edf, 1, 100))
    return Widening(
        scale=scale,
        inward=inward,
        misfit=misfit + pull / 2,
        relative=0 if flexible else _RELATIVE * misfit / (1 + misfit),
        effects=2 * effects + 1e-9 * np.isin(np.arange(len(effects)), owners),
        skew=_SKEW + 0.8 * (1 - inward),
        tails=_TAILS,
    )


def _shrinkage(rows: LeftOut, counts: Float[np.ndarray, "n L"]) -> float:
    """The factor of the posterior's variances under which the misfit of a draw is what it should be.

    A true posterior costs the rows half a nat for each degree of freedom. Between separable classes
    Laplace's costs far more, since the likelihood is flat on one side of the fit and steep on the other.
    """
    weights, own = (
        (counts.sum(1) * rows.stands_for)[seen := rows.stands_for > 0],
        counts[seen].T > 0,
    )
    eta = rows.fitted[:, seen]
    margins = (eta * own).sum(0) - np.logaddexp.reduce(np.where(own, -np.inf, eta), 0)
    variances, (nodes, chances) = rows.variances[seen], np.polynomial.hermite_e.hermegauss(24)
    allowed = weights @ (variances / (2 + 2 * np.cosh(margins.clip(-60, 60)))) / 2
    low, high = 0.0, 1.0
    for _ in range(8):
        middle = (low + high) / 2
        drawn = np.logaddexp(0, np.outer(nodes, middle * np.sqrt(variances)) - margins)
        cost = weights @ (chances @ drawn / chances.sum() - np.logaddexp(0, -margins))
        low, high = (low, middle) if cost > allowed else (middle, high)
    return high**2


def _misfit(
    data: Training,
    eta: Float[np.ndarray, "L n"],
    order: Int[np.ndarray, " p"],
    flexible: bool,
    edf: float,
) -> float:
    """The variance of the log odds that the residuals still show, in slopes, curves and pairs.

    Each is the posterior mean of a variance component, given its score test.
    `order` has the inputs by importance.
    """
    head = data.head(plan.head_rows(len(data.totals)))
    proba, totals = normalise(eta[:, : head.size])[0], head.counts.sum(1)
    if not len(order):
        return 0.0
    # The first rows hold the classes more evenly than the rest.
    proba = proba * (head.totals / data.counts.sum(0))[:, None]
    proba /= proba.sum(0)
    residuals = (head.counts.T - totals * proba).astype(np.float32)
    amounts = np.minimum(totals, data.one_observation) if data.groups is None else 1
    noise = (residuals**2).sum(0) * amounts / totals
    bends = np.sqrt(totals * (1 - (proba**2).sum(0)).clip(0) / (len(proba) - 1)).astype(np.float32)
    x = head.x[:, order[:_CURVED]]
    ranks = np.column_stack([np.searchsorted(np.sort(a), a) for a in x.T]).astype(np.float32) / len(
        x
    )
    slopes = standardised(x).clip(-3, 3)
    curves = np.cos(np.pi * np.arange(2, 2 + _FREQUENCIES, dtype=np.float32)[:, None, None] * ranks)
    curves = np.concatenate(curves - curves.mean(1, keepdims=True), 1)
    first, second = np.triu_indices(min(_PAIRED, x.shape[1]), 1)
    total, width = 0.0, min(len(order) / 8, 8)
    prior = _MISFIT * width**0.5
    if flexible:
        prior = _FLEXIBLE_MISFIT * max(width, width**0.5) * (1 + _FEW / max(edf, 1))
    for features in (slopes, curves, slopes[:, first] * slopes[:, second]):
        lengths, bent = (features**2).sum(1), features * bends[:, None]
        size = (len(proba) - 1) * ((bent.T @ bent) ** 2).sum()
        if size > 0:
            excess = ((residuals @ features) ** 2).sum() - noise @ lengths
            unit = 2 * lengths.mean() / size
            total += _posterior_mean(unit * max(excess, 0), unit * np.sqrt(2 * size), prior)
    return _UNSEEN[flexible] * total


def _posterior_mean(estimate: float, error: float, prior: float) -> float:
    """Of a variance, whose estimate has this standard error if it is zero, and more if it is not."""
    grid = np.geomspace(1e-4 * min(prior, error), 50 * prior, 100)
    variances = error * (error + grid / 2)
    logs = (
        np.log(grid) - grid / prior - ((estimate - grid) ** 2 / variances + np.log(variances)) / 2
    )
    return float(np.average(grid, weights=np.exp(logs - logs.max())))
