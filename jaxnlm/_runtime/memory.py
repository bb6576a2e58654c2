"""How much memory this process may still take."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import jax

from .plan import TRIFLING_BYTES

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _group_limits() -> Iterator[int]:
    """Those of this process's control group and of each one around it, in either version."""
    for line in _MEMBERSHIPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        own, name = Path(path.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):
                yield int((_GROUPS / controllers / folder / name).read_text())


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
        # The pages of mapped files are given back when memory runs short.
        held = usage.rss - getattr(usage, "shared", 0)
        with contextlib.suppress(OSError):
            free += [limit - held for limit in _group_limits()]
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
