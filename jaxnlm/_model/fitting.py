"""The penalized maximum-likelihood fit, differentiable to any order."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .._runtime.arrays import AnyArray, nan_unless
from .._runtime.plan import Route
from .likelihood import log_odds
from .newton import COMPILED, Minimum, Status, minimise
from .problem import Problem, checked, flaws, whitened
from .rows import Curvature, Rows

# Newton decrements, relative to the objective, at which a candidate and a final fit stop.
ROUGH, FINE = 1e-4, 1e-6


class Fit(NamedTuple):
    """The result of `fit`.

    Attributes:
        weights: ŵ, of shape (L − 1, m), against the last class.
        lam: The λ that was used.
        status: A `Status` code.
        steps: The number of scoring steps.
    """

    weights: Float[AnyArray, "K m"]
    lam: Float[AnyArray, ""]
    status: Int[AnyArray, ""]
    steps: Int[AnyArray, ""]

    @staticmethod
    def failed(shape: tuple[int, int], dtype: Any) -> "Fit":
        """The placeholder that a search holds until some fit succeeds."""
        nan, status = jnp.asarray(jnp.nan, dtype), jnp.int32(Status.INVALID.value)
        return Fit(jnp.full(shape, nan), nan, status, jnp.int32(0))

    @property
    def converged(self) -> Bool[AnyArray, ""]:
        """Whether the weights are the optimum."""
        return self.status == Status.CONVERGED.value

    @property
    def message(self) -> str:
        """The status in words, with the remedy. Of several fits, the worst. Not under `jit`."""
        return Status(int(np.max(self.status))).message

    def unless(self, flaw: Int[AnyArray, ""]) -> "Fit":
        # With the status of a flaw in the problem, which explains any failure of the fit.
        return self._replace(status=jnp.where(flaw > 0, flaw, self.status))


@partial(jax.jit, static_argnames="route")
def fit(
    problem: Problem,
    lam: ArrayLike,
    *,
    start: Float[Array, "*shape"] | None = None,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = 200,
    route: Route = "exact",
) -> Fit:
    """Maximise ℓ(w) − (nλ/2) wᵀPw by Fisher scoring, in the design's dtype.

    The weights are differentiable in λ and in every array of the problem. A failure is
    reported in the result's `status`, never raised.

    Args:
        problem: The design, counts and penalty.
        lam: λ, a scalar. Use `jax.vmap` or `sweep` for several.
        start: Weights to start from; zeros by default.
        tol: The Newton decrement to stop at, relative to the objective. By default the weights
            are right to about the dtype's precision.
        max_steps: The most scoring steps.
        route: "exact" factorises the q × q curvature. "matrix-free" reaches the same weights by
            conjugate gradients, in L m² memory; it needs a symmetric penalty.
    """
    problem = checked(problem)
    design, counts, *_ = problem
    lam = jnp.asarray(lam, design.dtype)
    if lam.ndim:
        raise ValueError(f"lam must be a scalar, not shape {lam.shape}: use jax.vmap or sweep")
    shape = (counts.shape[1] - 1, design.shape[1])
    start = jnp.zeros(shape, design.dtype) if start is None else start.astype(design.dtype)
    if start.shape != shape:
        raise ValueError(f"start must have shape {shape}, not {start.shape}")
    white = whitened(problem)
    found = solve(Rows(white.problem), lam, white.white(start), route, tol, max_steps)
    return found._replace(weights=white.raw(found.weights)).unless(flaws(problem)(lam))


def solve(
    rows: Rows,
    lam: Float[AnyArray, ""],
    start: Float[AnyArray, "K m"],
    route: Route,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = 200,
    lent: Curvature | None = None,
) -> Fit:
    """`fit` on whitened rows. `lent` is a similar problem's preconditioner."""
    eps, closely = float(jnp.finfo(rows.problem.design.dtype).eps), tol is None
    tol, fixed, strength = eps / 16 if tol is None else tol, rows, rows.total * lam
    if compiled := rows.control is COMPILED:
        problem, strength, start = jax.lax.stop_gradient((rows.problem, strength, start))
        fixed, tol = Rows(problem), jnp.asarray(tol, start.dtype)
    found = minimise(
        partial(fixed.evaluate, strength),
        partial(fixed.curvature, strength, route),
        lambda curvature, point: fixed.solve(strength, curvature, point, point.gradient),
        start,
        tol=tol,
        max_steps=max_steps,
        eps=eps,
        control=rows.control,
        lent=lent,
    )
    result = Fit(found.weights, lam, found.status, found.steps)
    if closely:
        result = result.unless(_running_away(fixed, strength, found))
    if not compiled:
        return result
    weights = _optimum(route, rows.problem, lam, result.weights, result.converged, tol)
    return result._replace(weights=weights)


def _running_away(rows: Rows, strength: Array, found: Minimum) -> Int[Array, ""]:
    """The flaw of a fit whose last step gained nothing, yet moved far where the penalty is free."""
    design, counts, *_ = rows.problem
    moved = jnp.where(counts.sum(1)[None] > 0, abs(log_odds(design, found.step)), 0).max()
    held = strength * (found.step * rows.penalty.times(found.step)).sum()
    away = (moved > 0.1) & (held < 1e-3 * found.decrement) & (found.decrement < 1e-9 * rows.total)
    away &= found.status == Status.CONVERGED.value
    return away.astype(jnp.int32) * Status.UNBOUNDED.value


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _optimum(
    route: Route, problem: Problem, lam: Array, weights: Array, converged: Array, tol: ArrayLike
) -> Array:
    """The weights as they are, but following the problem and λ under differentiation."""
    return weights


@_optimum.defjvp
def _optimum_jvp(
    route: Route, primals: tuple[Any, ...], tangents: tuple[Any, ...]
) -> tuple[Array, Array]:
    """The implicit function theorem. Calling `_optimum` itself keeps higher orders right."""
    problem, lam, _, converged, tol = primals
    weights, rows = _optimum(route, *primals), Rows(problem)
    point, change = jax.jvp(
        lambda given, lam: Rows(given).evaluate(given.counts.sum() * lam, weights),
        (problem, lam),
        tangents[:2],
    )
    strength = rows.total * lam
    curvature = rows.curvature(strength, route, point)
    moved = jax.lax.custom_linear_solve(
        partial(rows.times, strength, point),
        nan_unless(converged, -change.gradient),  # the theorem holds only at the optimum
        lambda _, vector: rows.solve(strength, curvature, point, vector, tol, 250).step,
        symmetric=True,
    )
    return weights, moved
