"""Inverses of positive-definite matrices, by whichever factorisation is fastest at their size."""

from contextvars import ContextVar
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .linalg import dot

# OpenBLAS wakes its threads for a solve of 32 × 32 or more, and they then spin on the cores that
# XLA's products need. Up to the size where LAPACK pays for that, it sees only smaller panels.
_PANEL, _LARGEST_IN_HALVES, _LARGEST_BY_PANELS = 31, 44, 400
_LARGEST_BY_LAPACK = 600
# Set while tracing a program that will run with BLAS on one thread, where LAPACK is faster.
single_threaded_blas = ContextVar("single_threaded_blas", default=False)


def _lapack_inverse_factor(matrix: Float[Array, "m m"]) -> Float[Array, "m m"]:
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    solve = partial(jax.lax.linalg.triangular_solve, left_side=True, lower=True)
    if not _PANEL < len(matrix) <= _LARGEST_IN_HALVES:
        return solve(factor, identity)
    return jnp.hstack([solve(factor, half) for half in jnp.array_split(identity, 2, axis=1)])


def _panel_inverse_factor(matrix: Float[Array, "m m"]) -> Float[Array, "m m"]:
    """Block elimination in place: left of the panel grows F⁻¹, right of it is what remains."""
    m = len(matrix)
    panels = -(-m // _PANEL)
    width = -(-m // panels)
    index = jnp.arange(panels * width)
    padded = jnp.pad(matrix, (0, len(index) - m)) + jnp.diag((index >= m).astype(matrix.dtype))

    def eliminate(panel: Array, work: Array) -> Array:
        start = panel * width
        rows = jax.lax.dynamic_slice_in_dim(work, start, width)
        pivot = _lapack_inverse_factor(jax.lax.dynamic_slice_in_dim(rows, start, width, 1))
        rows = jax.lax.dynamic_update_slice_in_dim(dot(pivot, rows), pivot, start, 1)
        later = (index >= start + width)[None]
        kept = jnp.where(later | (index < start)[None], work, 0)
        update = dot(jnp.where(later, rows, 0).T, rows)
        work = jnp.where(later.T, kept - update, work)
        return jax.lax.dynamic_update_slice_in_dim(work, jnp.where(later, 0, rows), start, 0)

    return jax.lax.fori_loop(0, panels, eliminate, padded)[:m, :m]


@jax.custom_jvp
def inverse_factor(matrix: Float[Array, "m m"]) -> Float[Array, "m m"]:
    """F⁻¹ for the Cholesky factor F of `matrix`; NaN if it is not positive definite."""
    m = len(matrix)
    crowded = jax.default_backend() == "cpu" and not single_threaded_blas.get()
    if crowded and _LARGEST_IN_HALVES < m <= _LARGEST_BY_PANELS:
        return _panel_inverse_factor(matrix)
    if jax.default_backend() != "cpu" or m <= _LARGEST_BY_LAPACK:
        return _lapack_inverse_factor(matrix)
    # Halving turns most of the work into matrix products, which run several times faster.
    first = inverse_factor(matrix[: m // 2, : m // 2])
    below = dot(matrix[m // 2 :, : m // 2], first.T)
    second = inverse_factor(matrix[m // 2 :, m // 2 :] - dot(below, below.T))
    corner = -dot(second, dot(below, first))
    return jnp.block([[first, jnp.zeros_like(corner.T)], [corner, second]])


@inverse_factor.defjvp
def _inverse_factor_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    root = inverse_factor(*primals)
    halved = jnp.tri(len(root), dtype=root.dtype) - jnp.eye(len(root), dtype=root.dtype) / 2
    return root, -dot(halved * dot(dot(root, tangents[0]), root.T), root)


@jax.custom_jvp
def invert(matrix: Float[Array, "m m"]) -> tuple[Float[Array, "m m"], Float[Array, ""]]:
    """The inverse and log determinant of a positive-definite matrix, from one factor."""
    root = inverse_factor(matrix)
    return dot(root.T, root), -2 * jnp.log(jnp.diagonal(root)).sum()


@invert.defjvp
def _invert_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    # Differentiating the factorisation would cost several triangular solves.
    inverse, log_det = invert(*primals)
    (change,) = tangents
    return (inverse, log_det), (-dot(dot(inverse, change), inverse), (inverse * change).sum())
