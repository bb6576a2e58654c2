"""The default classifier's search, a stage at a time.

1. Slopes and categories, and then curves too, each with its own variance (`additive.py`).
2. The pairs of inputs that interact (`pairs.py`), and the metric of the interactions (`metric.py`).
3. All the terms together, with λ chosen by the criterion and as many centres as it repays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._model.criteria import GIC_LEAST_LAMBDA
from ..._model.design import dense_part
from ..._model.newton import Status
from ..._runtime import plan
from ..._runtime.arrays import product
from ..._select.drivers import walk
from ..._terms.additive import CategoryTerm
from ..._terms.interaction import InteractionTerm
from ..._terms.term import Sum
from ..honesty import pull_of_settings
from ..training import Found, Training
from ..trials import Trial, Trials
from .additive import AdditiveFit, fit_variances, offered, shapes, with_cosines
from .centres import with_centres
from .evidence import doubt
from .metric import Metric, learn_metric
from .pairs import pair_effects
from .recipe import Options, Recipe
from .screening import head_start


class Start(NamedTuple):
    """Terms, nλ, and whitened weights to start a fit from."""

    term: Sum
    ridge: float
    weights: np.ndarray

    @staticmethod
    def of(effects: AdditiveFit) -> "Start":
        return Start(effects.terms, 1.0, effects.weights)


class Search(NamedTuple):
    """What every stage reads. `record` gains an entry for each fit."""

    trials: Trials
    options: Options
    recipe: Recipe
    record: list[dict[str, Any]]

    @property
    def least_ridge(self) -> float:
        """The floor on nλ: below it the curvature loses its digits, or GIC overfits."""
        total, single = self.trials.totals.sum(), self.trials.counts.dtype == np.float32
        share = GIC_LEAST_LAMBDA if self.options.criterion == "gic" else 1e-10
        return max(1.6e-5 if single else 1e-6, share * total)

    @property
    def settings(self) -> int:
        """How many variances and scales are tuned: for each column one, two or four, by the structure."""
        each = {"linear": 1, "additive": 2, "full": 4}[self.options.structure]
        return each * len(set(self.trials.data.scaler.owners))

    def fit(self, stage: str, start: Start, last: Trial | None = None) -> Trial:
        """A fit, recorded. `last` is one of the same terms at another λ."""
        white, lent = (
            (last.white, last.curvature) if last else (self.trials.whiten(start.term), None)
        )
        ridge = max(start.ridge, self.least_ridge)
        self.note(stage, trial := self.trials.fit(start.term, white, ridge, start.weights, lent))
        return trial

    def note(self, stage: str, trial: Trial) -> None:
        data, criteria = (
            self.trials.data,
            {k: float(v) for k, v in trial.criteria._asdict().items()},
        )
        lam = float(trial.ridge / data.totals.sum())
        self.record.append({"stage": stage, "m": _centres(trial.term), "lam": lam, **criteria})
        data.notify(f"{stage} terms: {self.options.criterion.upper()} {self.criterion(trial):.1f}")

    def criterion(self, trial: Trial) -> float:
        value = float(getattr(trial.criteria, self.options.criterion))
        return value if trial.status == Status.CONVERGED and np.isfinite(value) else np.inf

    def guarded(self, trial: Trial) -> float:
        value, deviance = self.criterion(trial), float(trial.criteria.deviance)
        if self.options.criterion != "alo" or not deviance > 0:
            return value
        # At even odds a row has half a unit of information, and a deviance of 2 log 2.
        information = max(float(trial.criteria.alo), 1e-9) / (4 * np.log(2))
        edf = trial.criteria.edf - (len(trial.proba) - 1)
        optimism = 2 * information * pull_of_settings(self.settings, edf, information)
        return (
            value * max(value / deviance / 2, 1) ** self.recipe.guard
            + self.recipe.allowance * optimism
        )


def _interactions(term: Sum) -> InteractionTerm | None:
    return next((own for own in term.terms if isinstance(own, InteractionTerm)), None)


def _centres(term: Sum) -> int:
    return int(own.mask.sum()) if (own := _interactions(term)) else 0


def search(
    data: Training, options: Options, affordable: Callable[[int], bool], recipe: Recipe
) -> Found:
    """Choose and fit the default model. `affordable` says whether m columns fit in memory."""
    trials = Trials(data, exact=options.exact, mixed=options.precision == "mixed", rough=True)
    run = Search(trials, options, recipe, [])
    totals = trials.totals
    stages = {"constant": -2 * totals @ np.log(totals / totals.sum())}
    stage, leads = "linear", head_start(data, recipe.screening)
    columns = fit_variances(trials, offered(data, options.linear, leads), recipe, run.least_ridge)
    best = run.fit(stage, Start.of(effects := columns.effects(data)))
    stages[stage] = best.criteria.alo
    if options.structure != "linear":
        stage = "additive"
        if columns.curved:
            information = data.counts.sum(1) @ doubt(best.proba) / (len(totals) - 1)
            for _ in range(recipe.rounds):
                columns = with_cosines(columns, information, recipe)
                columns = fit_variances(trials, columns, recipe, run.least_ridge)
            best = run.fit(stage, Start.of(effects := columns.effects(data)))
        stages[stage] = best.criteria.alo
    if options.structure == "full" and data.scaler.plain:
        stage, candidates = "full", _with_interactions(run, effects, leads, best, affordable)
    else:
        candidates = [_best_ridge(run, stage, best)]
    for best in candidates:
        if (found := trials.finish(best, {}, run.record)).status == Status.CONVERGED:
            break
    stages[stage] = (best if data.blocks else found).criteria.alo
    settings: dict[str, Any] = {
        "m": _centres(best.term),
        "criterion": options.criterion,
        "stages": {name: float(alo / 2 / totals.sum()) for name, alo in stages.items()},
        "at_floor": bool(best.ridge <= run.least_ridge),
    }
    if own := _interactions(best.term):
        rows = own.mask if options.min_cluster_size == 1 else ()
        settings |= {"roughness": float(own.roughness), "centres_on_rows": int(np.sum(rows))}
    run.note(stage, best._replace(criteria=found.criteria))
    return found._replace(settings=settings, tuned=run.settings)


def _best_ridge(run: Search, stage: str, origin: Trial) -> Trial:
    """The best fit of the same terms at another λ."""
    best, least = origin, run.guarded(origin)

    def value_at(steps: float) -> float:
        nonlocal best, least
        ridge = origin.ridge * np.exp(-2 * run.recipe.stride * steps)
        if max(ridge, run.least_ridge) == best.ridge:
            return np.inf
        trial = run.fit(stage, Start(origin.term, ridge, best.weights), best)
        if (value := run.guarded(trial)) < least:
            best, least = trial, value
        return value

    walk(value_at, least)
    return best


def _with_interactions(
    run: Search,
    effects: AdditiveFit,
    leads: np.ndarray,
    additive: Trial,
    affordable: Callable[[int], bool],
) -> list[Trial]:
    """The fit to finish; then, if that has more centres and so is untried, the one to fall back on."""
    data, options, recipe = run.trials.data, run.options, run.recipe
    curves, sizes = shapes(data, effects, data.scaler.knots.shape[1])
    pairs = pair_effects(data, additive.proba, recipe.pair_frequencies)
    # Effects too small for the rows to show count as equal, or the metric would follow the noise.
    unseen = recipe.unseen / np.sqrt((data.counts.sum(1) * doubt(additive.proba)).sum())
    first = np.hypot(sizes, pairs).clip(unseen) ** recipe.head_start * leads
    first = first**options.learn_scales
    metric = learn_metric(
        data, additive.white.problem.design, additive.proba, curves, first, options, recipe
    )
    dense = dense_part(additive.white.problem.design).shape[1]
    m, *larger = plan.centre_counts(data.size, options.n_basis)
    best = _best_ridge(run, "full", run.fit("full", _grown(run, metric, additive, dense, m)))
    promise = _room(run, best, dense) * (1 - best.criteria.alo / additive.criteria.alo)
    larger = [
        m for m in larger if promise > recipe.promise * (m / 1024) ** 4 and affordable(dense + m)
    ]
    if not larger:
        return [best]
    # The first centres have shown where the rest are needed. The final fit is their only one.
    term, ridge, weights = _grown(run, metric, best, dense, larger[-1])
    white = run.trials.whiten(term)
    return [
        best._replace(term=term, white=white, ridge=ridge, weights=weights, curvature=None),
        best,
    ]


def _grown(run: Search, metric: Metric, last: Trial, dense: int, m: int) -> Start:
    """The terms with interactions on m new centres, starting from the last fit's function."""
    data, old, weights = run.trials.data, _interactions(last.term), last.raw_weights()
    own = with_centres(data, metric.term, m, doubt(last.proba), run.options, run.recipe)
    others = [term for term in last.term.terms if term is not old]
    levels = [term for term in others if isinstance(term, CategoryTerm)]
    others = others[: len(others) - len(levels)]
    ratio = (metric.amplitude / metric.additive) ** 2
    term = Sum(
        (*others, own, *levels), np.array([ratio] * len(others) + [1] + [ratio] * len(levels))
    )
    before, kernel, after = np.split(weights, [dense, dense + (len(old.mask) if old else 0)], 1)
    # The whitened weights of a function are T times its values at the centres.
    values = kernel @ old.at(own.own).T * own.mask if old else np.zeros((len(weights), m))
    transform = run.trials.part(own).transform[1:, 1:]  # type: ignore[index]
    start = np.column_stack([before, product(values, transform.T), after])
    return Start(
        term,
        last.ridge * (m / len(old.mask)) ** run.recipe.calm if old else metric.amplitude**-2,
        start,
    )


def _room(run: Search, trial: Trial, dense: int) -> float:
    """A bound on the degrees of freedom that more centres could add."""
    white = np.asarray(dense_part(trial.white.problem.design)[:, dense:])
    unexplained = (1 - np.einsum("nm,nm->n", white, white)).clip(0)
    curvatures = run.trials.data.counts.sum(1) * (1 - (trial.proba**2).sum(0))
    return curvatures @ unexplained / trial.ridge
