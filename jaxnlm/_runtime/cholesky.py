"""The inverse of a Cholesky factor, by whichever way is fastest at its size."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from . import plan
from .arrays import AnyArray, dot, namespace, product
from .compiling import single_threaded_blas


def _lapack_inverse_factor(matrix: Float[Array, "m m"]) -> Float[Array, "m m"]:
    factor = jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)  # LAPACK reads by columns
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    solve = partial(jax.lax.linalg.triangular_solve, left_side=True, lower=True)
    if not plan.PANEL < len(matrix) <= plan.LARGEST_IN_HALVES:
        return solve(factor, identity)
    return jnp.hstack([solve(factor, half) for half in jnp.array_split(identity, 2, axis=1)])


def _panel_inverse_factor(matrix: Float[Array, "m m"]) -> Float[Array, "m m"]:
    """Block elimination in place: left of the panel grows F⁻¹, right of it is what remains."""
    m = len(matrix)
    panels = -(-m // plan.PANEL)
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


def inverse_factor(matrix: Float[AnyArray, "m m"]) -> Float[AnyArray, "m m"]:
    """F⁻¹ for the Cholesky factor F of `matrix`; NaN if it is not positive definite."""
    m, xp = len(matrix), namespace(matrix)
    if xp is np and m <= plan.LARGEST_BY_LAPACK:
        from scipy.linalg.lapack import get_lapack_funcs

        factorise, invert = get_lapack_funcs(("potrf", "trtri"), [matrix])
        upper, failed = factorise(matrix.T)
        return matrix * np.nan if failed else invert(upper, overwrite_c=True)[0].T
    way = "halves" if xp is np else plan.cholesky(m, not single_threaded_blas.get())
    if way != "halves":
        return (_panel_inverse_factor if way == "panels" else _lapack_inverse_factor)(matrix)
    # Halving turns most of the work into matrix products, which run several times faster.
    first = inverse_factor(matrix[: m // 2, : m // 2])
    below = product(matrix[m // 2 :, : m // 2], first.T)
    second = inverse_factor(matrix[m // 2 :, m // 2 :] - product(below, below.T))
    corner = -product(second, product(below, first))
    return xp.block([[first, xp.zeros(corner.T.shape, corner.dtype)], [corner, second]])
