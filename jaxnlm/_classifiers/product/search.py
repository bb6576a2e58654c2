"""From prepared rows to a fitted product-unit model, by either search."""

from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from ..._model.criteria import Criteria
from ..._model.newton import Status
from ..._model.penalty import ridge_penalty
from ..._runtime import plan
from ..._runtime.compiling import program
from ..._terms.linear import LinearTerm, bounded
from ..._terms.product import ProductTerm
from ..._terms.term import Sum
from ..._terms.white import Part, white_part
from ..default.additive import fit_variances, offered
from ..default.recipe import RECIPE
from ..default.screening import inflations
from ..training import Found, LeftOut, Training, on_grid
from ..trials import Trial, Trials
from .elimination import eliminate

Search = Literal["gradient", "evolution", "network"]

MAX_INPUTS = 100
# An input is preferred if its chance of being noise is below this.
_DOUBTFUL = 0.15
# Others are offered only as far as the rows can sort them.
_ROWS_AN_INPUT, _LEAST_INPUTS = 5, 16
# Maximum likelihood has no solution on separable classes. This nλ, on standardised terms, gives one.
_WEAK = 0.03
# A positive input is used unshifted if its values span at least this ratio.
_LEAST_RATIO = 1.02
# A value is wild beyond this many times the range of the middle 94%.
_FENCE = 10


class Options(NamedTuple):
    """The choices of `ProductUnitClassifier` that the search reads."""

    search: Search = "gradient"
    max_units: int = 4
    linear: bool = True
    population: int = 1000
    generations: int = 200
    significance: float = 0.15
    random_state: int = 0


def input_ranges(x: Float[np.ndarray, "n p"], shift_all: bool) -> ProductTerm:
    """A term without units that holds each input's bounds, shift and scale.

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
    shifts = np.where(as_given, 0, least - scales)
    floors = np.where(as_given, least / scales / 1000, 0.1)
    return ProductTerm(np.zeros((0, x.shape[1])), shifts, scales, floors, low=low, high=high)


def _screen(x: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """At most `MAX_INPUTS` columns, in their own order: those that credibly matter, then the first.

    Choosing among the rest by their class means would pick out what fits the noise.
    """
    room = int(np.clip(counts.sum() / _ROWS_AN_INPUT, _LEAST_INPUTS, MAX_INPUTS))
    if x.shape[1] <= room:
        return np.arange(x.shape[1])
    noise = np.minimum(inflations(x, counts)[0], _DOUBTFUL)
    count = min(max(room, (noise < _DOUBTFUL).sum()), MAX_INPUTS)
    return np.sort(np.argsort(noise, kind="stable")[:count])


def _standardised(
    ranges: ProductTerm, exponents: np.ndarray, linear: np.ndarray, data: Training
) -> Sum:
    """The linear terms that `linear` marks and these units, each with mean 0 and variance 1."""

    def moments(columns: np.ndarray, wanted: Any) -> dict[str, np.ndarray]:
        means = np.average(columns, 0, data.counts.sum(1))
        deviations = np.sqrt(np.average((columns - means) ** 2, 0, data.counts.sum(1)))
        used = wanted & (deviations > 0)
        return {"means": means, "gains": used / np.where(used, deviations, 1)}

    units, bounds = ranges._replace(exponents=exponents), {"low": ranges.low, "high": ranges.high}
    straight = LinearTerm(**moments(bounded(data.x, **bounds), linear), **bounds)
    return straight + units._replace(**moments(units.columns(data.x), exponents.any(1)))


class _Proposal(NamedTuple):
    """What a search for units found, on the screened columns. `weights` are an evolved network's own."""

    exponents: Float[np.ndarray, "m k"]
    has_linear: bool
    ridge: float = _WEAK
    settings: dict[str, Any] | None = None
    record: list[dict[str, Any]] | None = None
    weights: Float[np.ndarray, "K m+1"] | None = None


@program("units")
def _descend(seed: Any, linear: Any, logs: Any, counts: Any, units: int) -> Any:
    from .descent import descend

    return descend(jax.random.key(seed), linear, logs, counts, units)


@program("units", "population")
def _evolve(seed: Any, logs: Any, counts: Any, units: int, population: int, most: Any) -> Any:
    from .evolution import evolve

    return evolve(jax.random.key(seed), logs, counts, units, population, most)


def _descended(
    head: Training,
    linear: Float[np.ndarray, "n j"],
    logs: Float[np.ndarray, "n k"],
    options: Options,
) -> _Proposal:
    width = plan.searched_inputs(max(linear.shape[1], logs.shape[1]))
    wide = (plan.padded(a.T, width * bool(a.size)).T for a in (linear, logs))
    given = plan.padded_rows((*wide, head.counts))
    units = jax.device_get(_descend(options.random_state, *given, options.max_units))
    record = [
        {"units": int(size), "charged_gbic": float(value)}
        for size, value in zip(units.sizes, units.values, strict=True)
    ]
    has_linear, ridge = bool(units.has_linear), units.lam * head.totals.sum()
    return _Proposal(units.exponents[:, : logs.shape[1]], has_linear, float(ridge), record=record)


def _evolved(head: Training, logs: Float[np.ndarray, "n k"], options: Options) -> _Proposal:
    given = plan.padded_rows((logs.astype("f4"), head.counts))
    sizes = options.max_units, options.population, options.generations
    best = jax.device_get(_evolve(options.random_state, *given, *sizes, effort="full"))
    settings = {"generations": int(best.generations), "fitness": float(best.fitness)}
    if options.search == "network":
        return _Proposal(best.exponents, False, settings=settings, weights=best.weights)
    return _Proposal(best.exponents, True, settings=settings)


def search(data: Training, options: Options) -> Found:
    """Search on the first rows of the sample, then fit to every row."""
    head, inputs = data.head(plan.head_rows(len(data.totals))), data.x.shape[1]
    ranges = input_ranges(data.x, options.search != "gradient")
    linear = _standardised(ranges, ranges.exponents, np.ones(inputs, bool), head).columns(head.x)
    columns = _screen(linear[:, : data.scaler.plain], head.counts)
    # A category, or any input with two values, is a shift and has no power. A network has no shifts.
    powered = ((data.x > data.x.min(0)) & (data.x < data.x.max(0))).any(0) | (
        options.search == "network"
    )
    straight = columns[options.linear | ~powered[columns]]
    logs = on_grid(ranges.logs(head.x)[:, columns]) * powered[columns]
    data.notify("searching for product units")
    if not powered[columns].any() and (options.search != "gradient" or not len(columns)):
        proposal = _Proposal(np.zeros((options.max_units, len(columns))), True)
    elif options.search == "gradient":
        proposal = _descended(head, on_grid(linear[:, straight]), logs, options)
    else:
        proposal = _evolved(head, logs, options)
    exponents = np.zeros((options.max_units, inputs))
    # Four digits are all that a reader needs, and the printed formula is then the model itself.
    exponents[:, columns] = [[float(f"{value:.4g}") for value in row] for row in proposal.exponents]
    exponents *= powered
    offered = np.isin(np.arange(inputs), straight) & proposal.has_linear
    terms = _standardised(ranges, exponents, offered, data)
    settings = {"search": options.search} | (proposal.settings or {})
    if proposal.weights is not None:
        return _network_alone(terms, proposal.weights, settings, data)
    trials, trial = _fitted(data, terms, columns, proposal.ridge, options)
    settings["units"] = int(trial.term.terms[1].exponents.any(1).sum())
    # An exponent's value is tuned, and so is which input has it.
    searched = np.count_nonzero(trial.term.terms[1].exponents) * (2 + np.log(max(inputs, 1)))
    return trials.finish(trial, settings, proposal.record or [])._replace(searched=searched)


def _levels(trials: Trials, ridge: float) -> list[Any]:
    """The term for any large categories, at the variance that they have beside linear terms."""
    if not trials.data.categories():
        return []
    columns = offered(data := trials.data, True, np.ones(data.scaler.plain))
    own: Any = fit_variances(trials, columns, RECIPE, 1e-6).effects(data).terms.terms[-1]
    return [own._replace(gains=own.gains * ridge**0.5)]


def _fitted(
    data: Training, terms: Any, columns: Int[np.ndarray, " k"], ridge: float, options: Options
) -> tuple[Trials, Trial]:
    """The logit on the terms; for the published method, on those that survive elimination."""
    # Only the screened terms are fitted, which matters where the inputs are many.
    linear, units = terms.terms
    inputs, gains = len(linear.gains), np.concatenate([[1], linear.gains, units.gains])
    kept = np.concatenate([[0], 1 + columns, np.arange(1 + inputs, len(gains))])
    design, selection = (
        terms.design(data.x)[:, kept],
        (kept[:, None] == np.arange(len(gains))) * 1.0,
    )
    trials, ridge = Trials(data), max(ridge, 1e-9 * data.totals.sum())
    levels = _levels(trials, ridge)
    others = [white_part(term, data.x, float) for term in levels]

    def refit(used: Bool[np.ndarray, " m"], last: Trial | None) -> Trial:
        data.notify(f"fitting {used.sum() - 1} terms")
        own = Part(design * used, ridge_penalty(len(kept) - 1), selection)
        white = trials.of_parts([own, *others], np.ones(1 + len(others)))
        start = (
            last.weights.copy()
            if last
            else np.zeros((len(data.totals) - 1, white.transform.shape[0]))
        )
        start[:, : len(kept)] *= used
        return trials.fit(terms, white, ridge, start)

    used = gains[kept] != 0
    trial = refit(used, None)
    if options.search == "evolution":
        trial, used = eliminate(trial, used, refit, options.significance)
        trial = _shrunk(trials, trial)
    slopes, heights = np.split((gains * (used @ selection))[1:], [inputs])
    units = units._replace(gains=heights, exponents=units.exponents * (heights[:, None] != 0))
    return trials, trial._replace(term=Sum((linear._replace(gains=slopes), units, *levels)))


def _shrunk(trials: Trials, trial: Trial) -> Trial:
    """The fit under a ridge that is raised for as long as ALO falls. Evolved units overfit."""
    while True:
        other = trials.fit(trial.term, trial.white, 4 * trial.ridge, trial.weights)
        if not other.criteria.alo < trial.criteria.alo - 1e-3:
            return trial
        trial = other


def _network_alone(
    terms: Any, weights: np.ndarray, settings: dict[str, Any], data: Training
) -> Found:
    """The evolved network with its own weights. They are no optimum, so it has no criteria or posterior."""
    linear, units = terms.terms
    gains = units.exponents.any(1) * 1.0
    term = linear + units._replace(means=0 * gains, gains=gains)
    own = np.insert(weights.astype(float), [1] * len(linear.gains), 0, axis=1)
    eta = term.log_odds(data.x, own)
    return Found(
        term=term,
        weights=own,
        posterior=None,
        criteria=Criteria(*np.full(5, np.nan)),
        lam=0.0,
        status=Status.CONVERGED,
        route="evolved",
        settings=settings | {"units": int(gains.sum())},
        record=[],
        rows=LeftOut(eta, eta, *np.zeros((2, data.size))),
        searched=4.0 * (np.count_nonzero(units.exponents) + np.count_nonzero(weights)),
    )
