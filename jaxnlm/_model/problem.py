"""What a fit is given, and the coordinates that it runs in."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._runtime.arrays import AnyArray, dot, floating, product
from .newton import Status
from .penalty import Penalty, ridge_penalty


class Problem(NamedTuple):
    """A design matrix, its class counts and a penalty.

    Attributes:
        design: Φ, of shape (n, m), with any intercept as one of its columns.
        counts: Of shape (n, L): one-hot rows times frequency weights. A zero row is padding.
        penalty: A `Penalty` over the design's m columns.
        offsets: Of shape (n, L): known parts of each class's log odds, which are not fitted.
        one_observation: The most of a count that ALO leaves out at once; None for 1.
    """

    design: Float[AnyArray, "n m"]
    counts: Float[AnyArray, "n L"]
    penalty: Penalty
    offsets: Float[AnyArray, "n L"] | None = None
    one_observation: Float[AnyArray, ""] | None = None


def ridge_problem(design: Float[Array, "n m"], counts: Float[Array, "n L"]) -> Problem:
    """The checked problem with a symmetric ridge on all but the first column."""
    return checked(Problem(design, counts, ridge_penalty(design.shape[1] - 1)))


def checked(problem: Problem) -> Problem:
    """The problem in its design's dtype, or a ValueError that names the wrong shape."""
    design, counts, penalty = floating(problem.design), jnp.asarray(problem.counts), problem.penalty
    if design.ndim != 2 or counts.ndim != 2 or design.shape[0] != counts.shape[0]:
        raise ValueError(
            f"the design must have shape (n, m) and the counts (n, L), one-hot for plain labels; "
            f"got {design.shape} and {counts.shape}"
        )
    if counts.shape[1] < 2:
        raise ValueError(f"the counts need at least 2 classes, not {counts.shape[1]}")
    if problem.offsets is not None and jnp.shape(problem.offsets) != counts.shape:
        raise ValueError(
            f"the offsets must have the counts' shape {counts.shape}, not {jnp.shape(problem.offsets)}"
        )
    if not isinstance(penalty, Penalty):
        raise TypeError("the penalty must be a jaxnlm.Penalty: wrap a matrix K as Penalty(K)")
    if len(penalty.matrix) != design.shape[1]:
        raise ValueError(
            f"the penalty covers {len(penalty.matrix)} columns, "
            f"but the design has {design.shape[1]}, counting any intercept"
        )
    whole = problem._replace(design=design, counts=counts)
    return jax.tree.map(lambda a: jnp.asarray(a).astype(design.dtype), whole)


def flaws(problem: Problem) -> Callable[[Float[Array, ""]], Int[Array, ""]]:
    """For each λ, the `Status` of a checked problem that has no meaning or no optimum; else zero."""
    penalty, totals = problem.penalty, problem.counts.sum(0)
    arrays = jax.tree.leaves(problem._replace(penalty=penalty.matrix))
    valid = jnp.isfinite(sum(array.sum() for array in arrays))
    valid &= (problem.counts.min() >= 0) & (penalty.diagonal.min() >= 0) & (totals.sum() > 0)
    empty, rank = totals.min() == 0, penalty.rank

    def at(lam: Float[Array, ""]) -> Int[Array, ""]:
        # Whatever is not penalized, an intercept as a rule, drives an empty class away for ever.
        unbounded = empty & ((rank < len(penalty.matrix)) | (lam == 0))
        status = jnp.where(unbounded, Status.UNBOUNDED.value, Status.CONVERGED.value)
        status = jnp.where(jnp.isnan(rank), Status.UNCLEAR_RANK.value, status)
        usable = valid & jnp.isfinite(lam) & (lam >= 0)
        return jnp.where(usable, status, Status.INVALID.value).astype(jnp.int32)

    return at


class White(NamedTuple):
    """A problem on the design ΦTᵀ, where a kernel penalty is a ridge. T is None for the identity."""

    problem: Problem
    transform: Any

    def raw(self, weights: Float[AnyArray, "K w"]) -> Float[AnyArray, "K m"]:
        """Weights on the whitened design, as weights on the design given."""
        return weights if self.transform is None else product(weights, self.transform)

    def white(self, weights: Float[Array, "K m"]) -> Float[Array, "K m"]:
        """The inverse of `raw`."""
        if self.transform is None:
            return weights
        return jax.scipy.linalg.solve_triangular(self.transform, weights.T, lower=True, trans=1).T


def whitened(problem: Problem) -> White:
    """A checked problem in the coordinates that suit its penalty."""
    penalty, transform = white_penalty(problem.penalty)
    design = problem.design if transform is None else dot(problem.design, transform.T)
    return White(problem._replace(design=design, penalty=penalty), transform)


def white_penalty(penalty: Penalty) -> tuple[Penalty, Float[AnyArray, "m m"] | None]:
    """The penalty on ΦTᵀ, and T; None for the identity."""
    if penalty.matrix.ndim == 1:
        return penalty, None
    if penalty.definite:
        ridge = (penalty.diagonal > 0).astype(penalty.matrix.dtype)
        return Penalty(ridge, penalty.symmetric), penalty.inverse_root()[0]
    # Its determinant is then found once, not at every λ.
    return Penalty(
        penalty.matrix, penalty.symmetric, rank=penalty.rank, log_det=penalty.log_det
    ), None
