"""Copies of a map file, made before it is saved over."""

import itertools
import re
import shutil
from pathlib import Path
from zipfile import BadZipFile

from cbknn_slam_core.io.files.atomic import atomic_write
from cbknn_slam_core.map.storage.zip_log import committed

KEPT_BACKUPS = 3


def set_aside(path: Path) -> Path:
    """For good, as NAME.1.cbknn and so on: another map is taking the file's name."""
    names = (path.with_name(f"{path.stem}.{n}{path.suffix}") for n in itertools.count(1))
    return _copy(path, next(name for name in names if not name.exists()))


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
