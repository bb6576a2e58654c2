"""Array operations that serve NumPy and JAX alike, at full precision."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from . import plan, threads

# A NumPy or a JAX array, where one piece of code serves both.
AnyArray: TypeAlias = Any

# A GPU rounds float32 operands to 10 bits unless told otherwise.
dot = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


def namespace(*arrays: Any) -> Any:
    """NumPy if every array is NumPy's, else `jax.numpy`: small jobs skip compiling."""
    return jnp if any(isinstance(a, jax.Array) for a in arrays) else arrays[0].__array_namespace__()


def product(left: Any, right: Any) -> Any:
    """A matrix product in the operands' own namespace."""
    return dot(left, right) if namespace(left, right) is jnp else threads.matmul(left, right)


def taken(x: Float[AnyArray, "n p"], columns: Int[AnyArray, " k"]) -> Float[AnyArray, "n k"]:
    """Some columns of x."""
    return namespace(x, columns).take(x, columns, axis=1)


def cos_pi(turns: Any) -> Any:
    """cos(πt). XLA calls libm for each cosine, where it vectorises this series."""
    if not isinstance(turns, jax.Array):
        return np.cos(np.pi * turns)
    square = (turns - 2 * jnp.floor(turns / 2 + 0.5)) ** 2
    factors = [(-(math.pi**2)) ** k / math.factorial(2 * k) for k in range(14, -1, -1)]
    return jnp.polyval(jnp.array(factors, square.dtype), square, unroll=len(factors))


def fixed(array: Any) -> Any:
    """`array`, as a constant under differentiation."""
    return jax.lax.stop_gradient(array) if isinstance(array, jax.Array) else array


def each(function: Callable[[Any], Any], items: Any) -> Any:
    """The results for each item of an array, stacked."""
    if isinstance(items, jax.Array):
        return jax.lax.map(function, items)
    return jax.tree.map(lambda *parts: np.stack(parts), *threads.at_once(function, items))


def largest(values: Float[AnyArray, " n"], count: int) -> Int[AnyArray, " r"]:
    """The places of the `count` largest values, the least of them last."""
    values = fixed(values).astype(np.float32)  # XLA selects quickly only in float32
    if isinstance(values, jax.Array):
        return jax.lax.top_k(values, count)[1]
    return np.argpartition(-values, count - 1)[:count]


def segment_sums(
    values: Float[AnyArray, "b n"], codes: Int[AnyArray, " n"], size: int
) -> Float[AnyArray, "b v"]:
    """The sums of each row's values that share a code."""
    if namespace(values, codes) is jnp:
        return jax.ops.segment_sum(values.T, codes, size).T
    return np.stack([np.bincount(codes, row, size) for row in values]).astype(values.dtype)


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
