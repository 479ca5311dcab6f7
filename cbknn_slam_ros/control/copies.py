"""Copies of a map file, made before it is saved over."""

import fcntl
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from cbknn_slam_core.io.files.atomic import atomic_write, make_writable_folder
from cbknn_slam_core.map.storage.zip_log import committed

KEPT_BACKUPS = 3


@contextmanager
def saving_in(folder: Path) -> Iterator[None]:
    """Nodes that share a folder take turns, so that none saves between another's look at a file
    and its save."""
    make_writable_folder(folder)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def free_name(path: Path) -> Path:
    """NAME.1.cbknn, or the next that does not exist."""
    names = (path.with_name(f"{path.stem}.{n}{path.suffix}") for n in itertools.count(1))
    return next(name for name in names if not name.exists())


def set_aside(path: Path) -> Path:
    """For good: another map is taking the file's name."""
    return _copy(path, free_name(path))


def back_up(path: Path) -> Path:
    """As NAME.backup-1.cbknn and so on. The newest few stay, and the largest, which holds the
    detail that a map loses when it is thinned to fit its memory."""
    pattern = re.compile(rf"{re.escape(path.stem)}\.backup-(\d+){re.escape(path.suffix)}")
    found = filter(None, (pattern.fullmatch(each.name) for each in path.parent.iterdir()))
    numbered = sorted((int(match[1]), path.with_name(match[0])) for match in found)
    number = numbered[-1][0] + 1 if numbered else 1
    newest = _copy(path, path.with_name(f"{path.stem}.backup-{number}{path.suffix}"))
    backups = [*(backup for _, backup in numbered), newest]
    largest = max(backups, key=_content_bytes)
    for backup in set(backups[:-KEPT_BACKUPS]) - {largest}:
        backup.unlink()
    return newest


def _content_bytes(path: Path) -> int:
    """Not the file's size, which counts what later saves have replaced."""
    try:
        with committed(path) as (archive, _):
            return sum(entry.file_size for entry in archive.infolist())
    except BadZipFile:
        return 0


def _copy(source: Path, target: Path) -> Path:
    with source.open("rb") as original, atomic_write(target) as copy:
        shutil.copyfileobj(original, copy)
    shutil.copystat(source, target)
    return target
