"""How the estimators' own programs are compiled."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, Literal

import jax

from .cholesky import single_threaded_blas

Effort = Literal["none", "some", "full"]

# With XLA's older CPU emitters and fewer LLVM passes, a fit's many small kernels compile in half
# the time; its own time goes to matrix products, which these settings do not touch. With no
# passes they compile in half the time again, and run at half the speed.
_OLDER = {"xla_cpu_use_fusion_emitters": False}
_OPTIONS: dict[Effort, dict[str, Any]] = {
    "none": _OLDER | {"xla_backend_optimization_level": 0},
    "some": _OLDER | {"xla_backend_optimization_level": 1},
    "full": {},
}
# Where the processor has them, the widest vectors take a third off the radial function.
_WIDE = {"xla_cpu_prefer_vector_width": 512}

_rehearsed: set[Hashable] = set()


@cache
def _takes_options() -> bool:
    """Whether this is a CPU, and this version of XLA knows the options."""
    if jax.default_backend() != "cpu":
        return False
    try:
        jax.jit(lambda: (), compiler_options=_OPTIONS["none"] | _WIDE).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def program(*static: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit`, with these static arguments, for a function that only the pipeline calls.

    It cannot be called under another transformation, and expects BLAS to be on one thread. A
    call's `effort` says how much optimising it repays.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def traced(*args: Any) -> Any:
            token = single_threaded_blas.set(True)
            try:
                return function(*args)
            finally:
                single_threaded_blas.reset(token)

        @cache
        def compiled(effort: Effort) -> Callable[..., Any]:
            options = _OPTIONS[effort] | _WIDE if _takes_options() else {}
            return jax.jit(traced, static_argnames=static, compiler_options=options)

        return lambda *args, effort="some": compiled(effort)(*args)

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
        rehearsal = pool.submit(in_float64)
        yield
        rehearsal.result()
