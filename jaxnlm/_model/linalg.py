"""The few dense operations that the model spends its time in, with cheap derivatives."""

import operator
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._runtime import plan, threads
from .._runtime.arrays import AnyArray, dot, each, namespace, product
from .._runtime.cholesky import inverse_factor


def _with_derivative(function: Callable[..., Any]) -> Any:
    """`jax.custom_jvp`, which leaves NumPy's arrays to NumPy."""
    ruled = jax.custom_jvp(function)

    @wraps(function)
    def either(*arrays: AnyArray) -> Any:
        return (function if all(type(a) is np.ndarray for a in arrays) else ruled)(*arrays)

    either.defjvp = ruled.defjvp  # type: ignore[attr-defined]
    return either


@_with_derivative
def factorise(matrix: Float[AnyArray, "m m"]) -> tuple[Float[AnyArray, "m m"], Float[AnyArray, ""]]:
    """F⁻¹ for the Cholesky factor F, and the log determinant; NaN unless positive definite."""
    root = inverse_factor(matrix)
    return root, -2 * namespace(root).log(root.diagonal()).sum()


@factorise.defjvp
def _factorise_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    # Differentiating the factorisation would cost several triangular solves.
    (root, log_det), (change,) = factorise(*primals), tangents
    halved = jnp.tri(len(root), dtype=root.dtype) - jnp.eye(len(root), dtype=root.dtype) / 2
    moved = -dot(halved * dot(dot(root, change), root.T), root)
    return (root, log_det), (moved, (dot(root.T, root) * change).sum())


@_with_derivative
def invert(matrix: Float[AnyArray, "m m"]) -> tuple[Float[AnyArray, "m m"], Float[AnyArray, ""]]:
    """The inverse and log determinant of a positive-definite matrix."""
    root, log_det = factorise(matrix)
    return product(root.T, root), log_det


@invert.defjvp
def _invert_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    (inverse, log_det), (change,) = invert(*primals), tangents
    return (inverse, log_det), (-dot(dot(inverse, change), inverse), (inverse * change).sum())


@_with_derivative
def weighted_grams(
    design: Float[AnyArray, "n m"], scales: Float[AnyArray, "b n"]
) -> Float[AnyArray, "b m m"]:
    """Φᵀ diag(s) Φ for each row s of `scales`."""
    n, m = design.shape
    if namespace(design, scales) is np and scales.min() >= 0:
        spans = plan.shared_spans(n, m * m // 2)

        def gram(own: np.ndarray) -> np.ndarray:
            # NumPy multiplies a matrix by its own transpose in half the time.
            halves = lambda rows: (half := design[rows] * own[rows, None]).T @ half  # noqa: E731
            return reduce(operator.iadd, threads.at_once(halves, spans))

        return each(gram, np.sqrt(scales))

    def grams(part: AnyArray) -> AnyArray:
        return product((part[:, None, :] * design.T[None]).reshape(-1, n), design).reshape(-1, m, m)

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
    design: Float[AnyArray, "n m"], matrices: Float[AnyArray, "b m m"]
) -> Float[AnyArray, "b n"]:
    """φᵢᵀ M φᵢ for each matrix M and each row of the design."""

    def forms(part: AnyArray) -> AnyArray:
        if namespace(design, part) is np:
            return np.einsum("knb,nb->kn", design @ part, design)
        images = jnp.einsum("na,kab->nkb", design, part, precision="highest")
        return jnp.einsum("nkb,nb->kn", images, design, precision="highest")

    return _bounded(forms, matrices, design.size)


def _bounded(function: Callable[[Any], Any], batch: AnyArray, cells: Any) -> AnyArray:
    """One product for the whole batch if its temporary is small, else an item at a time."""
    if plan.in_one_product(len(batch), cells):
        return function(batch)
    return each(lambda item: function(item[None])[0], batch)
