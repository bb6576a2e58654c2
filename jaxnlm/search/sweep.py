"""Every criterion over a grid of ν and λ, and of m, in one compiled call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from ..bases.gaussian import GaussianBasis
from ..bases.spline import SplineBasis
from ..model.criteria import Criteria, Criterion, assess, check_criterion
from ..model.fitting import Fit, is_valid, solve_white
from ..model.likelihood import probabilities
from ..model.linalg import floating
from ..model.penalty import Penalty, ridge_penalty
from ..model.problem import Problem, checked, from_white, whitened
from ..model.scoring import Status
from ..model.trees import choose

PenaltyOf = Callable[[GaussianBasis, Array], Penalty]

# A quadratic in log λ is no guide across a longer jump.
_LONGEST_REACH = 2


class Best(NamedTuple):
    """The winning cell of a sweep. If every cell failed, `fit.converged` is False.

    Attributes:
        basis: The basis, one of those stacked.
        nu: ν.
        fit: The fit; `fit.lam` is λ.
        value: The criterion.
    """

    basis: GaussianBasis | SplineBasis
    nu: Float[Array, ""]
    fit: Fit
    value: Float[Array, ""]

    def predict_proba(self, x: Float[Array, "n p"]) -> Float[Array, "n L"]:
        """Class probabilities at new inputs."""
        return probabilities(self.basis.design(x, self.nu), self.fit.weights)


class Sweep(NamedTuple):
    """The result of `sweep`.

    Each table has shape (len(nus), len(lams)), after an axis for the bases if they were
    stacked. The criteria of a cell that did not converge are NaN.
    """

    gic: Float[Array, "*bases nus lams"]
    gbic: Float[Array, "*bases nus lams"]
    alo: Float[Array, "*bases nus lams"]
    edf: Float[Array, "*bases nus lams"]
    deviance: Float[Array, "*bases nus lams"]
    status: Int[Array, "*bases nus lams"]
    steps: Int[Array, "*bases nus lams"]
    best: Best

    @property
    def converged(self) -> Bool[Array, "*bases nus lams"]:
        """Which cells converged."""
        return self.status == Status.CONVERGED.value


def sweep(
    basis: GaussianBasis | SplineBasis,
    x: Float[ArrayLike, "n p"],
    counts: Float[ArrayLike, "n L"],
    nus: Float[ArrayLike, " nus"],
    lams: Float[ArrayLike, " lams"],
    penalty: Penalty | PenaltyOf | None = None,
    criterion: Criterion = "gbic",
) -> Sweep:
    """Fit at every ν and λ, and keep the model with the smallest `criterion`.

    Cells are fitted one after another, so memory does not grow with the grid beyond the tables.

    Args:
        basis: A basis, or several from `stack_bases` to sweep m as well.
        x: The inputs.
        counts: As for `Problem`.
        nus: Values of ν.
        lams: Values of λ, in any order.
        penalty: A `Penalty`, or a function of the basis and ν such as `kernel_penalty`. The
            symmetric ridge by default.
        criterion: Which criterion chooses `best`.
    """
    check_criterion(criterion)
    if isinstance(basis, SplineBasis):
        table = sweep(basis.grid, basis.to_grid(floating(x)), counts, nus, lams, penalty, criterion)
        return table._replace(best=table.best._replace(basis=basis))
    grids = [g if hasattr(g, "shape") else jnp.asarray(g) for g in (nus, lams)]
    if any(len(g.shape) != 1 or not g.shape[0] for g in grids):
        raise ValueError("nus and lams must each be a non-empty vector")
    if callable(penalty):
        return _sweep(basis, x, counts, *grids, None, penalty, criterion)
    return _sweep(basis, x, counts, *grids, penalty, None, criterion)


@partial(jax.jit, static_argnames=("penalty_of", "criterion"))
def _sweep(
    bases: GaussianBasis,
    x: Array,
    counts: Array,
    nus: Array,
    lams: Array,
    fixed: Penalty | None,
    penalty_of: PenaltyOf | None,
    criterion: Criterion,
) -> Sweep:
    x = floating(x)
    nus, lams = nus.astype(x.dtype), lams.astype(x.dtype)
    bases = GaussianBasis(
        bases.centres.astype(x.dtype), bases.squared_widths.astype(x.dtype), bases.mask
    )
    stacked = bases.centres.ndim == 3
    bases = bases if stacked else jax.tree.map(lambda a: a[None], bases)
    order = jnp.argsort(-lams)
    m = bases.centres.shape[1]

    def over_basis(best: Best, basis: GaussianBasis) -> tuple[Best, Any]:
        exponents = basis.exponents(x)
        constant = ridge_penalty(m) if fixed is None else _masked(fixed, basis)

        def over_nu(best: Best, nu: Array) -> tuple[Best, Any]:
            penalty = constant if penalty_of is None else penalty_of(basis, nu)
            design = basis.from_exponents(exponents, jnp.where(nu > 0, nu, jnp.nan))
            (value, fit), table = path(Problem(design, counts, penalty), lams[order], criterion)
            return _better(Best(basis, nu, fit, value), best), table

        return jax.lax.scan(over_nu, best, nus)

    value, fit = jnp.asarray(jnp.inf, x.dtype), Fit.failed((counts.shape[-1] - 1, m + 1), x.dtype)
    nothing = Best(jax.tree.map(lambda a: a[0], bases), nus[0], fit, value)
    best, tables = jax.lax.scan(over_basis, nothing, bases)
    unsort = jnp.argsort(order)
    values, status, steps = jax.tree.map(lambda t: (t if stacked else t[0])[..., unsort], tables)
    failed = best.fit._replace(status=status.ravel()[0])
    best = best._replace(fit=choose(jnp.isfinite(best.value), best.fit, failed))
    return Sweep(**values._asdict(), status=status, steps=steps, best=best)


class _Trend(NamedTuple):
    """The weights at the last λ, and their derivatives in log λ, which predict the next."""

    weights: Float[Array, "L-1 m"]
    slope: Float[Array, "L-1 m"]
    bend: Float[Array, "L-1 m"]
    lam: Float[Array, ""]


def path(
    problem: Problem, lams: Float[Array, " lams"], criterion: Criterion
) -> tuple[tuple[Array, Fit], tuple[Criteria, Array, Array]]:
    """Fit down a falling sequence of λ. Returns the best value and fit, and the tables."""
    problem = checked(problem)
    white = whitened(problem)
    total = white.counts.sum()

    def cell(state: tuple[_Trend, Any], given: tuple[Array, Array]) -> tuple[Any, Any]:
        (trend, best), (lam, valid) = state, given
        jump = jnp.log(lam / trend.lam)
        jump = jnp.where(jnp.isfinite(jump), jump, 0)
        reach = jnp.maximum(jump, -_LONGEST_REACH)
        start = trend.weights + reach * trend.slope + reach**2 / 2 * trend.bend
        fit = solve_white(white, lam, start, None, 200, "exact")
        values, inverted = assess(white, fit, "exact")
        singular = fit.converged & ~jnp.isfinite(values.gic)
        status = jnp.where(singular, Status.ILL_CONDITIONED.value, fit.status)
        fit = fit._replace(status=jnp.where(valid, status, Status.INVALID.value))
        values = jax.tree.map(lambda v: jnp.where(fit.converged, v, jnp.nan), values)
        slope = -inverted.solve(total * lam * white.penalty.times(fit.weights))
        bend = (slope - trend.slope) / jnp.where(jump < -1e-3, jump, -jnp.inf)
        trend = choose(fit.converged, _Trend(fit.weights, slope, bend, lam), cold)
        value = getattr(values, criterion)
        best = choose(value < best[0], (value, fit), best)
        return (trend, best), (values, fit.status, fit.steps)

    shape = (white.counts.shape[1] - 1, white.design.shape[1])
    nothing = jnp.asarray(jnp.inf, lams.dtype), Fit.failed(shape, lams.dtype)
    zeros = jnp.zeros(shape, lams.dtype)
    cold = _Trend(zeros, zeros, zeros, jnp.asarray(jnp.nan, lams.dtype))
    (_, (value, fit)), tables = jax.lax.scan(cell, (cold, nothing), (lams, is_valid(problem, lams)))
    return (value, fit._replace(weights=from_white(problem.penalty, fit.weights))), tables


def _better(candidate: Best, best: Best) -> Best:
    return choose(candidate.value < best.value, candidate, best)


def _masked(penalty: Penalty, basis: GaussianBasis) -> Penalty:
    """The part of a fixed penalty that covers the functions present."""
    if basis.mask is None or len(penalty.matrix) != len(basis.mask) + 1:
        return penalty
    return penalty.restricted(jnp.append(True, basis.mask))
