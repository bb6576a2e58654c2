"""The default classifier's search: scales by GBIC, then λ, the width and m by the chosen criterion."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from ..._model.criteria import GIC_LEAST_LAMBDA, Criterion
from ..._model.likelihood import log_odds, normalise
from ..._model.newton import Status
from ..._runtime import plan
from ..._runtime.arrays import AnyArray
from ..._runtime.compiling import program, rehearsing
from ..._select.drivers import walk
from ..._terms.radial import RadialTerm
from ..training import Found, Training
from ..trials import Trial, Trials, reweighted
from .centres import Centres, Placement, place
from .scales import learn_smoothing
from .screening import head_start
from .smoothing import Smoothing, least_ridge

Radial = Literal["learned", "gaussian", "matern"]

_ROUGHNESS = {"learned": 0.5, "gaussian": 0.0, "matern": 1.0}
# More centres are tried while they could add this many degrees of freedom, and while the last
# doubling cut the criterion by this share.
_ROOM, _GAIN = 3.0, 0.02
# New centres may raise the criterion by this factor, since it is noisy and they seldom do harm.
_SETBACK = 1.3
# ALO turns optimistic as a fit nears interpolation, where ALO / deviance grows. The search
# multiplies it by this power of that ratio's excess over a safe one. Any sooner, it would smooth
# overlapping classes too much for their intervals to cover.
_GUARD, _SAFE_RATIO = 0.14, 2.0
# The priors count in full once the criterion reaches the first of these. Below, the classes are
# nearly separable, and the priors need only end the walk.
_OVERLAP, _LEAST_PRIOR = 100.0, 0.15


class Options(NamedTuple):
    """The choices of `NLMClassifier` that the search reads."""

    n_basis: int | None = None
    centres: Placement = "kmeans"
    criterion: Criterion = "alo"
    radial: Radial = "learned"
    learn_scales: bool = True
    linear: bool = True
    min_cluster_size: int = 1
    precision: str = "mixed"
    distributed: bool = False
    exact: bool = False


class _Step(NamedTuple):
    """A change in `Smoothing`'s logs."""

    amplitude: float = 0.0
    width: float = 0.0


_LOUDER, _NARROWER = _Step(amplitude=0.6), _Step(width=-0.4)
# Twice the centres can carry finer detail, and need less amplitude for it. Taking this step
# unasked does as well as searching again, in half the time.
_DOUBLED, _DOUBLED_IF_SMALL = _Step(-0.24, -0.14), _Step(-0.1, -0.14)


class _Candidate(NamedTuple):
    """A trial, its criterion, and that with the guard and the priors; infinite if it failed."""

    criterion: float
    value: float
    smoothing: Smoothing
    centres: Centres
    trial: Trial


@program()
def _unexplained(
    term: RadialTerm,
    x: Float[AnyArray, "n p"],
    design: Float[AnyArray, "n m"],
    counts: Float[AnyArray, "n L"],
    weights: Float[AnyArray, "K m"],
) -> Float[AnyArray, ""]:
    """Over nλ, a bound on the degrees of freedom that more centres could add."""
    proba = normalise(log_odds(design, weights.astype(design.dtype)))[0]
    curvature = counts.sum(1) * (1 - (proba**2).sum(0))
    return (curvature.astype(x.dtype) * term.unexplained(x, design).clip(0)).sum()


def search(data: Training, options: Options, affordable: Callable[[int], bool]) -> Found:
    """Choose and fit the default model. `affordable` says whether m centres fit in memory."""
    state = _Search(data, options)
    best = state.start()
    sizes = [m for m in state.sizes[1:] if affordable(m)]
    if state.small:
        # A small table stays on the fewest centres or goes all the way, so that similar ones
        # share compiled programs. Its width is settled on the way, where fits are still cheap.
        sizes = sizes if sizes and state.has_room(best) else []
        best = state.grow(best, sizes.pop(0)) if sizes else best
    best = state.along(state.along(best, _LOUDER), _NARROWER)
    for m in sizes:
        if not (state.small or state.has_room(best)):
            break
        last, best = best, state.grow(best, m)
        if best.criterion > (1 - _GAIN) * last.criterion:
            return state.found(best if best.criterion < _SETBACK * (last.criterion + 2) else last)
    return state.found(best)


class _Search:
    def __init__(self, data: Training, options: Options) -> None:
        self.inputs, self.options = data.x.shape[1], options
        # Padding the inputs lets tables with a few more or fewer columns share compiled programs.
        self.data = data = data.widened(-self.inputs % 8 if self.inputs else 8)
        self.small = plan.is_small(data.size)
        self.sizes = plan.centre_counts(data.size, options.n_basis)
        mixed = options.precision == "mixed"
        self.trials = Trials(data, self.sizes[-1], exact=options.exact, mixed=mixed)
        total = self.trials.totals.sum()
        floor = least_ridge(total, self.trials.counts.dtype)
        if options.criterion == "gic":
            floor = max(floor, GIC_LEAST_LAMBDA * total)
        self.loudest = float(-np.log(floor) / 2)
        self.record: list[dict[str, Any]] = []

    def term(self, data: Training, m: int, smoothing: Smoothing) -> tuple[Centres, RadialTerm]:
        options, width = self.options, data.x.shape[1]
        blank = RadialTerm(
            centres=np.zeros((m, width)),
            scales=np.zeros(width),
            linear=np.asarray(float(options.linear)),
            mask=np.ones(m, bool),
            roughness=np.asarray(_ROUGHNESS[options.radial]),
        )
        term = smoothing.apply(blank)
        centres = place(data, m, term.scales, options.centres, options.min_cluster_size)
        return centres, term._replace(centres=centres.places, mask=centres.mask)

    def start(self) -> _Candidate:
        """Learn the smoothing on a few rows and centres, and fit with it."""
        data, trials = self.data, self.trials
        head = data.head(plan.head_rows(len(data.totals)))
        m, evaluations = (
            min(plan.gradient_centres(data.size), self.sizes[0]),
            10 if self.small else 14,
        )
        learn_scales = self.options.learn_scales
        padding = np.full(data.x.shape[1] - self.inputs, -np.inf)
        first = Smoothing.usual(np.append(head_start(head, self.inputs) * learn_scales, padding))
        centres, term = self.term(head, m, first)
        same_design = m == self.sizes[0] and head.size == data.size

        def rehearsal() -> None:
            # Only one thread may run collectives, and a large fit is not held up by compiling.
            if same_design and not data.group.sharded:
                trials.fit(term, trials.whiten(term), 1.0, np.zeros((len(data.totals) - 1, m + 1)))

        shapes = trials.counts.shape, term.centres.shape, same_design, trials.route
        with rehearsing(shapes, rehearsal):
            smoothing, weights = learn_smoothing(
                head, term, trials.counts.dtype, first, learn_scales, evaluations, self.record
            )
        smoothing = self.moved(smoothing.tempered(), _Step())
        term = smoothing.apply(term)
        white = trials.whiten(term)
        if same_design:
            return self.judge(smoothing, centres, trials.fit(term, white, smoothing.ridge, weights))
        factors = trials.totals / head.totals
        weights = reweighted(white.raw(weights), factors)
        return self.with_centres(self.sizes[0], smoothing, term, weights)

    def with_centres(
        self, m: int, smoothing: Smoothing, old: RadialTerm, weights: Float[np.ndarray, "K k"]
    ) -> _Candidate:
        """A fit on `m` new centres, started from the function that `weights` give on `old`."""
        centres, term = self.term(self.data, m, smoothing)
        white = self.trials.whiten(term)
        values = weights[:, 1:] @ old.columns(term.centres).T * term.mask
        start = np.column_stack([weights[:, 0], values]) @ white.transform.T
        return self.judge(smoothing, centres, self.trials.fit(term, white, smoothing.ridge, start))

    def judge(self, smoothing: Smoothing, centres: Centres, trial: Trial) -> _Candidate:
        criteria = {name: float(value) for name, value in trial.criteria._asdict().items()}
        m, name = int(centres.mask.sum()), self.options.criterion
        entry = smoothing.entry(self.data.totals.sum())
        self.record.append({"stage": "refine", "m": m, **entry, **criteria})
        self.data.notify(f"{m} centres: {name.upper()} {criteria[name]:.1f}")
        if trial.status != Status.CONVERGED or not np.isfinite(criteria[name]):
            return _Candidate(np.inf, np.inf, smoothing, centres, trial)
        ratio = criteria["alo"] / criteria["deviance"] if criteria["deviance"] > 0 else 1
        guarded = criteria[name] * (max(ratio / _SAFE_RATIO, 1) ** _GUARD if name == "alo" else 1)
        weight = np.clip(criteria[name] / _OVERLAP, _LEAST_PRIOR, 1)
        value = guarded + weight * smoothing.shared_prior()
        return _Candidate(criteria[name], value, smoothing, centres, trial)

    def has_room(self, best: _Candidate) -> bool:
        trial, trials = best.trial, self.trials
        arrays = trial.term, trials.x, trial.white.problem.design, trials.counts, trial.weights
        if plan.in_numpy(arrays[2].size) and not self.data.group.sharded:
            return _unexplained.function(*jax.tree.map(np.asarray, arrays)) > _ROOM * trial.ridge
        return float(_unexplained(*arrays)) > _ROOM * trial.ridge

    def grow(self, best: _Candidate, m: int) -> _Candidate:
        """The candidate with `m` centres, unless its fit fails."""
        smoothing = self.moved(best.smoothing, _DOUBLED_IF_SMALL if self.small else _DOUBLED)
        grown = self.with_centres(m, smoothing, best.trial.term, best.trial.raw_weights())
        return grown if np.isfinite(grown.value) else best

    def moved(self, smoothing: Smoothing, step: _Step, times: float = 1) -> Smoothing:
        """A step, cut short at the floor on λ. The linear part keeps its share."""
        amplitude = min(times * step.amplitude, self.loudest - smoothing.amplitude)
        return smoothing._replace(
            amplitude=smoothing.amplitude + amplitude,
            linear=smoothing.linear + amplitude,
            width=smoothing.width + times * step.width,
        )

    def along(self, origin: _Candidate, step: _Step) -> _Candidate:
        """The best candidate at some multiple of a step."""
        best = origin

        def value_at(times: float) -> float:
            nonlocal best
            smoothing = self.moved(origin.smoothing, step, times)
            if smoothing[:2] == best.smoothing[:2]:  # at the floor
                return np.inf
            last = best.trial
            term = smoothing.apply(last.term)
            white = self.trials.whiten(term) if step.width else last.white
            trial = self.trials.fit(term, white, smoothing.ridge, last.weights, last)
            tried = self.judge(smoothing, best.centres, trial)
            best = tried if tried.value < best.value else best
            return tried.value

        walk(value_at, origin.value)
        return best

    def found(self, best: _Candidate) -> Found:
        term, smoothing = best.trial.term, best.smoothing
        settings = {
            "m": int(term.mask.sum()),
            "width": float(np.exp(smoothing.width)),
            "roughness": float(term.roughness),
            "linear_share": float(term.linear / (term.linear + np.exp(2 * smoothing.width))),
            "criterion": self.options.criterion,
            "at_floor": bool(smoothing.amplitude >= self.loudest),
            "centres_on_rows": int(best.centres.on_rows.sum()),
        }
        term = term._replace(
            centres=term.centres[:, : self.inputs], scales=term.scales[: self.inputs]
        )
        return self.trials.finish(best.trial, settings, self.record)._replace(term=term)
