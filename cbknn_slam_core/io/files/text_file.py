"""Reading users' files and folders, within limits, with refusals that say where."""

import math
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cbknn_slam_core.errors import InputError

MAX_TABLE_BYTES = 256 * 2**20
MAX_MATRIX_BYTES = 64 * 1024
SEPARATORS = r"[\s,;]+"
_PADDING = " \t\xa0,;"
_TYPESET_MINUS = re.compile(r"\N{MINUS SIGN}(?=[\d.]+(?:[eE].?\d+)?(?:[\s,;\"\]]|$))")
_ERROR_CELL = re.compile(
    r'(?<![^\s,;:="])'
    r"(#[¡¿]?[^\W\d][\w/.]{0,30}[!?]?|#{5,}|(?:Err\w{0,3}|Fehler) ?: ?5\d\d)"
    r'(?![^\s,;"])'
)
_KNOWN_ERROR = re.compile(
    r"#(N/[ABDV]!?|NV|I/T|Н/Д|Δ/Υ|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI|.+/0!|[¡¿].+"  # noqa: RUF001
    r"|(VALUE|VALEUR|VALORE?|WERT|WAARDE|ЗНАЧ|REF|BEZUG|NUM|ZAHL|NULL|SPILL|CALC|ERROR)!"
    r"|(NAME|NOME?|NAAM|ИМЯ)\?)"
)
_SHORTEST_SENSOR_ROW = 7


class ErrorCell(InputError):
    """A spreadsheet wrote an error, such as #N/A, in place of a value."""


class Line(NamedTuple):
    place: str
    """The file and line, for messages."""
    row: str
    """With the separators of any empty cells at its start."""
    comment: str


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


def read_lines(path: Path, limit: int = MAX_TABLE_BYTES) -> Iterator[Line]:
    """Each line that is not blank."""
    for number, text in enumerate(read_text(path, limit).splitlines(), start=1):
        place, row, comment = f"{path}, line {number}", text, ""
        if "#" in text or ":" in text:
            mark = re.search(r'^[\s,;"]*#|\s#', text)
            start, end = mark.span() if mark else (len(text), len(text))
            if cell := _error_cell(text, end):
                raise ErrorCell(f"{place}: {cell} is a spreadsheet's error; mend or delete the row")
            row, comment = text[:start], text[end:]
        row = row.lstrip(" \xa0").rstrip(_PADDING) if row.strip(_PADDING + '"') else ""
        if row or comment:
            yield Line(place, _TYPESET_MINUS.sub("-", row), comment.strip(_PADDING + "#"))


def _error_cell(text: str, comment_start: int) -> str | None:
    """Most begin with #, like a comment. One in a language that we do not know counts only where
    it stands among the values of a row."""
    for match in _ERROR_CELL.finditer(text):
        if match.start() >= comment_start:
            break
        cell, after = match[1], re.findall(r'[^\s,;"]+', text[match.end() :][:200])
        if cell[0] != "#":
            return cell
        if cell != cell.upper() or (after and after[0].isalpha()):
            continue
        only_values = all(re.search(r"\d|^#", word) for word in after)
        marked = cell[-1] in "!?#"
        in_row = only_values and len(after) >= (1 if marked else _SHORTEST_SENSOR_ROW - 1)
        in_cell = text[: match.start()].endswith((",", ";"))
        if _KNOWN_ERROR.fullmatch(cell) or in_row or in_cell:
            return cell
    return None


def read_rows(path: Path, limit: int = MAX_TABLE_BYTES) -> Iterator[tuple[str, str]]:
    """Each line that is neither blank nor a comment, after its place for use in messages."""
    return ((x.place, x.row.lstrip(_PADDING)) for x in read_lines(path, limit) if x.row)


def not_numbers(place: str, row: str, meaning: str) -> InputError:
    commas = re.search(r"\d,\d", row) and re.search(r"\d[\s;]+-?\d", row)
    advice = "; write decimals with a point" if commas else ""
    return InputError(f"{place}: expected {meaning}, found {row[:80]!r}{advice}")


def parse_numbers(place: str, row: str, count: int, meaning: str) -> list[float]:
    """Exactly `count` finite numbers."""
    try:
        numbers = [float(word) for word in re.split(SEPARATORS, row)]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise not_numbers(place, row, meaning)
    return numbers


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
