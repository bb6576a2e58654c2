"""The multinomial log-likelihood (equation 6), its penalized form (7) and their derivatives.

Arrays over classes and rows are held as (L, n), so that the long axis is the one vectorised.
The last class is the reference: its log odds are zero and it has no weights.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .linalg import AnyArray, class_max, class_sum, dot, namespace, product, weighted_grams
from .problem import Problem


def log_odds(
    design: Float[AnyArray, "n m"], weights: Float[AnyArray, "L-1 m"]
) -> Float[AnyArray, "L n"]:
    """η, equation 1."""
    return with_reference(product(weights, design.T))


def with_reference(eta: Float[AnyArray, "L-1 *b n"]) -> Float[AnyArray, "L *b n"]:
    """Log odds, followed by the reference class's zeros."""
    xp = namespace(eta)
    return xp.concatenate([eta, xp.zeros_like(eta[:1])])


def normalise(eta: Float[AnyArray, "L n"]) -> tuple[Float[AnyArray, "L n"], Float[AnyArray, "L n"]]:
    """π and log π from log odds, equations 3 and 4."""
    xp = namespace(eta)
    centred = eta - class_max(eta)
    odds = xp.exp(centred)
    total = class_sum(odds)
    return odds / total, centred - xp.log(total)


def misfit(
    eta: Float[AnyArray, "L *b n"], cells: Float[AnyArray, "L *b n"]
) -> Float[AnyArray, "*b"]:
    """−ℓ, equation 6, from log odds and the transposed counts."""
    return -class_sum(cells * normalise(eta)[1])[0].sum(-1)


def probabilities(
    design: Float[AnyArray, "n m"], weights: Float[AnyArray, "L-1 m"]
) -> Float[AnyArray, "n L"]:
    """Class probabilities at each row of a design, equations 8 and 9."""
    return normalise(log_odds(design, weights))[0].T


class Point(NamedTuple):
    """The objective −ℓ_λ at some weights."""

    weights: Float[AnyArray, "L-1 m"]
    value: Float[AnyArray, ""]
    gradient: Float[AnyArray, "L-1 m"]
    proba: Float[AnyArray, "L n"]


def unpenalized(
    design: Float[AnyArray, "n m"],
    counts: Float[AnyArray, "n L"],
    weights: Float[AnyArray, "L-1 m"],
) -> Point:
    """−ℓ and its gradient. Both are sums over rows, so blocks of rows add up."""
    eta = log_odds(design, weights)
    proba = normalise(eta)[0]
    excess = class_sum(counts.T) * proba - counts.T
    return Point(weights, misfit(eta, counts.T), dot(excess[:-1], design), proba)


def penalized(point: Point, pull: Float[AnyArray, "L-1 m"]) -> Point:
    """Add the penalty to a point, given its gradient nλPw."""
    value = point.value + (pull * point.weights).sum() / 2
    return point._replace(value=value, gradient=point.gradient + pull)


def evaluate(problem: Problem, lam: ArrayLike, weights: Float[Array, "L-1 m"]) -> Point:
    """−ℓ_λ and its gradient."""
    design, counts, penalty = problem
    return penalized(
        unpenalized(design, counts, weights), counts.sum() * lam * penalty.times(weights)
    )


def information_times(
    design: Float[Array, "n m"],
    counts: Float[Array, "n L"],
    proba: Float[Array, "L n"],
    vector: Float[Array, "L-1 m"],
) -> Float[Array, "L-1 m"]:
    """−∂²ℓ/∂w∂wᵀ times a vector, without forming the matrix."""
    moved = proba[:-1] * dot(vector, design.T)
    return dot(class_sum(counts.T) * (moved - proba[:-1] * class_sum(moved)), design)


def class_pairs(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs k ≤ l of a symmetric matrix, and for each of its cells the pair's position."""
    first, second = np.triu_indices(size)
    position = np.zeros((size, size), int)
    position[first, second] = position[second, first] = np.arange(len(first))
    return first, second, position


def information(
    design: Float[Array, "n m"], counts: Float[Array, "n L"], proba: Float[Array, "L n"]
) -> Float[Array, "q q"]:
    """−∂²ℓ/∂w∂wᵀ, computing only the upper class blocks."""
    first, second, position = class_pairs(len(proba) - 1)
    same = jnp.asarray(first == second, proba.dtype)[:, None]
    blocks = weighted_grams(design, class_sum(counts.T) * proba[first] * (same - proba[second]))
    q = len(position) * design.shape[1]
    return blocks[position].transpose(0, 2, 1, 3).reshape(q, q)


def penalty_matrix(problem: Problem) -> Float[Array, "q q"]:
    """P = C ⊗ K."""
    return jnp.kron(problem.penalty.coupling(problem.counts.shape[1]), problem.penalty.dense)
