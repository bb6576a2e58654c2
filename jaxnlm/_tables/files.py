"""Write a file so that it is either whole or untouched."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


def require_folder(path: Path) -> None:
    """Refuse a path in a folder that is not there."""
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a scratch path, and move it to `path` if the block succeeds."""
    target = Path(path)
    if target.exists() and not target.is_file():  # a device or a pipe cannot be replaced
        yield target
        return
    require_folder(target)
    target = target.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".jaxnlm-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
