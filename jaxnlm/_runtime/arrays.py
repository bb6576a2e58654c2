"""Array operations that serve NumPy and JAX alike, at full precision."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from . import plan

# A NumPy or a JAX array, where one piece of code serves both.
AnyArray: TypeAlias = Any

# A GPU rounds float32 operands to 10 bits unless told otherwise.
dot = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


def namespace(*arrays: Any) -> Any:
    """NumPy if every array is NumPy's, else `jax.numpy`: small jobs skip compiling."""
    return jnp if any(isinstance(a, jax.Array) for a in arrays) else arrays[0].__array_namespace__()


def product(left: Any, right: Any) -> Any:
    """A matrix product in the operands' own namespace."""
    return dot(left, right) if namespace(left, right) is jnp else left @ right


def floating(array: Any) -> Array:
    """`array` as a JAX array, with integers and booleans made floating-point."""
    array = jnp.asarray(array)
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


def is_inexact(leaf: Any) -> bool:
    """Whether a leaf of a pytree is a floating-point number or array."""
    dtype = getattr(leaf, "dtype", None)
    return isinstance(leaf, float) or (dtype is not None and jnp.issubdtype(dtype, jnp.floating))


def cast(tree: Any, dtype: Any) -> Any:
    """A pytree with its floating-point leaves as JAX arrays of `dtype`."""
    return jax.tree.map(lambda a: jnp.asarray(a, dtype) if is_inexact(a) else a, tree)


def inexact_leaves(tree: Any, fixed: type) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The floating-point leaves outside any `fixed` part, and the function that replaces them."""
    leaves, structure = jax.tree.flatten(tree, lambda part: isinstance(part, fixed))

    def rebuilt(moved: list[Any]) -> Any:
        source = iter(moved)
        return jax.tree.unflatten(structure, [next(source) if is_inexact(a) else a for a in leaves])

    return list(filter(is_inexact, leaves)), rebuilt


def choose(condition: Bool[Array, ""], first: Any, second: Any) -> Any:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(partial(jnp.where, condition), first, second)


def nan_unless(condition: Any, value: Any) -> Any:
    """`value`, or NaN with NaN derivatives."""
    xp = namespace(value, condition)
    return value * xp.where(condition, 1, xp.nan).astype(value.dtype)


def class_sum(values: Any) -> Any:
    """The sum over the leading axis, of classes, which is kept with length 1."""
    return _over_classes(values, "add")


def class_max(values: Any) -> Any:
    """The maximum over the leading axis, of classes, which is kept with length 1."""
    return _over_classes(values, "maximum")


def _over_classes(values: Any, name: str) -> Any:
    operation = getattr(namespace(values), name)
    if isinstance(values, jax.Array) and len(values) <= 2 * plan.FEW_CLASSES:
        return reduce(
            operation, [jax.lax.slice_in_dim(values, k, k + 1) for k in range(len(values))]
        )
    return values.sum(0, keepdims=True) if name == "add" else values.max(0, keepdims=True)
