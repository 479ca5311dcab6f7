"""Reading users' files and folders, within limits, with refusals that say where."""

import math
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError

MAX_TABLE_BYTES = 256 * 2**20
MAX_MATRIX_BYTES = 64 * 1024
SEPARATORS = r"[\s,;]+"


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a file")
        if status.st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit // 1024} KiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{str(path)!r} is not a file name") from None


def read_text(path: Path, limit: int = MAX_TABLE_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_rows(path: Path, limit: int = MAX_TABLE_BYTES) -> Iterator[tuple[str, str]]:
    """Each line that is neither blank nor a comment, after its place for use in messages."""
    for number, line in enumerate(read_text(path, limit).splitlines(), start=1):
        if row := re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip(" \t\xa0,;"):
            yield f"{path}, line {number}", row


def parse_numbers(place: str, row: str, count: int, meaning: str) -> list[float]:
    """Exactly `count` finite numbers."""
    try:
        numbers = [float(word) for word in re.split(SEPARATORS, row)]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise InputError(f"{place}: expected {meaning}, found {row[:80]!r}")
    return numbers


def read_columns(path: Path, names: tuple[str, ...], limit: int = MAX_TABLE_BYTES) -> np.ndarray:
    """(rows, names) finite numbers, from a table whose heading names its columns."""
    rows = ((place, _cells(row)) for place, row in read_rows(path, limit))
    heading = next((cells for _, cells in rows if set(names) <= set(cells)), None)
    if heading is None:
        raise InputError(f"{path} has no heading with the columns {', '.join(names)}")
    columns, meaning = [heading.index(name) for name in names], f"numbers under {', '.join(names)}"
    table = []
    for place, cells in rows:
        if len(cells) > len(heading):
            raise InputError(f"{place}: {len(cells)} cells stand under {len(heading)} headings")
        if cells != heading:
            row = " ".join(cells[n] for n in columns if n < len(cells))
            table.append(parse_numbers(place, row, len(names), meaning))
    if not table:
        raise InputError(f"{path} has no rows under its heading")
    return np.array(table)


def _cells(row: str) -> list[str]:
    """A comma separates only where nothing else does, so that decimal commas show as faults."""
    separator = next((each for each in ";\t," if each in row), None)
    return [cell.strip(' "\xa0').lower() for cell in row.split(separator)]


def read_matrix(path: Path) -> list[float]:
    """Every number in a small file, row by row. Brackets, as NumPy prints them, are ignored."""
    numbers = []
    for place, row in read_rows(path, MAX_MATRIX_BYTES):
        try:
            numbers += [float(word) for word in re.findall(r'[^\s,;"\[\]]+', row)]
        except ValueError:
            raise InputError(f"{place}: expected numbers, found {row[:80]!r}") from None
    return numbers


def list_folder(folder: Path) -> list[Path]:
    """What a folder holds, in natural order (2 before 10), without hidden files."""
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(24), path.name))


@contextmanager
def located(place: object) -> Iterator[None]:
    """Say where a refusal arose: in which file, or on which topic."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
