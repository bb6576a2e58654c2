"""How the estimators' own programs are compiled, and kept."""

import contextlib
import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, Literal

import jax

Effort = Literal["some", "full"]

# Set while tracing a program that will run with BLAS on one thread, where LAPACK is faster.
single_threaded_blas = ContextVar("single_threaded_blas", default=False)

# With XLA's older CPU emitters and fewer LLVM passes, a fit's many small kernels compile in half
# the time; its own time goes to matrix products, which these settings do not touch.
_OLDER = {"xla_cpu_use_fusion_emitters": False}
_OPTIONS: dict[Effort, dict[str, Any]] = {
    "some": _OLDER | {"xla_backend_optimization_level": 1},
    "full": {},
}
# Where the processor has them, the widest vectors take a third off the radial function.
_WIDE = {"xla_cpu_prefer_vector_width": 512}
_CACHE_BYTES = 2**28


@cache
def _takes(option: str, value: Any) -> bool:
    """Whether this is a CPU, and this version of XLA knows the option."""
    if jax.default_backend() != "cpu":
        return False
    try:
        jax.jit(lambda: (), compiler_options={option: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


class Program:
    """`jax.jit` for a function that only the estimators call.

    It cannot be called under another transformation, where `function` serves, and expects BLAS to
    be on one thread. A call's `effort` says how much optimising it repays.
    """

    def __init__(self, function: Callable[..., Any], static: tuple[str, ...] = ()) -> None:
        self.function = function

        @wraps(function)
        def traced(*args: Any) -> Any:
            token = single_threaded_blas.set(True)
            try:
                return function(*args)
            finally:
                single_threaded_blas.reset(token)

        @cache
        def compiled(effort: Effort) -> Callable[..., Any]:
            options = dict(item for item in (_OPTIONS[effort] | _WIDE).items() if _takes(*item))
            return jax.jit(traced, static_argnames=static, compiler_options=options)

        self._compiled = compiled

    def __call__(self, *args: Any, effort: Effort = "some") -> Any:
        return self._compiled(effort)(*args)


def program(*static: str) -> Callable[[Callable[..., Any]], Program]:
    """Make a `Program` with these static arguments."""
    return partial(Program, static=static)


def keep_compiled_programs() -> None:
    """Turn on JAX's cache in a folder that only this user can write, since it holds code."""
    import platformdirs

    folder = platformdirs.user_cache_path("jaxnlm")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
