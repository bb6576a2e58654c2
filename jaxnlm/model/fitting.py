"""The penalized maximum-likelihood fit, differentiable to any order."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .curvature import Route, curvature, curvature_times, solve
from .likelihood import evaluate
from .linalg import AnyArray
from .problem import Problem, checked, from_white, to_white, whitened
from .scoring import Status, minimise

# A Newton step by conjugate gradients stops when its squared residual has fallen this far.
FORCING = 1e-2


class Fit(NamedTuple):
    """The result of `fit`.

    Attributes:
        weights: ŵ, of shape (L − 1, m), against the last class.
        lam: The λ that was used.
        status: A `Status` code.
        steps: The number of scoring steps.
    """

    weights: Float[AnyArray, "L-1 m"]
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


@partial(jax.jit, static_argnames="route")
def fit(
    problem: Problem,
    lam: ArrayLike,
    *,
    start: Float[Array, "L-1 m"] | None = None,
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
    design, counts, penalty = problem
    lam = jnp.asarray(lam, design.dtype)
    if lam.ndim:
        raise ValueError(f"lam must be a scalar, not shape {lam.shape}: use jax.vmap or sweep")
    shape = (counts.shape[1] - 1, design.shape[1])
    start = jnp.zeros(shape, design.dtype) if start is None else start.astype(design.dtype)
    if start.shape != shape:
        raise ValueError(f"start must have shape {shape}, not {start.shape}")
    result = solve_white(whitened(problem), lam, to_white(penalty, start), tol, max_steps, route)
    status = jnp.where(is_valid(problem, lam), result.status, Status.INVALID.value)
    return result._replace(weights=from_white(penalty, result.weights), status=status)


def is_valid(problem: Problem, lam: Array) -> Bool[Array, "..."]:
    """Whether the problem has a meaning at each λ."""
    finite = jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(problem)) + lam)
    return finite & (lam >= 0) & (problem.counts.min() >= 0) & (problem.counts.sum() > 0)


def solve_white(
    problem: Problem,
    lam: Float[Array, ""],
    start: Float[Array, "L-1 m"],
    tol: ArrayLike | None,
    max_steps: ArrayLike,
    route: Route,
) -> Fit:
    """`fit` for a problem that is already checked and whitened."""
    eps = float(jnp.finfo(start.dtype).eps)
    tol = jnp.asarray(eps / 16 if tol is None else tol, start.dtype)
    fixed, strength, start = jax.lax.stop_gradient((problem, lam, start))
    weights, status, steps = minimise(
        partial(evaluate, fixed, strength),
        lambda point: curvature(fixed, strength, point.proba, route),
        lambda inverted, at: solve(fixed, strength, at.proba, inverted, at.gradient, FORCING),
        start,
        tol=tol,
        max_steps=jnp.asarray(max_steps),
        eps=eps,
    )
    fit = Fit(weights, lam, status, steps)
    return fit._replace(weights=_optimum(route, problem, lam, weights, fit.converged, tol))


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
    weights = _optimum(route, *primals)
    point, change = jax.jvp(lambda p, s: evaluate(p, s, weights), (problem, lam), tangents[:2])
    inverted = curvature(problem, lam, point.proba, route)
    # The theorem holds only at the optimum.
    usable = jnp.where(converged, 1, jnp.nan).astype(weights.dtype)
    moved = jax.lax.custom_linear_solve(
        partial(curvature_times, problem, lam, point.proba),
        -change.gradient * usable,
        lambda _, vector: solve(problem, lam, point.proba, inverted, vector, tol),
        symmetric=True,
    )
    return weights, moved
