"""How the estimators' own programs are compiled."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax

# XLA's older CPU emitters compile these many small kernels in half the time, and run them as fast.
_QUICK = {"xla_cpu_use_fusion_emitters": False}


@cache
def _options() -> dict[str, Any]:
    """`_QUICK`, if this version of XLA knows it."""
    try:
        jax.jit(lambda: (), compiler_options=_QUICK).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return _QUICK


def program(*static: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit`, with these static arguments, for a function that is only called from Python."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = cache(
            lambda: jax.jit(function, static_argnames=static, compiler_options=_options())
        )
        return partial(lambda *args, **kwargs: compiled()(*args, **kwargs))

    return decorate
