"""Write a file so that it is either whole or untouched."""

import contextlib
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path


def require_writable(path: Path) -> None:
    """Refuse a path in a folder that is not there, or a file that is marked read-only."""
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    # A rename would replace it whatever its mode.
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(f"cannot write {path}: it is read-only")


@contextlib.contextmanager
def _removed_if_terminated(folder: str) -> Iterator[None]:
    """A signal that ends the process would skip every `finally`."""

    def end(number: int, _: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal = [
        own
        for own in signal.Signals
        if own.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(own) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    with contextlib.ExitStack() as stack:
        for own in fatal:
            stack.callback(signal.signal, own, signal.signal(own, end))
        yield


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a scratch path in a folder of its own, and move it to `path` if the block succeeds."""
    target = Path(path)
    if target.exists() and not target.is_file():  # a device or a pipe cannot be replaced
        yield target
        return
    require_writable(target)
    target = target.resolve()
    with (
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".jaxnlm-") as folder,
        _removed_if_terminated(folder),
    ):
        scratch = Path(folder) / target.name
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
