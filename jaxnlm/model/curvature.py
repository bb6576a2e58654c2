"""The penalized curvature H = nR, inverted: exactly, or by one block per class.

Both forms give the same three things: H⁻¹ times a vector, log|H|, and the covariance of each
row's log odds. `ClassBlocks` gives approximations, and serves as a preconditioner.
"""

import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .cholesky import invert
from .likelihood import class_pairs, information, information_times, penalty_matrix
from .linalg import class_max, class_sum, dot, namespace, quadratic_forms, weighted_grams
from .problem import Problem
from .scoring import conjugate_gradients

Route = Literal["exact", "matrix-free"]

# H_jj (H⁻¹)_jj ε above this means that rounding has taken the leading digits of log|H|.
_LOST_DIGITS = 0.02


class Exact(NamedTuple):
    """H⁻¹ and log|H|."""

    inverse: Float[Array, "q q"]
    log_det: Float[Array, ""]

    def solve(self, vector: Float[Array, "L-1 m"]) -> Float[Array, "L-1 m"]:
        return dot(self.inverse, vector.ravel()).reshape(vector.shape)

    def spread(self, design: Float[Array, "n m"]) -> Float[Array, "L L n"]:
        return joint_spread(self.inverse, design)


def joint_spread(
    covariance: Float[Array, "q q"], design: Float[Array, "n m"]
) -> Float[Array, "L L n"]:
    """The covariance of each row's log odds, from that of all the weights."""
    m = design.shape[1]
    size = len(covariance) // m
    first, second, position = class_pairs(size)
    blocks = covariance.reshape(size, m, size, m).transpose(0, 2, 1, 3)[first, second]
    return jnp.pad(quadratic_forms(design, blocks)[position], ((0, 1), (0, 1), (0, 0)))


class ClassBlocks(NamedTuple):
    """The inverse of Φᵀ diag(d_k) Φ + nλK for each of the L classes, and log|H| from them."""

    inverse: Float[Array, "L m m"]
    log_det: Float[Array, ""]

    def solve(self, vector: Float[Array, "L-1 m"]) -> Float[Array, "L-1 m"]:
        return to_reference((self.inverse * from_reference(vector)[:, None, :]).sum(2))

    def spread(self, design: Float[Array, "n m"]) -> Float[Array, "L n"]:
        return quadratic_forms(design, self.inverse)


def from_reference(gradient: Float[Array, "L-1 m"]) -> Float[Array, "L m"]:
    """A gradient in the reference-class weights, as one in a free weight vector per class."""
    return jnp.concatenate([gradient, -class_sum(gradient)])


def to_reference(weights: Float[Array, "L m"]) -> Float[Array, "L-1 m"]:
    """A weight vector per class, as weights against the reference class."""
    return weights[:-1] - weights[-1:]


def sum_of_others(values: Float[Array, "L n"]) -> Float[Array, "L n"]:
    """Σ_{j≠k} values_j, without the cancellation of subtracting from the total."""
    xp = namespace(values)
    top = values == class_max(values)
    rest = class_sum(xp.where(top, 0, values))
    alone = top & (class_sum(top * 1) == 1)
    return xp.where(alone, rest, class_sum(values) - values)


def class_curvatures(proba: Float[Array, "L n"]) -> tuple[Float[Array, "L n"], Float[Array, "L n"]]:
    """The diagonal of A = diag(π) − ππᵀ, and a diagonal d that stands for all of A.

    d_k = Σ_j A_kj² / A_kk acts as A does on differences of log odds, both where two classes
    compete and where all are equally likely.
    """
    others = sum_of_others(proba) + 1e-15
    return proba * others, proba * (others + sum_of_others(proba**2) / others)


def block_sizes(
    totals: Float[Array, " n"], proba: Float[Array, "L n"]
) -> tuple[Float[Array, "L n"], Float[Array, " L"]]:
    """Each row's weight in each class's block, and each block's share for `blocks_log_det`."""
    diagonal, stand_in = (totals[None] * d for d in class_curvatures(proba))
    return stand_in, diagonal.sum(1) / (stand_in.sum(1) + 1e-30)


def blocks_log_det(
    log_dets: Float[Array, " L"], shares: Float[Array, " L"], prior: Float[Array, ""], m: int
) -> Float[Array, ""]:
    """log|H| from the blocks' own and `prior`, the value that each would have without data.

    A contrast between classes appears in the block of each, so a block counts only for its
    `share`, Σ A_kk / Σ d_k. The result is exact for two classes.
    """
    n_classes = len(log_dets)
    return (shares * (log_dets - prior)).sum() + (n_classes - 1) * prior - m * math.log(n_classes)


def _exact(problem: Problem, lam: ArrayLike, proba: Array) -> Exact:
    design, counts, _ = problem
    matrix = information(design, counts, proba) + counts.sum() * lam * penalty_matrix(problem)
    inverse, log_det = invert(matrix)
    loss = (matrix.diagonal() * inverse.diagonal()).max() * jnp.finfo(matrix.dtype).eps
    poison = jnp.where(loss < _LOST_DIGITS, 1, jnp.nan).astype(matrix.dtype)
    return Exact(inverse * poison, log_det * poison)


def _class_blocks(problem: Problem, lam: ArrayLike, proba: Array) -> ClassBlocks:
    design, counts, penalty = problem
    if not penalty.symmetric:
        raise ValueError("the matrix-free route needs a symmetric penalty")
    sizes, shares = block_sizes(class_sum(counts.T)[0], proba)
    strength = counts.sum() * lam
    # One at a time: a batched Cholesky can deadlock on several CPU devices.
    inverse, log_dets = jax.lax.map(
        lambda gram: invert(gram + strength * penalty.dense), weighted_grams(design, sizes)
    )
    prior = penalty.log_det + penalty.rank * jnp.log(strength)
    return ClassBlocks(inverse, blocks_log_det(log_dets, shares, prior, design.shape[1]))


def curvature(
    problem: Problem, lam: ArrayLike, proba: Float[Array, "L n"], route: Route
) -> Exact | ClassBlocks:
    """The inverted curvature at the probabilities `proba`; NaN where it is singular."""
    if route not in ("exact", "matrix-free"):
        raise ValueError(f"route must be 'exact' or 'matrix-free', not {route!r}")
    return (_exact if route == "exact" else _class_blocks)(problem, lam, proba)


def curvature_times(
    problem: Problem, lam: ArrayLike, proba: Float[Array, "L n"], vector: Float[Array, "L-1 m"]
) -> Float[Array, "L-1 m"]:
    """H times a vector."""
    design, counts, penalty = problem
    pull = counts.sum() * lam * penalty.times(vector)
    return information_times(design, counts, proba, vector) + pull


def solve(
    problem: Problem,
    lam: ArrayLike,
    proba: Float[Array, "L n"],
    inverted: Exact | ClassBlocks,
    vector: Float[Array, "L-1 m"],
    tol: ArrayLike,
) -> Float[Array, "L-1 m"]:
    """H⁻¹ times a vector: directly, or by conjugate gradients to the tolerance `tol`."""
    if isinstance(inverted, Exact):
        return inverted.solve(vector)
    return conjugate_gradients(
        lambda v: curvature_times(problem, lam, proba, v), inverted.solve, vector, tol
    )
