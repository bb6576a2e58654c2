"""Fit and assess the candidates of a search on the sample, and finish the winner on every row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from .._model.blocks import ClassBlocks
from .._model.criteria import Assessment, Criteria
from .._model.curvature import Exact
from .._model.design import Coded, Design, dense_part, in_full
from .._model.fitting import FINE, ROUGH, solve
from .._model.groups import group_shifts
from .._model.leverage import left_out_shifts
from .._model.likelihood import log_odds, misfit, normalise
from .._model.posterior import Posterior, odds_against_rest, posterior_of
from .._model.problem import White
from .._model.rows import Curvature, HostRows, StreamedRows
from .._runtime import memory, plan
from .._runtime.compiling import Program, program
from .._terms.term import Term
from .._terms.white import Part, parts_of, rounded, white_part, whole_problem, working_dtype
from .training import Found, LeftOut, Training


class Trial(NamedTuple):
    """A fitted candidate. `ridge` is nλ, and the weights are on the whitened design.

    `shifts` are the falls in the log odds when each row's group is left out, if there are groups.
    """

    term: Any
    white: White
    ridge: float
    weights: Float[np.ndarray, "K w"]
    status: int
    criteria: Criteria
    curvature: Any
    proba: Float[np.ndarray, "L n"]
    shifts: Float[np.ndarray, "L n"] | None

    def raw_weights(self) -> Float[np.ndarray, "K m"]:
        return self.white.raw(self.weights)

    def posterior(self) -> Posterior:
        """The posterior of `raw_weights`."""
        return posterior_of(self.curvature, self.white.transform)


compiled_design = Program(lambda term, x: term.compact(x))


@program("coded")
def _streamed_design(term: Term, x: Float[Array, "n p"], coded: bool) -> Design:
    # Sums over so many rows need float64, whatever the columns were computed in.
    return rounded(term.compact(x) if coded else term.design(x), float)


def reweighted(
    weights: Float[np.ndarray, "K m"], factors: Float[np.ndarray, " L"]
) -> Float[np.ndarray, "K m"]:
    """The weights for data with `factors` times the rows of each class: only the intercepts move."""
    return np.column_stack([weights[:, 0] + np.log(factors[:-1] / factors[-1]), weights[:, 1:]])


class Trials:
    """Fits to the sample.

    Args:
        exact: Whether the finished model must have exact criteria, whatever they cost.
        mixed: Whether a large design may be held in float32.
        rough: Whether the candidates only need comparing, so that the matrix-free route serves.
    """

    def __init__(
        self, data: Training, *, exact: bool = False, mixed: bool = False, rough: bool = False
    ) -> None:
        self.data, self.exact, self.rough, self.totals = data, exact, rough, data.counts.sum(0)
        single = mixed and not exact and plan.single_precision(data.size, self.totals.sum())
        # Sums over the classes are quicker with each class's counts together.
        self.counts = np.asfortranarray(data.counts, np.float32 if single else float)
        self._parts: dict[Term, Part] = {}

    def whiten(self, term: Term) -> White:
        """The problem of a term. Whatever it shares with the last one is not computed again."""
        terms, lams = parts_of(term)
        self._parts = {own: self._parts[own] for own in terms if own in self._parts}
        return self.of_parts([*map(self.part, terms)], lams)

    def part(self, term: Term) -> Part:
        """One term, whitened."""
        if term not in self._parts:
            self._parts[term] = white_part(term, self.data.x, self.counts.dtype)
        return self._parts[term]

    def of_parts(self, parts: list[Part], lams: Float[np.ndarray, " t"]) -> White:
        problem, transform = whole_problem(parts, lams, self.counts)
        most = np.asarray(self.data.one_observation, self.counts.dtype)
        problem = problem._replace(one_observation=most)
        return White(jax.device_put(problem) if plan.on_accelerator() else problem, transform)

    def rows(self, white: White) -> HostRows:
        return HostRows(white.problem, self.totals.sum(), True, self.data.groups is not None)

    def route(self, white: White) -> plan.Route:
        """The faster route, where there is a choice."""
        design, counts, penalty, *_ = white.problem
        if isinstance(design, Coded) or counts.dtype != float:
            return "matrix-free"
        return (
            plan.route(len(design), design.shape[1], counts.shape[1])
            if penalty.symmetric
            else "exact"
        )

    def fit(
        self,
        term: Term,
        white: White,
        ridge: float,
        start: Float[np.ndarray, "K w"],
        lent: Curvature | None = None,
    ) -> Trial:
        """Fit to the sample. `lent` is a similar problem's curvature, to precondition with."""
        route = "matrix-free" if self.rough else self.route(white)
        tol = FINE if route == "exact" else ROUGH
        return self._trial(term, white, ridge, self.rows(white), start, (route, route), tol, lent)

    def finish(self, trial: Trial, settings: dict[str, Any], record: list[dict[str, Any]]) -> Found:
        """A candidate fitted closely and to every row, with the criteria and posterior of that fit."""
        data, route = self.data, "exact" if self.exact else self.route(trial.white)
        if data.blocks or not isinstance(trial.curvature, Exact):
            trial = self._refitted(trial, route)
        return Found(
            term=trial.term,
            weights=trial.raw_weights(),
            posterior=trial.posterior(),
            criteria=trial.criteria,
            lam=trial.ridge / data.totals.sum(),
            status=trial.status,
            route="streamed" if data.blocks and not self.exact else route,
            settings=settings,
            record=record,
            rows=self._left_out(trial),
        )

    def _left_out(self, trial: Trial) -> LeftOut:
        """Of many rows, only the first and the worst fitted get a variance. The rest take the median."""
        design, curvature = jax.device_get((trial.white.problem.design, trial.curvature))
        own, totals = self.data.counts.T > 0, self.data.counts.sum(1)
        eta = log_odds(design, trial.weights.astype(design.dtype)).astype(float)
        proba, (first, most) = normalise(eta)[0], plan.examined_rows(len(own))
        stands_for, hard = np.zeros(len(totals)), np.argsort(proba.T[own.T], kind="stable")[:most]
        others = np.setdiff1d(np.arange(min(len(totals), first)), hard)
        stands_for[hard], stands_for[others] = 1, (len(totals) - len(hard)) / max(len(others), 1)
        rows = np.flatnonzero(stands_for)
        if isinstance(curvature, ClassBlocks):
            known = curvature.of_rows(rows).spread(design[rows])
        else:
            known = curvature.spread(in_full(design[rows]))
        spread = np.repeat(np.median(known, -1, keepdims=True).astype(float), len(totals), -1)
        spread[..., rows] = known
        amounts = np.minimum(totals, self.data.one_observation)
        shifts = (
            left_out_shifts(spread, proba, amounts, 1.0 * own)
            if trial.shifts is None
            else trial.shifts
        )
        return LeftOut(eta, eta - shifts, odds_against_rest(eta, spread, own)[1], stands_for)

    def _refitted(self, trial: Trial, route: plan.Route) -> Trial:
        data, (problem, transform), start = self.data, trial.white, trial.weights
        lent = trial.curvature if isinstance(trial.curvature, ClassBlocks) else None
        if route == "exact":
            needed = plan.exact_bytes(data.size, start.shape[1], len(data.totals))
            memory.require_memory(needed, "lower n_basis, or do without exact criteria")
            lent = None if isinstance(problem.design, Coded) else lent
            problem = problem._replace(design=in_full(problem.design))
        rows = HostRows(problem, data.totals.sum(), False, data.groups is not None)
        if data.blocks:
            # The sample holds the classes more evenly than the data.
            factors = data.totals / self.totals
            counts = problem.counts * factors[None].astype(problem.counts.dtype)
            rows.problem, passes = (
                problem._replace(counts=counts),
                self._passes(trial, problem.design),
            )
            rows = StreamedRows(rows, passes, transform, data.group.sum)
            start, lent = reweighted(start, factors), None
        steps: plan.Route = "matrix-free" if problem.penalty.symmetric else "exact"
        return self._trial(*trial[:3], rows, start, (steps, route), FINE, lent)

    def _passes(self, trial: Trial, sample: Design) -> Any:
        data, passes = self.data, 0
        rows = plan.streamed_rows(data.held, dense_part(sample).shape[1], data.x.shape[1])
        dtype = working_dtype(
            sample.dtype, trial.white.transform.blocks, trial.ridge / data.totals.sum()
        )
        term = rounded(trial.term, dtype)
        term = term if data.group.sharded else jax.device_put(term)

        def blocks() -> Iterator[tuple[Design, Any]]:
            nonlocal passes
            passes += 1
            data.notify(f"fitting every row: pass {passes}")
            for block in data.blocks(rows) if data.blocks else ():
                x, counts = data.group.blocks(block[0].astype(dtype), block[1])
                yield _streamed_design(term, x, isinstance(sample, Coded), effort="full"), counts

        return blocks

    def _trial(
        self,
        term: Term,
        white: White,
        ridge: float,
        rows: HostRows,
        start: Float[np.ndarray, "K w"],
        routes: tuple[plan.Route, plan.Route],
        tol: float,
        lent: Curvature | None,
    ) -> Trial:
        """Fitted by the first route, and assessed by the second."""
        fit = solve(rows, ridge / rows.total, start, routes[0], tol, 100, lent)
        found, shifts = Assessment(rows, fit, routes[1]), None
        criteria, proba = found.criteria, rows.read(found.point.proba)
        if self.data.groups is not None and np.isfinite(criteria.alo):
            curvature, (design, counts, *_) = jax.device_get((found.curvature, rows.problem))
            shifts = group_shifts(curvature, design, counts, proba, self.data.groups)
            eta = np.log(proba.clip(1e-30))
            optimism = 2 * (misfit(eta - shifts, counts.T) - misfit(eta, counts.T))
            criteria = criteria._replace(alo=criteria.deviance + optimism)
        return Trial(
            term,
            white,
            ridge,
            fit.weights,
            int(fit.status),
            criteria,
            found.curvature,
            proba,
            shifts,
        )
