"""Compiled programs on disk, so that a later process neither traces nor compiles them.

They are code, so the folder is used only if nobody else can write to it.
"""

import contextlib
import hashlib
import os
import pickle
import platform
import re
import sys
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from . import lifetime

_MOST_BYTES = 2**28
# The settings of JAX that change what a function compiles to.
_SETTINGS = (
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_disable_most_optimizations",
)


def is_on() -> bool:
    """Whether programs are kept. Those for several devices, or an accelerator, are not."""
    wanted = os.environ.get("JAXNLM_NO_CACHE", "").lower() in ("", "0", "false", "no", "off")
    return wanted and jax.default_backend() == "cpu" and jax.device_count() == 1


def settings() -> tuple[Any, ...]:
    return tuple(getattr(jax.config, name, None) for name in _SETTINGS)


def _folder() -> Path:
    import platformdirs

    folder = platformdirs.user_cache_path("jaxnlm")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name != "nt" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(folder)
    return folder


@cache
def _maker() -> bytes:
    """What every program depends on: our source, the libraries and the processor."""
    import jaxlib

    processor = [platform.machine(), platform.node()]
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        processor = re.findall(r"(?m)^(?:flags|Features).*", file.read(2**14))[:1] or processor
    versions = sys.version, jax.__version__, jaxlib.__version__, np.__version__
    digest = hashlib.sha256(repr((versions, processor, os.environ.get("XLA_FLAGS"))).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        changed = path.stat().st_ctime > lifetime.imported_at
        digest.update(os.urandom(16) if changed else path.read_bytes())
    return digest.digest()


@cache
def _load_lapack() -> None:
    """JAX finds LAPACK while it lowers a call to it, and a stored program would crash without."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.ones((1, 1), np.float32))


def kept(description: str, compile_it: Callable[[], Any]) -> Any:
    """The program so described: from the folder, or else compiled and put there."""
    from jax.experimental import serialize_executable

    name = hashlib.sha256(_maker() + repr((description, settings())).encode()).hexdigest()
    # A cache must never fail a fit. zlib's checksum finds a damaged entry, which is then replaced.
    with contextlib.suppress(Exception):
        parts = pickle.loads(zlib.decompress((path := _folder() / name).read_bytes()))
        _load_lapack()
        path.touch()
        return serialize_executable.deserialize_and_load(*parts)
    compiled = compile_it()
    with contextlib.suppress(Exception):
        folder, parts = _folder(), serialize_executable.serialize(compiled)
        _write(folder / name, zlib.compress(pickle.dumps(parts), 1))
    return compiled


def _write(path: Path, data: bytes) -> None:
    """Add an entry atomically, after removing those used least lately to make room."""
    entries = [(own.stat(), own) for own in path.parent.iterdir() if own.is_file()]
    room = _MOST_BYTES - len(data)
    for status, own in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (room := room - status.st_size) < 0:
            own.unlink(missing_ok=True)
    handle, scratch = tempfile.mkstemp(dir=path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(data)
        os.replace(scratch, path)
    finally:
        Path(scratch).unlink(missing_ok=True)
