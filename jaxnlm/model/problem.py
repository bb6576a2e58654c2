"""What a fit is given."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .linalg import floating
from .penalty import Penalty, ridge_penalty


class Problem(NamedTuple):
    """A design matrix, its class counts and a penalty.

    Attributes:
        design: Φ, of shape (n, m), with any intercept as one of its columns.
        counts: Of shape (n, L): one-hot rows times frequency weights. A zero row is padding.
        penalty: A `Penalty` over the design's m columns.
    """

    design: Float[Array, "n m"]
    counts: Float[Array, "n L"]
    penalty: Penalty


def ridge_problem(design: Float[Array, "n m"], counts: Float[Array, "n L"]) -> Problem:
    """The checked problem with a symmetric ridge on all but the first column."""
    return checked(Problem(design, counts, ridge_penalty(design.shape[1] - 1)))


def checked(problem: Problem) -> Problem:
    """The problem in its design's dtype, or a ValueError that names the wrong shape."""
    design, counts, penalty = floating(problem.design), jnp.asarray(problem.counts), problem.penalty
    if design.ndim != 2 or counts.ndim != 2 or len(design) != len(counts):
        raise ValueError(
            f"the design must have shape (n, m) and the counts (n, L), one-hot for plain labels; "
            f"got {design.shape} and {counts.shape}"
        )
    if counts.shape[1] < 2:
        raise ValueError(f"the counts need at least 2 classes, not {counts.shape[1]}")
    if not isinstance(penalty, Penalty):
        raise TypeError("the penalty must be a jaxnlm.Penalty: wrap a matrix K as Penalty(K)")
    if len(penalty.matrix) != design.shape[1]:
        raise ValueError(
            f"the penalty covers {len(penalty.matrix)} columns, "
            f"but the design has {design.shape[1]}, counting any intercept"
        )
    return jax.tree.map(lambda a: a.astype(design.dtype), Problem(design, counts, penalty))


def whitened(problem: Problem) -> Problem:
    """The same problem in the coordinates Fᵀw, if its penalty carries a factor F."""
    design, counts, penalty = problem
    if penalty.factor is None:
        return problem
    design = jax.scipy.linalg.solve_triangular(penalty.factor, design.T, lower=True).T
    marks = (penalty.dense.diagonal() > 0).astype(design.dtype)
    return Problem(design, counts, Penalty(marks, penalty.symmetric, rank=penalty.rank, log_det=0))


def to_white(penalty: Penalty, weights: Float[Array, "k m"]) -> Float[Array, "k m"]:
    """Weights on the design, as weights on the whitened design."""
    if penalty.factor is None:
        return weights
    return jnp.matmul(weights, penalty.factor, precision="highest")


def from_white(penalty: Penalty, weights: Float[Array, "k m"]) -> Float[Array, "k m"]:
    """The inverse of `to_white`."""
    if penalty.factor is None:
        return weights
    return jax.scipy.linalg.solve_triangular(penalty.factor, weights.T, lower=True, trans=1).T
