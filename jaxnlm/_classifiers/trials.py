"""Fit and assess the candidates of a search on the sample, and finish the winner on every row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from .._model.blocks import ClassBlocks
from .._model.criteria import Assessment, Criteria
from .._model.fitting import FINE, ROUGH, Fit, solve
from .._model.penalty import ridge_penalty
from .._model.posterior import Posterior, posterior_of
from .._model.problem import Problem, White, checked, whitened
from .._model.rows import Curvature, HostRows, StreamedRows
from .._runtime import plan, process
from .._runtime.compiling import Program, program
from .._select.objective import Objective
from .._terms.term import Term
from .training import Found, Training


class Trial(NamedTuple):
    """A fitted candidate. `ridge` is nλ, and the weights are on the whitened design."""

    term: Any
    white: White
    ridge: float
    weights: Float[np.ndarray, "K w"]
    status: int
    criteria: Criteria
    curvature: Curvature

    def raw_weights(self) -> Float[np.ndarray, "K m"]:
        return self.white.raw(self.weights)

    def posterior(self) -> Posterior:
        """The posterior of `raw_weights`."""
        return posterior_of(self.curvature, self.white.transform)


compiled_design = Program(lambda term, x: term.design(x))


@program()
def _whitened(term: Term, x: Float[Array, "n p"], counts: Float[Array, "n L"]) -> White:
    return whitened(checked(Problem(term.design(x), counts, term.penalty())), counts.dtype)


@program()
def _exact(
    problem: Problem, ridge: Float[Array, ""], start: Float[Array, "K m"]
) -> tuple[Any, ...]:
    objective = Objective(problem, "gbic", tol=FINE, max_steps=100, grouped=False)
    _, fit, white = objective(ridge / objective.rows.total, start)
    return fit, white.criteria, white.curvature


def reweighted(
    weights: Float[np.ndarray, "K m"], factors: Float[np.ndarray, " L"]
) -> Float[np.ndarray, "K m"]:
    """The weights for data with `factors` times the rows of each class: only the intercepts move."""
    return np.column_stack([weights[:, 0] + np.log(factors[:-1] / factors[-1]), weights[:, 1:]])


class Trials:
    """The sample on the device, and fits to it.

    Args:
        m: The most columns that a design will have.
        exact: Whether the finished model must have exact criteria, whatever they cost.
        symmetric: Whether the penalty is, as the matrix-free route needs.
        mixed: Whether the matrix-free route may hold its design in float32.
    """

    def __init__(
        self,
        data: Training,
        m: int,
        *,
        exact: bool = False,
        symmetric: bool = True,
        mixed: bool = False,
    ) -> None:
        self.data, self.totals = data, data.group.sum(data.counts.sum(0))
        self.route = plan.route(data.size, m, len(data.totals)) if symmetric else "exact"
        self.exact = exact or not symmetric
        single = mixed and not self.exact and self.route != "exact"
        single = single and plan.single_precision(data.size, self.totals.sum())
        self.x, self.counts = data.group.rows(data.x, data.counts.astype("f4" if single else "f8"))

    def whiten(self, term: Term) -> White:
        problem, transform = _whitened(term, self.x, self.counts)
        transform = np.eye(problem.design.shape[1]) if transform is None else np.asarray(transform)
        return self._white(problem, transform)

    def under_ridge(
        self, design: Float[np.ndarray, "n w"], transform: Float[np.ndarray, "w m"]
    ) -> White:
        """As `whiten`, for a design that is white already."""
        penalty = jax.device_get(ridge_penalty(len(transform) - 1))
        return self._white(
            Problem(self.data.group.rows(design)[0], self.counts, penalty), transform
        )

    def _white(self, problem: Problem, transform: np.ndarray) -> White:
        most = np.asarray(self.data.one_observation, self.counts.dtype)
        return White(problem._replace(counts=self.counts, one_observation=most), transform)

    def fit(
        self,
        term: Term,
        white: White,
        ridge: float,
        start: Float[np.ndarray, "K w"],
        last: Trial | None = None,
    ) -> Trial:
        """Fit to the sample. `last`, a similar trial, lends its curvature as a preconditioner."""
        if self.route == "exact":
            *read, curvature = _exact(white.problem, ridge, start)
            fit, criteria = jax.device_get(read)
        else:
            rows = HostRows(white.problem, self.totals.sum(), self.data.group.sharded, rough=True)
            lent = last.curvature if last else None
            fit = solve(rows, ridge / rows.total, start, self.route, ROUGH, 100, lent)
            found = Assessment(rows, fit, self.route)
            criteria, curvature = found.criteria, found.curvature
        return Trial(term, white, ridge, fit.weights, int(fit.status), criteria, curvature)

    def finish(self, trial: Trial, settings: dict[str, Any], record: list[dict[str, Any]]) -> Found:
        """A candidate fitted closely and to every row, with the criteria and posterior of that fit."""
        data, route = self.data, self.route
        if data.blocks or route != "exact":
            route = "exact" if self.exact else route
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
        data, problem = self.data, trial.white.problem
        if route == "exact":
            needed = plan.exact_bytes(len(problem.design), trial.weights.shape[1], len(data.totals))
            process.require_memory(needed, "lower n_basis, or do without exact criteria")
        rows = HostRows(problem, data.totals.sum(), data.group.sharded, rough=False)
        start = trial.weights
        lent = trial.curvature if isinstance(trial.curvature, ClassBlocks) else None
        if data.blocks:
            # The sample holds the classes more evenly than the data.
            factors = data.totals / self.totals
            (counts,) = data.group.rows((data.counts * factors).astype(self.counts.dtype))
            rows.problem = problem._replace(counts=counts)
            rows = StreamedRows(
                rows, self._passes(trial.term), trial.white.transform, data.group.sum
            )
            start, lent = reweighted(start, factors), None
        steps: plan.Route = "matrix-free" if problem.penalty.symmetric else "exact"
        fit: Fit = solve(rows, trial.ridge / rows.total, start, steps, FINE, 100, lent)
        found = Assessment(rows, fit, route)
        return trial._replace(
            weights=fit.weights,
            status=int(fit.status),
            criteria=found.criteria,
            curvature=found.curvature,
        )

    def _passes(self, term: Term) -> Any:
        data, passes = self.data, 0
        rows = plan.streamed_rows(jax.eval_shape(term.design, self.x).shape[1])
        term = term if data.group.sharded else jax.device_put(term)

        def blocks() -> Iterator[tuple[Array, Array]]:
            nonlocal passes
            passes += 1
            data.notify(f"fitting every row: pass {passes}")
            for block in data.blocks(rows) if data.blocks else ():
                x, counts = data.group.blocks(*block)
                yield compiled_design(term, x), counts

        return blocks
