"""How the estimators' own programs are compiled."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import Any

import jax

from .linalg import single_threaded_blas

# With XLA's older CPU emitters and fewer LLVM passes, these many small kernels compile in half
# the time. Fits spend their own time in matrix products, which these settings do not touch.
_QUICK = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}

_rehearsed: set[Hashable] = set()


@cache
def _options() -> dict[str, Any]:
    """`_QUICK`, if this version of XLA knows it, on a CPU."""
    if jax.default_backend() != "cpu":
        return {}
    try:
        jax.jit(lambda: (), compiler_options=_QUICK).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return _QUICK


def program(*static: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit`, with these static arguments, for a function that only the pipeline calls.

    It cannot be called under another transformation, and expects BLAS to be on one thread.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def traced(*args: Any, **kwargs: Any) -> Any:
            token = single_threaded_blas.set(True)
            try:
                return function(*args, **kwargs)
            finally:
                single_threaded_blas.reset(token)

        compiled = cache(
            lambda: jax.jit(traced, static_argnames=static, compiler_options=_options())
        )
        return lambda *args, **kwargs: compiled()(*args, **kwargs)

    return decorate


@contextlib.contextmanager
def rehearsing(shapes: Hashable, work: Callable[[], Any]) -> Iterator[None]:
    """The first time for these shapes, run `work` beside the block, only so that it compiles."""
    if shapes in _rehearsed:
        yield
        return
    _rehearsed.add(shapes)

    def in_float64() -> None:
        with jax.enable_x64(True):  # a thread does not inherit it
            work()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(in_float64)
        yield
