"""The conditions that a fit runs under: precision, threads and forks."""

import contextlib
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import jax

from . import lifetime
from .threads import shared_work


def can_compile() -> bool:
    """False in a forked child of a process that used JAX, where any JAX call may hang."""
    return not lifetime.forked


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (loads the OpenBLAS that JAX calls, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_limiting = threading.Lock()


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so only one fit at a time sets it, and that one lifts it."""
    with contextlib.ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield


def compiled(needed: bool = True) -> contextlib.AbstractContextManager[Any]:
    """Float64, for this thread only. If a compiled program is `needed`, it must be able to run."""
    if needed and not can_compile():
        raise RuntimeError(
            "JAX cannot run in a forked child of a process that has used it: start workers "
            "with multiprocessing.get_context('spawn')"
        )
    return jax.enable_x64(True)


@contextlib.contextmanager
def fitting() -> Iterator[None]:
    """`compiled`, with our threads in place of those of BLAS."""
    with compiled(), _one_blas_thread(), shared_work():
        yield
