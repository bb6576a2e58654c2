"""The few dense operations that the model spends its time in."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

# A NumPy or a JAX array, where one piece of code serves both.
AnyArray: TypeAlias = Any

# A GPU rounds float32 operands to 10 bits unless told otherwise.
dot = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)

_BATCH_ELEMENTS = 2**22

# Loops over so few classes, and sums over twice as many, are written out.
# XLA then fuses them with their neighbours, where each reduction would be a kernel of its own.
FEW_CLASSES = 4

# OpenBLAS wakes its threads for a solve of 32 × 32 or more, and they then spin on the cores that
# XLA's products need. Up to the size where LAPACK pays for that, it sees only smaller panels.
_PANEL, _LARGEST_IN_HALVES, _LARGEST_BY_PANELS = 31, 44, 400
_LARGEST_BY_LAPACK = 600
# Set while tracing a program that will run with BLAS on one thread, where LAPACK is faster.
single_threaded_blas = ContextVar("single_threaded_blas", default=False)


def namespace(*arrays: Any) -> Any:
    """NumPy if every array is NumPy's, else `jax.numpy`: small predictions skip compiling."""
    return jnp if any(isinstance(a, jax.Array) for a in arrays) else arrays[0].__array_namespace__()


def product(left: Any, right: Any) -> Any:
    """A matrix product in the operands' own namespace."""
    return dot(left, right) if namespace(left, right) is jnp else left @ right


def class_sum(values: Any) -> Any:
    """The sum over the leading axis, of classes, which is kept with length 1."""
    return _over_classes(values, "add")


def class_max(values: Any) -> Any:
    """The maximum over the leading axis, of classes, which is kept with length 1."""
    return _over_classes(values, "maximum")


def _over_classes(values: Any, name: str) -> Any:
    operation = getattr(namespace(values), name)
    if isinstance(values, jax.Array) and len(values) <= 2 * FEW_CLASSES:
        return reduce(
            operation, [jax.lax.slice_in_dim(values, k, k + 1) for k in range(len(values))]
        )
    return values.sum(0, keepdims=True) if name == "add" else values.max(0, keepdims=True)


def floating(array: Any) -> Array:
    """`array` as a JAX array, with integers and booleans made floating-point."""
    array = jnp.asarray(array)
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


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


def _bounded(function: Callable[[Array], Array], batch: Array, elements: int) -> Array:
    """One product for the whole batch if its temporary is small, else an item at a time."""
    if len(batch) == 1 or len(batch) * elements <= _BATCH_ELEMENTS:
        return function(batch)
    return jax.lax.map(lambda item: function(item[None])[0], batch)
