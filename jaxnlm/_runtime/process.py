"""The conditions that a fit runs under: precision, threads, memory and forks."""

import contextlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jax

from .plan import TRIFLING_BYTES
from .threads import shared_work

_forked = False


def _note_fork() -> None:
    # JAX has no public way to ask this without starting the backend.
    from jax._src.xla_bridge import backends_are_initialized

    global _forked
    _forked = backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def can_compile() -> bool:
    """False in a forked child of a process that used JAX, where any JAX call may hang."""
    return not _forked


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (loads the OpenBLAS that JAX calls, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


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
    with compiled(), _thread_pools().limit(limits=1, user_api="blas"), shared_work():
        yield


def free_memory() -> int:
    """The bytes that this process can still take, under the machine's and its own limits."""
    import psutil

    process = psutil.Process()
    free = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        usage = process.memory_info()
        for kind, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - used)
        with contextlib.suppress(OSError, ValueError):
            free.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - usage.rss)
    if stats := jax.local_devices()[0].memory_stats():
        free.append(stats["bytes_limit"] - stats["bytes_in_use"])
    return max(min(free), 0)


def has_memory(needed: float) -> bool:
    """Whether so many bytes are free."""
    return needed < TRIFLING_BYTES or needed < free_memory()


def require_memory(needed: float, remedy: str) -> None:
    """Refuse a job that needs more bytes than are free."""
    if not has_memory(needed):
        sizes = f"about {needed / 2**30:.1f} GiB, and {free_memory() / 2**30:.1f} GiB is free"
        raise MemoryError(f"this fit needs {sizes}: {remedy}")
