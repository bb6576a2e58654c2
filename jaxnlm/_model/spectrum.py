"""The rank and the log determinant of a positive semi-definite K.

Its null space is held as a square matrix U, with a column of zeros for each unit of rank, such that
K + UUᵀ is positive definite. Unlike eigenvalues, which repeat, what is computed from that sum has
derivatives of every order.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._runtime.arrays import AnyArray, dot, namespace, nan_unless, product

# An eigenvalue above rounding's own, but by less than this factor, leaves the rank unclear.
_CLEAR = 16


def null_space(
    matrix: Float[AnyArray, "m m"], rank: Any = None
) -> tuple[Float[AnyArray, "m m"], Float[AnyArray, "m m"]]:
    """K, or NaN if it is indefinite; and U, or NaN if the rank is neither given nor clear."""
    xp, m = namespace(matrix), len(matrix)
    fixed = xp.nan_to_num(jax.lax.stop_gradient(matrix) if xp is jnp else matrix)
    # At unit diagonal, the columns' units cannot change the rank.
    scale = xp.sqrt(xp.where(fixed.diagonal() > 0, fixed.diagonal(), 1))
    values, vectors = xp.linalg.eigh(fixed / xp.outer(scale, scale))
    eps = float(jnp.finfo(matrix.dtype).eps)
    noise = 2 * math.sqrt(m) * eps * values[-1]
    null = values <= noise if rank is None else xp.arange(m, dtype=values.dtype) < m - rank
    clear = (null | (values > _CLEAR * noise)).all() | (rank is not None)
    return (
        nan_unless(values[0] >= -math.sqrt(eps) * values[-1], matrix),
        nan_unless(clear, xp.where(null[None], scale[:, None] * vectors, 0)),
    )


def _spans(null: Float[AnyArray, "m m"]) -> Float[AnyArray, " m"]:
    return namespace(null).sign(abs(null).sum(0))


def rank_of(null: Float[AnyArray, "m m"]) -> Float[AnyArray, ""]:
    """K's rank, from U."""
    return len(null) - _spans(null).sum()


def filled_factor(
    matrix: Float[AnyArray, "m m"], null: Float[AnyArray, "m m"]
) -> Float[AnyArray, "m m"]:
    """The Cholesky factor F of K + UUᵀ."""
    return namespace(matrix, null).linalg.cholesky(matrix + product(null, null.T))


def positive_log_det(
    factor: Float[AnyArray, "m m"], null: Float[AnyArray, "m m"]
) -> Float[AnyArray, ""]:
    """log|K|₊ = log|FFᵀ| + log|MᵀM|, where M = (FFᵀ)⁻¹U."""
    xp = namespace(factor, null)
    spanning = xp.linalg.solve(factor.T, xp.linalg.solve(factor, null))
    gram = product(spanning.T, spanning) + xp.diag(1 - _spans(null))
    return 2 * xp.log(abs(factor.diagonal())).sum() + xp.linalg.slogdet(gram)[1]


@jax.jit
def sum_spectrum(
    parts: Float[Array, "t m m"], weights: Float[Array, " t"]
) -> tuple[Float[Array, "m m"], Float[Array, ""], Float[Array, ""]]:
    """Σ weights_i K_i, its rank and log|K|₊.

    The null space is that of the parts at equal size. F comes from their roots, stacked, where a
    small weight loses half as many digits as it does in the sum.
    """

    def root(part: Array) -> tuple[Array, Array]:
        part, null = null_space((part + part.T) / 2)
        factor = filled_factor(part, null)
        return part, factor.T - dot(jnp.linalg.solve(factor, null), null.T)

    parts, roots = jax.lax.map(root, parts)
    sizes, used = jnp.trace(parts, axis1=1, axis2=2), weights > 0
    balanced = jnp.where(used & (sizes > 0), 1 / sizes, 0)
    null = null_space((balanced[:, None, None] * parts).sum(0))[1]
    least = jnp.where(balanced > 0, weights * sizes, jnp.inf).min()
    null = null * jax.lax.stop_gradient(jnp.sqrt(jnp.where(least < jnp.inf, least, 1)))
    heights = jnp.where(used, jnp.sqrt(jnp.where(used, weights, 1)), 0)
    stacked = jnp.concatenate([*(heights[:, None, None] * roots), null.T])
    log_det = positive_log_det(jnp.linalg.qr(stacked)[1].T, null)
    rank = nan_unless(jnp.isfinite(log_det), rank_of(null))
    return (weights[:, None, None] * parts).sum(0), rank, log_det
