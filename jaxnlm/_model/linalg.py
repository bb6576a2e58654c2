"""The few dense operations that the model spends its time in, with cheap derivatives."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._runtime import plan
from .._runtime.arrays import dot
from .._runtime.cholesky import inverse_factor


@jax.custom_jvp
def factorise(matrix: Float[Array, "m m"]) -> tuple[Float[Array, "m m"], Float[Array, ""]]:
    """F⁻¹ for the Cholesky factor F, and the log determinant; NaN unless positive definite."""
    root = inverse_factor(matrix)
    return root, -2 * jnp.log(jnp.diagonal(root)).sum()


@factorise.defjvp
def _factorise_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    # Differentiating the factorisation would cost several triangular solves.
    (root, log_det), (change,) = factorise(*primals), tangents
    halved = jnp.tri(len(root), dtype=root.dtype) - jnp.eye(len(root), dtype=root.dtype) / 2
    moved = -dot(halved * dot(dot(root, change), root.T), root)
    return (root, log_det), (moved, (dot(root.T, root) * change).sum())


@jax.custom_jvp
def invert(matrix: Float[Array, "m m"]) -> tuple[Float[Array, "m m"], Float[Array, ""]]:
    """The inverse and log determinant of a positive-definite matrix."""
    root, log_det = factorise(matrix)
    return dot(root.T, root), log_det


@invert.defjvp
def _invert_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    (inverse, log_det), (change,) = invert(*primals), tangents
    return (inverse, log_det), (-dot(dot(inverse, change), inverse), (inverse * change).sum())


@jax.custom_jvp
def weighted_grams(
    design: Float[Array, "n m"], scales: Float[Array, "b n"]
) -> Float[Array, "b m m"]:
    """Φᵀ diag(s) Φ for each row s of `scales`."""
    n, m = design.shape

    def grams(part: Array) -> Array:
        return dot((part[:, None, :] * design.T[None]).reshape(-1, n), design).reshape(-1, m, m)

    return _bounded(grams, scales, design.size)


@weighted_grams.defjvp
def _weighted_grams_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # By symmetry one product serves, where the product rule would take two.
    (design, scales), (d_design, d_scales) = primals, tangents
    moved = 2 * scales.T[:, :, None] * d_design[:, None] + d_scales.T[:, :, None] * design[:, None]
    half = jnp.einsum("na,nkb->kab", design, moved, precision="highest")
    return weighted_grams(design, scales), (half + half.swapaxes(1, 2)) / 2


def quadratic_forms(
    design: Float[Array, "n m"], matrices: Float[Array, "b m m"]
) -> Float[Array, "b n"]:
    """φᵢᵀ M φᵢ for each matrix M and each row of the design."""

    def forms(part: Array) -> Array:
        images = jnp.einsum("na,kab->nkb", design, part, precision="highest")
        return jnp.einsum("nkb,nb->kn", images, design, precision="highest")

    return _bounded(forms, matrices, design.size)


def _bounded(function: Callable[[Array], Array], batch: Array, cells: Any) -> Array:
    """One product for the whole batch if its temporary is small, else an item at a time."""
    if plan.in_one_product(len(batch), cells):
        return function(batch)
    return jax.lax.map(lambda item: function(item[None])[0], batch)
