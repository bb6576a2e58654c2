"""Every criterion over a grid of ν and λ, and of m, in one compiled call."""

import inspect
from collections.abc import Callable
from functools import cache, partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .._model.criteria import Criterion
from .._model.fitting import Fit
from .._model.likelihood import probabilities
from .._model.newton import Status
from .._model.penalty import Penalty, ridge_penalty
from .._model.problem import Problem, checked
from .._runtime import plan, threads
from .._runtime.arrays import cast, choose, floating
from .._runtime.tracing import traced
from .._terms.gaussian import GaussianBasis, kernel_penalty
from .._terms.spline import SplineBasis
from .._terms.term import Computed, Penalized, Term
from .objective import Judge, Objective, as_argument, failed_fit

PenaltyOf = Callable[[Any, Array], Penalty]

# A quadratic in log λ is no guide across a longer jump.
_LONGEST_REACH = 2


class Best(NamedTuple):
    """The winning cell of a sweep. If every cell failed, `fit.converged` is False.

    Attributes:
        basis: The basis, one of those stacked.
        nu: ν.
        fit: The fit; `fit.lam` is λ.
        value: The criterion.
        penalty: The penalty at this ν.
    """

    basis: Any
    nu: Float[Array, ""]
    fit: Fit
    value: Float[Array, ""]
    penalty: Penalty

    @property
    def term(self) -> Term:
        """The basis at this ν and under this penalty, as one `Term`."""
        return _term_at(self.basis, self.nu, self.penalty)

    def predict_proba(
        self, x: Float[ArrayLike, "n p"], offsets: Float[ArrayLike, "n L"] | None = None
    ) -> Float[Array, "n L"]:
        """Class probabilities at new inputs."""
        return probabilities(self.term.design(floating(x)), self.fit.weights, offsets)


class Sweep(NamedTuple):
    """The result of `sweep`.

    Each table has shape (len(nus), len(lams)), after an axis for the bases if they were
    stacked. The criteria of a cell that did not converge are NaN. `value` is the criterion that
    chose `best`, and `measured` has those axes before each array that `measure` returned.
    """

    gic: Float[Array, "*bases nus lams"]
    gbic: Float[Array, "*bases nus lams"]
    alo: Float[Array, "*bases nus lams"]
    edf: Float[Array, "*bases nus lams"]
    deviance: Float[Array, "*bases nus lams"]
    status: Int[Array, "*bases nus lams"]
    steps: Int[Array, "*bases nus lams"]
    best: Best
    value: Float[Array, "*bases nus lams"]
    measured: Any

    @property
    def converged(self) -> Bool[Array, "*bases nus lams"]:
        """Which cells converged."""
        return self.status == Status.CONVERGED.value


def sweep(
    basis: Any,
    x: Any,
    counts: Any,
    nus: Any,
    lams: Any,
    penalty: Penalty | PenaltyOf | None = None,
    criterion: Criterion | Judge = "gbic",
    *,
    offsets: Any = None,
    measure: Callable[..., Any] | None = None,
    args: tuple[Any, ...] = (),
) -> Sweep:
    """Fit at every ν and λ, and keep the model with the smallest `criterion`.

    Each ν is fitted down its path of λ. A CPU shares the ν among its cores, unless the call is under
    a transformation; an accelerator takes them in batches. Memory does not grow with the grid.

    Args:
        basis: A `Term`, or any object with a method `design(x, nu)`. Several bases from
            `stack_bases` sweep m as well.
        x: The inputs, of shape (n, p).
        counts: As for `Problem`.
        nus: Values of ν; [1] for a term without a width.
        lams: Values of λ, in any order.
        penalty: A `Penalty`, or a function of the basis and ν such as `kernel_penalty`. By default
            the term's own, which for a Gaussian basis is the symmetric ridge.
        criterion: What chooses `best`: "gbic", "alo", "gic", or `criterion(problem, fit)`.
        offsets: As for `Problem`.
        measure: `measure(problem, fit, term, *args)` is computed at each cell, where `term` is the
            basis at that cell's ν.
        args: Data for `measure`, such as test rows.
    """
    if not hasattr(basis, "design"):
        raise TypeError(
            f"the basis needs a method design(x, nu), which a {type(basis).__name__} lacks"
        )
    grids = [g if hasattr(g, "shape") else jnp.asarray(g) for g in (nus, lams)]
    if any(len(g.shape) != 1 or not g.shape[0] for g in grids):
        raise ValueError("nus and lams must each be a non-empty vector")
    own = basis if isinstance(basis, Term) else None
    penalty = Partial(penalty) if callable(penalty) else penalty
    at = Partial(problem_at, x, counts, offsets, penalty)

    @cache
    def examples() -> tuple[Any, Array]:
        return jax.eval_shape(lambda: _first(own, floating(x).dtype))

    # Only a user's own code can have changed since the last call.
    ours = type(basis) in (GaussianBasis, SplineBasis)
    if not ours or getattr(penalty, "func", kernel_penalty) is not kernel_penalty:
        given = at
        at = traced(lambda one, nu: given(one or basis, nu), *examples())
    shapes = cache(lambda: jax.eval_shape(at, *examples()))

    def measured(problem: Problem, fit: Fit, one: Any, nu: Array) -> Any:
        return measure and measure(problem, fit, _term_at(one or basis, nu, problem.penalty), *args)

    at_cell = measure and traced(measured, shapes(), failed_fit(shapes()), *examples())
    table = _shared_out(grids[0], (own, x, grids[1], at, as_argument(criterion, shapes), at_cell))
    return table if own else table._replace(best=table.best._replace(basis=basis))


def _design_of(basis: Any, nu: Array, x: Array) -> Array:
    takes_nu = len(inspect.signature(basis.design).parameters) > 1
    return floating(basis.design(x, nu) if takes_nu else basis.design(x))


def _term_at(basis: Any, nu: Array, penalty: Penalty) -> Term:
    if isinstance(basis, Term):
        return Penalized(basis, penalty, nu)
    return Penalized(Computed(partial(_design_of, basis), nu, ()), penalty)


def problem_at(x: Any, counts: Any, offsets: Any, penalty: Any, basis: Any, nu: Array) -> Problem:
    """The checked problem of one basis at one ν."""
    nu = jnp.where(nu > 0, nu, jnp.nan)
    design, mask = _design_of(basis, nu, floating(x)), getattr(basis, "mask", None)
    if callable(penalty):
        penalty = penalty(basis, nu)
    elif penalty is None:
        is_term = isinstance(basis, Term)
        penalty = basis.widened(nu).penalty() if is_term else ridge_penalty(design.shape[1] - 1)
    elif mask is not None and isinstance(penalty, Penalty) and len(penalty.matrix) == len(mask) + 1:
        penalty = penalty.restricted(jnp.append(True, mask))
    return checked(Problem(design, counts, penalty, offsets))


def _first(bases: Term | None, dtype: Any) -> tuple[Any, Array]:
    """One basis and one ν."""
    one = jax.tree.map(lambda a: a[0], bases) if bases and bases.stacked else bases
    return cast(one, dtype), jnp.ones((), dtype)


def _shared_out(nus: Any, rest: tuple[Any, ...]) -> Sweep:
    """`_sweep`, with a thread for each share of the ν. Its kernels are too small for XLA to split."""
    in_trace = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((nus, rest)))
    if in_trace or (count := plan.sweep_threads(len(nus))) == 1:
        return _sweep(nus, *rest)
    shares = np.resize(np.asarray(nus), (-(-len(nus) // count), count)).T
    # Another thread has other settings of JAX, so all that depends on them is done in this one.
    shares, rest = jax.device_put(([*shares], rest))
    compiled = _sweep.lower(shares[0], *rest).compile()
    with threads.shared_work():
        parts = threads.at_once(lambda own: jax.block_until_ready(compiled(own, *rest)), shares)
    return _merged(parts, len(nus))


@partial(jax.jit, static_argnames="count")
def _merged(parts: list[Sweep], count: int) -> Sweep:
    axis = parts[0].value.ndim - 2

    def interleaved(*tables: Array) -> Array:
        every = jax.lax.collapse(jnp.stack(tables, axis + 1), axis, axis + 2)
        return jax.lax.slice_in_dim(every, 0, count, axis=axis)

    tables = jax.tree.map(interleaved, *(own._replace(best=None) for own in parts))  # type: ignore[arg-type]
    return tables._replace(best=reduce(_better, (own.best for own in parts)))


def _better(best: Best, other: Best) -> Best:
    return choose(other.value < best.value, other, best)


@jax.jit
def _sweep(
    nus: Array, bases: Any, x: Array, lams: Array, make: Any, criterion: Any, measure: Any
) -> Sweep:
    dtype, stacked = floating(x).dtype, bool(bases and bases.stacked)
    first, order = _first(bases, dtype), jnp.argsort(-lams)

    def at_nu(basis: Any, nu: Array) -> tuple[Best, Any]:
        objective = Objective(make(basis, nu), criterion)
        (value, fit), table = _path(
            objective,
            lams[order].astype(objective.problem.design.dtype),
            lambda fit: measure and measure(objective.problem, fit, basis, nu),
        )
        return Best(basis, nu, fit, value, objective.problem.penalty), table

    def over_basis(best: Best, basis: Any) -> tuple[Best, Any]:
        def over_batch(best: Best, batch: Array) -> tuple[Best, Any]:
            if size == 1:
                found, table = at_nu(basis, batch[0])
            else:
                found, table = jax.vmap(partial(at_nu, basis))(batch)
                found = jax.tree.map(itemgetter(found.value.argmin()), found)
            return _better(best, found), table

        (n, m), classes = blank.design.shape, blank.counts.shape[1]
        size = plan.swept_at_once(n, m, classes, len(nus))
        best, tables = jax.lax.scan(
            over_batch, best, jnp.resize(nus.astype(dtype), (-(-len(nus) // size), size))
        )
        return best, jax.tree.map(
            lambda a: jax.lax.collapse(a, 0, 1 + (size > 1))[: len(nus)], tables
        )

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(make, *first))
    value = jnp.asarray(jnp.inf, blank.design.dtype)
    nothing = Best(first[0], nus[0].astype(dtype), failed_fit(blank), value, blank.penalty)
    run = partial(jax.lax.scan, over_basis) if stacked else over_basis
    best, tables = run(nothing, cast(bases, dtype))
    criteria, status, steps, values, measured = jax.tree.map(
        lambda table: table.take(jnp.argsort(order), 1 + stacked), tables
    )
    failed = best.fit._replace(status=status.ravel()[0])
    best = best._replace(fit=choose(best.value < jnp.inf, best.fit, failed))
    return Sweep(*criteria, status, steps, best, values, measured)  # type: ignore[call-arg]


class _Trend(NamedTuple):
    """The weights at the last λ, and their derivatives in log λ, which predict the next."""

    weights: Float[Array, "K m"]
    slope: Float[Array, "K m"]
    bend: Float[Array, "K m"]
    lam: Float[Array, ""]


def _path(
    objective: Objective, lams: Float[Array, " lams"], measure: Callable[[Fit], Any]
) -> tuple[tuple[Array, Fit], Any]:
    """Fit down a falling sequence of λ. Returns the best value and fit, and the tables."""

    def step(state: tuple[_Trend, Any], lam: Array) -> tuple[Any, Any]:
        trend, best = state
        jump = jnp.log(lam / trend.lam)
        jump = jnp.where(jnp.isfinite(jump), jump, 0)
        reach = jnp.maximum(jump, -_LONGEST_REACH)
        start = trend.weights + reach * trend.slope + reach**2 / 2 * trend.bend
        value, fit, white = objective(lam, start)
        criteria = jax.tree.map(lambda v: jnp.where(fit.converged, v, jnp.nan), white.criteria)
        slope = -white.strength * white.inverse_pull
        bend = (slope - trend.slope) / jnp.where(jump < -1e-3, jump, -jnp.inf)
        trend = choose(fit.converged, _Trend(white.fit.weights, slope, bend, lam), cold)
        best = choose(value < best[0], (value, fit), best)
        return (trend, best), (criteria, fit.status, fit.steps, value, measure(fit))

    nothing = jnp.asarray(jnp.inf, lams.dtype), failed_fit(objective.problem)
    zeros = jnp.zeros_like(nothing[1].weights)
    cold = _Trend(zeros, zeros, zeros, nothing[1].lam)
    (_, best), tables = jax.lax.scan(step, (cold, nothing), lams)
    return best, tables
