"""The paper's quantities at any weights, for those who want the matrices themselves.

Vectors of length q = (L − 1) m are `weights.ravel()`: class by class.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .._runtime.arrays import dot
from .curvature import penalty_matrix
from .likelihood import Point, probabilities
from .problem import Problem, checked
from .rows import Rows


def _point(problem: Problem, weights: Float[Array, "K m"], lam: ArrayLike) -> Point:
    rows = Rows(checked(problem))
    return rows.evaluate(rows.total * lam, weights)


@jax.jit
def log_likelihood(
    problem: Problem, weights: Float[Array, "K m"], lam: ArrayLike = 0.0
) -> Float[Array, ""]:
    """ℓ(w) − (nλ/2) wᵀPw, equations 6 and 7."""
    return -_point(problem, weights, lam).value


@jax.jit
def gradient(
    problem: Problem, weights: Float[Array, "K m"], lam: ArrayLike = 0.0
) -> Float[Array, "K m"]:
    """The analytic gradient of `log_likelihood` in the weights."""
    return -_point(problem, weights, lam).gradient


@jax.jit
def hessian(
    problem: Problem, weights: Float[Array, "K m"], lam: ArrayLike = 0.0
) -> Float[Array, "q q"]:
    """The analytic Hessian of `log_likelihood` in the weights: −nR."""
    return -checked(problem).counts.sum() * r_matrix(problem, weights, lam)


@jax.jit
def r_matrix(problem: Problem, weights: Float[Array, "K m"], lam: ArrayLike) -> Float[Array, "q q"]:
    """R = −(1/n) ∂²ℓ/∂w∂wᵀ + λP, equation 13."""
    rows = Rows(checked(problem))
    information = rows.information(rows.unpenalized(weights))
    return information / rows.total + lam * penalty_matrix(rows.penalty, len(weights) + 1)


@jax.jit
def q_matrix(problem: Problem, weights: Float[Array, "K m"], lam: ArrayLike) -> Float[Array, "q q"]:
    """Q = (1/n) Σ c_ik (s_ik − λPw) s_ikᵀ, equation 12."""
    design, counts, penalty, offsets, _ = checked(problem)
    identity = jnp.eye(counts.shape[1], dtype=design.dtype)
    residuals = (identity[None] - probabilities(design, weights, offsets)[:, None])[..., :-1]
    scores = (residuals[..., None] * design[:, None, None, :]).reshape(counts.size, -1)
    influence = scores - lam * penalty.times(weights).reshape(1, -1)
    return dot(influence.T * counts.reshape(1, -1), scores) / counts.sum()
