"""Users' functions as arguments of a compiled program.

`jit` keys on a function's identity, so it would go on using whatever a closure held at the first
call. Here a function is traced at every call, which is quick. The arrays that it read become
arguments, and the program is compiled again only if the operations differ.
"""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.extend.core import Literal
from jax.extend.linear_util import WrappedFun
from jax.tree_util import Partial

# A function that is itself under `jit` gives the same inner jaxpr each time.
_known: WeakKeyDictionary[Any, Hashable] = WeakKeyDictionary()


@dataclasses.dataclass(frozen=True)
class _Operations:
    key: Hashable
    outputs: Any
    jaxpr: Any = dataclasses.field(compare=False)

    def __call__(self, constants: list[Any], *args: Any) -> Any:
        flat = jax.core.eval_jaxpr(self.jaxpr, constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(self.outputs, flat)


def traced(function: Callable[..., Any], *examples: Any) -> Partial:
    """`function` as it is now, as a pytree to call on arguments of the shapes of `examples`."""
    closed, outputs = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
    operations = _Operations(_fingerprint(closed.jaxpr), jax.tree.structure(outputs), closed.jaxpr)
    return Partial(operations, closed.consts)


def _fingerprint(value: Any) -> Hashable:
    """Equal for parts of two traces that compute the same."""
    if hasattr(value, "eqns"):
        if value not in _known:
            _known[value] = _of_jaxpr(value)
        return _known[value]
    if isinstance(value, tuple | list):
        return tuple(map(_fingerprint, value))
    # A trace does not show the rule of a custom derivative, so that is known by where it stands.
    return str(value.debug_info) if isinstance(value, WrappedFun) else value


def _of_jaxpr(jaxpr: Any) -> Hashable:
    numbers: dict[Any, int] = {}

    def names(variables: Any) -> Hashable:
        return tuple(
            (
                v.aval,
                _bytes(v.val) if isinstance(v, Literal) else numbers.setdefault(v, len(numbers)),
            )
            for v in variables
        )

    inner = getattr(jaxpr, "jaxpr", jaxpr)
    inputs = names([*inner.constvars, *inner.invars])
    steps = tuple(
        (step.primitive, names(step.invars + step.outvars), _fingerprint([*step.params.items()]))
        for step in inner.eqns
    )
    return inputs, steps, names(inner.outvars), tuple(map(_bytes, getattr(jaxpr, "consts", ())))


def _bytes(array: Any) -> bytes:
    keyed = hasattr(array, "dtype") and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if keyed else array).tobytes()
