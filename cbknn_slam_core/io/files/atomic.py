"""Replacing a file so that a crash, a kill or a full disk leaves the old one whole."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cbknn_slam_core.errors import InputError


def make_writable_folder(folder: Path) -> None:
    """Refuses by the folder's name, where a failed write would name a temporary file."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write into {folder}")


@contextmanager
def atomic_write(path: Path | str) -> Iterator[BinaryIO]:
    """A seekable binary file that takes the place of `path` if the block ends without an error.

    If another program writes `path` meanwhile, its file stays, and this raises OSError.
    """
    target = Path(path).resolve()
    # One fixed name, so that what a killed writer leaves behind is reused and never piles up.
    partial = target.with_name(f".{target.name}.partial")
    with _locked(partial) as file:
        try:
            before = _version(target)
            with suppress(OSError):
                shutil.copymode(target, partial)
            file.truncate()
            yield file
            file.flush()
            os.fsync(file.fileno())
            if _version(target) not in (before, None):
                raise OSError(f"another program wrote {target} while it was being saved")
            partial.replace(target)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
    _sync_folder(target.parent)


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for this writer alone. One that held it before may have renamed it meanwhile."""
    while True:
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if _is_named(file, path):
                yield file
                return


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_named(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
