"""How the estimators' own programs are compiled."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, lru_cache, partial, wraps
from typing import Any, Literal

import jax

from . import store

Effort = Literal["least", "some", "full"]

# Set while tracing a program that will run with BLAS on one thread, where LAPACK is faster.
single_threaded_blas = ContextVar("single_threaded_blas", default=False)

# With XLA's older CPU emitters and fewer LLVM passes, a fit's many small kernels compile in half
# the time; its own time goes to matrix products, which these settings do not touch.
_OLDER = {"xla_cpu_use_fusion_emitters": False}
_OPTIONS: dict[Effort, dict[str, Any]] = {
    "least": _OLDER | {"xla_backend_optimization_level": 0},
    "some": _OLDER | {"xla_backend_optimization_level": 1},
    "full": {},
}
# Where the processor has them, the widest vectors take a third off the radial function.
_WIDE = {"xla_cpu_prefer_vector_width": 512}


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


def _options(effort: Effort) -> dict[str, Any]:
    if getattr(jax.config, "jax_disable_most_optimizations", False):
        effort = "least"
    return dict(item for item in (_OPTIONS[effort] | _WIDE).items() if _takes(*item))


@lru_cache(256)
def _is_ours(tree: Any) -> bool:
    """Whether a pytree's structure holds no code but this package's, so that its text describes it."""
    kind, data = tree.node_data() or (tuple, None)
    plain = all(isinstance(item, int | float | str) for item in jax.tree.leaves(data))
    known = plain or (issubclass(kind, tuple) and data is kind)
    ours = kind.__module__.partition(".")[0] in ("jaxnlm", "builtins")
    return ours and known and all(map(_is_ours, tree.children()))


class Program:
    """`jax.jit` for a function that only the estimators call, kept between processes.

    It cannot be called under another transformation, where `function` serves, and expects BLAS to
    be on one thread. A call's `effort` says how much optimising it repays.
    """

    def __init__(self, function: Callable[..., Any], static: tuple[str, ...] = ()) -> None:
        self.function, self._code = function, inspect.unwrap(function)
        self._static = [*map(list(inspect.signature(function).parameters).index, static)]

        @wraps(function)
        def traced(*args: Any) -> Any:
            token = single_threaded_blas.set(True)
            try:
                return function(*args)
            finally:
                single_threaded_blas.reset(token)

        self._jitted = cache(
            lambda effort: jax.jit(
                traced, static_argnames=static, compiler_options=_options(effort)
            )
        )

    def __call__(self, *args: Any, effort: Effort = "some") -> Any:
        moving = [own for k, own in enumerate(args) if k not in self._static]
        leaves, tree = jax.tree.flatten(moving)
        fixed = tuple(args[k] for k in self._static)
        plain = not (self._code.__closure__ or any(map(callable, fixed)))
        if not (plain and store.is_on() and _is_ours(tree)):
            return self._jitted(effort)(*args)
        call = effort, fixed, tree, tuple(map(jax.typeof, leaves))
        if not (slot := _slot(self, store.settings(), call)):
            where = self._code.__module__, self._code.__code__.co_firstlineno
            build = partial(self._compile, effort, args)
            slot.append(store.kept(repr((where, call)), build))
        return slot[0](*moving)

    def _compile(self, effort: Effort, args: tuple[Any, ...]) -> Any:
        return self._jitted(effort).lower(*args).compile()


@lru_cache(96)
def _slot(*_: Any) -> list[Any]:
    """The place of a loaded program. Each holds memory maps, of which a process may have only so many."""
    return []


def program(*static: str) -> Callable[[Callable[..., Any]], Program]:
    """Make a `Program` with these static arguments."""
    return partial(Program, static=static)
