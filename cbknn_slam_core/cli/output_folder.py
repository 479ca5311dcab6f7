"""The folder that a command writes into. Earlier results there are never lost unasked."""

import argparse
import fcntl
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cbknn_slam_core.cli.arguments import user_path
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.atomic import make_writable_folder


def add_output_flags(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    """`default` describes the folder that the command chooses; without it, --out is required."""
    purpose = "the folder for the results" + (f"; default: {default}" if default else "")
    parser.add_argument("--out", type=user_path, required=not default, metavar="DIR", help=purpose)
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results there")


@contextmanager
def claimed(folder: Path, names: Iterable[str], overwrite: bool) -> Iterator[None]:
    """Make a folder for files with these names, and keep other commands out of it."""
    new = not folder.exists()
    if not (new or folder.is_dir()):
        raise InputError(f"--out {folder} is not a folder")
    make_writable_folder(folder)
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        _lock(descriptor, folder)
        if new:
            stack.callback(_remove_if_empty, folder)
        earlier = [folder / name for name in names if (folder / name).exists()]
        if earlier and not overwrite:
            raise InputError(f"{earlier[0]} exists; choose another --out, or add --overwrite")
        yield


def beside_earlier(folder: Path, names: Iterable[str], prefix: str) -> Path:
    """Where the results of a command that fell short go: never in place of earlier ones."""
    earlier = any((folder / name).exists() for name in names)
    return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=folder)) if earlier else folder


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _lock(descriptor: int, folder: Path) -> None:
    with suppress(OSError):  # some network file systems cannot lock a folder
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another command is writing into {folder}") from None
