"""From prepared rows to a fitted product-unit model, by either search."""

from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from ..bases.product import ProductBasis, product_design
from ..model.criteria import Criteria
from .training import Found, Training, on_grid
from .trials import Trial, Trials, White

Search = Literal["gradient", "evolution", "network"]

MAX_INPUTS = 100
_SEARCH_ROWS = 2048
# Maximum likelihood has no solution on separable classes. This nλ, on standardised terms, gives one.
_WEAK = 0.3
# A positive input is used unshifted if its values span at least this ratio.
_LEAST_RATIO = 1.02
_FENCE = 10


class Options(NamedTuple):
    """The choices of `ProductUnitClassifier` that the search reads."""

    search: Search = "gradient"
    max_units: int = 4
    linear: bool = True
    population: int = 1000
    generations: int = 200
    significance: float = 0.05
    random_state: int = 0


def input_ranges(x: Float[np.ndarray, "n p"], shift_all: bool) -> ProductBasis:
    """A basis without terms that holds each input's bounds, shift and scale.

    The bounds lie far outside the data, unless a wild value passes them; then they are the
    range of the other values. An input that is not positive is mapped to [1, 2].
    """
    lower, upper = np.quantile(x, [0.03, 0.97], axis=0, method="nearest")
    reach = _FENCE * np.where(upper > lower, upper - lower, np.ptp(x, axis=0))
    tame = (x >= lower - reach) & (x <= upper + reach)
    least, most = x.min(0, where=tame, initial=np.inf), x.max(0, where=tame, initial=-np.inf)
    low = np.where(x.min(0) < least, least, lower - reach)
    high = np.where(x.max(0) > most, most, upper + reach)
    as_given = (least > 0) & (most > _LEAST_RATIO * least) & (not shift_all)
    scales = np.where(as_given, np.median(x, axis=0), most - least)
    shifts, floors = (
        np.where(as_given, 0, least - scales),
        np.where(as_given, least / scales / 1000, 0.1),
    )
    return ProductBasis(
        low, high, shifts, scales, floors, np.zeros((0, x.shape[1])), np.zeros(0), np.zeros(0)
    )


def _screen(x: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The `MAX_INPUTS` columns whose class means differ most, in their own order."""
    between = (counts.T @ x) ** 2 / counts.sum(0)[:, None]
    return np.sort(np.argsort(-between.sum(0), kind="stable")[:MAX_INPUTS])


def _with_terms(
    ranges: ProductBasis, exponents: np.ndarray, linear: np.ndarray, data: Training
) -> ProductBasis:
    terms = product_design(*ranges.inputs(data.x), exponents)[:, 1:]
    means = np.average(terms, 0, data.counts.sum(1))
    deviations = np.sqrt(np.average((terms - means) ** 2, 0, data.counts.sum(1)))
    used = np.concatenate([linear, exponents.any(1)]) & (deviations > 0)
    return ranges._replace(
        exponents=exponents, means=means, gains=used / np.where(used, deviations, 1)
    )


def search(data: Training, options: Options) -> Found:
    """Search on the first rows of the sample, then fit to every row."""
    head, inputs = data.head(max(_SEARCH_ROWS, 4 * len(data.totals))), data.x.shape[1]
    ranges = input_ranges(data.x, options.search != "gradient")
    standard = _with_terms(ranges, ranges.exponents, np.ones(inputs, bool), head).design(head.x)[
        :, 1:
    ]
    columns = _screen(standard, head.counts)
    linear, logs = on_grid(standard[:, columns]), on_grid(ranges.inputs(head.x)[1][:, columns])
    exponents, offered = np.zeros((options.max_units, inputs)), np.isin(np.arange(inputs), columns)
    offered &= options.linear and options.search != "network"
    key = jax.random.key(options.random_state)
    ridge, record, network = _WEAK, [], None
    settings: dict[str, Any] = {"search": options.search}
    data.notify("searching for product units")
    if inputs and options.search == "gradient":
        from .descent import descend

        given = data.group.rows(linear if options.linear else linear[:, :0], logs, head.counts)
        units = jax.device_get(descend(key, *given, options.max_units))
        exponents[:, columns], ridge = units.exponents, float(units.lam * head.totals.sum())
        offered &= bool(units.linear)
        record = [
            {"units": int(k), "charged_gbic": float(v)}
            for k, v in zip(units.sizes, units.values, strict=True)
        ]
    elif inputs:
        from .evolution import evolve

        given = data.group.rows(logs.astype(np.float32), head.counts)
        network = jax.device_get(
            evolve(key, *given, options.max_units, options.population, options.generations)
        )
        exponents[:, columns] = network.exponents
        settings |= {"generations": int(network.generations), "fitness": float(network.fitness)}
    # Four digits are all that a reader needs, and the printed formula is then the model itself.
    exponents = np.reshape([float(f"{value:.4g}") for value in exponents.ravel()], exponents.shape)
    basis = _with_terms(ranges, exponents, offered, data)
    if network is not None and options.search == "network":
        return _network_alone(basis, network.weights, settings)

    # Only the terms in use are fitted, which matters where the inputs are many.
    kept = np.concatenate([[0], 1 + columns, 1 + inputs + np.arange(options.max_units)])
    trials = Trials(data, (len(data.totals) - 1) * len(kept), np.float64)
    design, transform = basis.design(data.x)[:, kept], np.zeros((len(kept), 1 + len(basis.gains)))
    transform[np.arange(len(kept)), kept] = 1

    def fitted(basis: ProductBasis, start: np.ndarray) -> Trial:
        used = np.append(True, basis.gains != 0)[kept]
        return trials.fit(
            basis, White(data.group.rows(design * used)[0], transform), ridge, start * used
        )

    ridge = max(ridge, 1e-9 * data.totals.sum())
    trial = fitted(basis, np.zeros((len(data.totals) - 1, len(kept))))
    while options.search == "evolution" and trial.basis.gains.any():
        data.notify(f"eliminating: {np.count_nonzero(trial.basis.gains)} terms")
        gains = trial.basis.gains.copy()
        gains[kept[_least_significant(trial, kept)] - 1] = 0
        smaller = fitted(trial.basis._replace(gains=gains), trial.weights)
        if (
            not _p_value(smaller.criteria.deviance - trial.criteria.deviance, len(trial.weights))
            > options.significance
        ):
            break
        trial = smaller
    trial = trials.finish(trial)
    alive = trial.basis.gains[inputs:] != 0
    basis = trial.basis._replace(exponents=exponents * alive[:, None])
    settings["units"] = int(alive.sum())
    return trials.found(trial._replace(basis=basis), settings, record)


def _least_significant(trial: Trial, kept: np.ndarray) -> int:
    """The term in use with the smallest Wald statistic."""
    covariances = trial.posterior().of_combinations(trial.white.transform)
    weights = trial.weights.T[..., None]
    statistics = (weights * np.linalg.solve(covariances, weights)).sum((1, 2))
    return int(
        np.where(np.append(False, trial.basis.gains != 0)[kept], statistics, np.inf).argmin()
    )


def _p_value(statistic: Any, freedom: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(freedom, np.maximum(statistic, 0)))


def _network_alone(basis: ProductBasis, weights: np.ndarray, settings: dict[str, Any]) -> Found:
    """The evolved network with its own weights. They are no optimum, so it has no criteria or posterior."""
    units = len(basis.exponents)
    gains = np.append(np.zeros(len(basis.low)), basis.exponents.any(1))
    weights = np.insert(weights.astype(float), [1] * (len(gains) - units), 0, axis=1)
    basis = basis._replace(means=0 * gains, gains=gains)
    settings["units"] = int(gains.sum())
    return Found(
        basis, weights, None, Criteria(*np.full(5, np.nan)), 0.0, 0, "evolved", settings, []
    )
