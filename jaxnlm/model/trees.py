"""Selection among pytrees, inside compiled loops."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool


def choose(condition: Bool[Array, ""], first: Any, second: Any) -> Any:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(partial(jnp.where, condition), first, second)
