"""The few dense operations that the model spends its time in."""

from collections.abc import Callable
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


def namespace(*arrays: Any) -> Any:
    """NumPy if every array is NumPy's, else `jax.numpy`: small predictions skip compiling."""
    return jnp if any(isinstance(a, jax.Array) for a in arrays) else arrays[0].__array_namespace__()


def product(left: Any, right: Any) -> Any:
    """A matrix product in the operands' own namespace."""
    return dot(left, right) if namespace(left, right) is jnp else left @ right


def with_intercept(columns: Float[AnyArray, "n m"]) -> Float[AnyArray, "n m+1"]:
    """The columns, after a column of ones."""
    xp = namespace(columns)
    return xp.concatenate([xp.ones((len(columns), 1), columns.dtype), columns], axis=1)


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
