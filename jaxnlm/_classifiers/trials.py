"""Fit and assess the candidates of a search on the sample, and finish the winner on every row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from .._model.blocks import ClassBlocks
from .._model.criteria import Assessment, Criteria
from .._model.curvature import Exact
from .._model.design import Coded, Design, dense_part, in_full
from .._model.fitting import FINE, ROUGH, solve
from .._model.posterior import Posterior, posterior_of
from .._model.problem import White
from .._model.rows import Curvature, HostRows, StreamedRows
from .._runtime import plan, process
from .._runtime.compiling import Program
from .._terms.term import Term
from .._terms.white import Part, joined, parts_of, white_part
from .training import Found, Training


class Trial(NamedTuple):
    """A fitted candidate. `ridge` is nλ, and the weights are on the whitened design."""

    term: Any
    white: White
    ridge: float
    weights: Float[np.ndarray, "K w"]
    status: int
    criteria: Criteria
    curvature: Any
    proba: Float[np.ndarray, "L n"]

    def raw_weights(self) -> Float[np.ndarray, "K m"]:
        return self.white.raw(self.weights)

    def posterior(self) -> Posterior:
        """The posterior of `raw_weights`."""
        return posterior_of(self.curvature, self.white.transform)


compiled_design = Program(lambda term, x: term.compact(x))
_compiled_in_full = Program(lambda term, x: term.design(x))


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
        kept = self._parts = {own: self._parts[own] for own in terms if own in self._parts}
        for own in terms:
            kept[own] = kept.get(own) or white_part(own, self.data.x, self.counts.dtype)
        return self.of_parts([kept[own] for own in terms], lams)

    def of_parts(self, parts: list[Part], lams: Float[np.ndarray, " t"]) -> White:
        problem, transform = joined(parts, lams, self.counts)
        most = np.asarray(self.data.one_observation, self.counts.dtype)
        problem = problem._replace(one_observation=most)
        return White(jax.device_put(problem) if plan.on_accelerator() else problem, transform)

    def rows(self, white: White) -> HostRows:
        return HostRows(white.problem, self.totals.sum(), rough=True)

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
        return _trial(term, white, ridge, self.rows(white), start, (route, route), tol, lent)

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
        )

    def _refitted(self, trial: Trial, route: plan.Route) -> Trial:
        data, (problem, transform), start = self.data, trial.white, trial.weights
        lent = trial.curvature if isinstance(trial.curvature, ClassBlocks) else None
        if route == "exact":
            needed = plan.exact_bytes(data.size, start.shape[1], len(data.totals))
            process.require_memory(needed, "lower n_basis, or do without exact criteria")
            lent = None if isinstance(problem.design, Coded) else lent
            problem = problem._replace(design=in_full(problem.design))
        rows = HostRows(problem, data.totals.sum(), rough=False)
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
        return _trial(*trial[:3], rows, start, (steps, route), FINE, lent)

    def _passes(self, trial: Trial, sample: Design) -> Any:
        data, passes, rows = self.data, 0, plan.streamed_rows(dense_part(sample).shape[1])
        term = trial.term if data.group.sharded else jax.device_put(trial.term)
        design_of = compiled_design if isinstance(sample, Coded) else _compiled_in_full

        def blocks() -> Iterator[tuple[Design, Any]]:
            nonlocal passes
            passes += 1
            data.notify(f"fitting every row: pass {passes}")
            for block in data.blocks(rows) if data.blocks else ():
                x, counts = data.group.blocks(*block)
                yield design_of(term, x), counts

        return blocks


def _trial(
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
    found = Assessment(rows, fit, routes[1])
    known = found.criteria, found.curvature, rows.read(found.point.proba)
    return Trial(term, white, ridge, fit.weights, int(fit.status), *known)
