"""The paper's quantities at any weights, for those who want the matrices themselves.

Vectors of length q = (L − 1) m are `weights.ravel()`: class by class.
"""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .likelihood import evaluate, information, penalty_matrix, probabilities
from .linalg import dot
from .problem import Problem, checked


def log_likelihood(
    problem: Problem, weights: Float[Array, "L-1 m"], lam: ArrayLike = 0.0
) -> Float[Array, ""]:
    """ℓ(w) − (nλ/2) wᵀPw, equations 6 and 7."""
    return -evaluate(checked(problem), lam, weights).value


def gradient(
    problem: Problem, weights: Float[Array, "L-1 m"], lam: ArrayLike = 0.0
) -> Float[Array, "L-1 m"]:
    """The analytic gradient of `log_likelihood` in the weights."""
    return -evaluate(checked(problem), lam, weights).gradient


def hessian(
    problem: Problem, weights: Float[Array, "L-1 m"], lam: ArrayLike = 0.0
) -> Float[Array, "q q"]:
    """The analytic Hessian of `log_likelihood` in the weights: −nR."""
    return -problem.counts.sum() * r_matrix(problem, weights, lam)


def r_matrix(
    problem: Problem, weights: Float[Array, "L-1 m"], lam: ArrayLike
) -> Float[Array, "q q"]:
    """R = −(1/n) ∂²ℓ/∂w∂wᵀ + λP, equation 13."""
    design, counts, _ = problem = checked(problem)
    proba = probabilities(design, weights).T
    return information(design, counts, proba) / counts.sum() + lam * penalty_matrix(problem)


def q_matrix(
    problem: Problem, weights: Float[Array, "L-1 m"], lam: ArrayLike
) -> Float[Array, "q q"]:
    """Q = (1/n) Σ c_ik (s_ik − λPw) s_ikᵀ, equation 12."""
    design, counts, penalty = checked(problem)
    identity = jnp.eye(counts.shape[1], dtype=design.dtype)
    residuals = (identity[None] - probabilities(design, weights)[:, None])[..., :-1]
    scores = (residuals[..., None] * design[:, None, None, :]).reshape(counts.size, -1)
    influence = scores - lam * penalty.times(weights).reshape(1, -1)
    return dot(influence.T * counts.reshape(1, -1), scores) / counts.sum()
