"""The files that make up a bag. Its metadata.yaml is not needed: a killed recorder writes none."""

import re
from contextlib import suppress
from pathlib import Path

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.text_file import list_folder, read_text

BAG_SUFFIXES = (".bag", ".db3", ".mcap")
METADATA = "metadata.yaml"
_MAX_METADATA_BYTES = 16 * 2**20
_NAME = re.compile(
    r"(?P<series>.*?)(?:(?:_?\d{4}(?:-\d\d){5})?_(?P<part>\d{1,9}))?"
    r"(?P<kind>\.bag|\.db3|\.mcap)(?:\.active|\.zstd)?",
    re.DOTALL,
)
"""ROS 1 puts the time into each part's name, and `.active` after the one that it is writing."""


def find_bag_files(path: Path) -> list[Path]:
    """In the order of recording; none if `path` is no bag."""
    folder = path.parent if path.name == METADATA else path
    if not folder.is_dir():
        return [path] if kind_of(path) and path.is_file() else []
    files = [each for each in list_folder(folder) if kind_of(each) and each.is_file()]
    # A recorder that was killed while compressing a file leaves both.
    files = [each for each in files if each.suffix != ".zstd" or each.with_suffix("") not in files]
    if listed := {_series(name) for name in _listed(folder)}:
        files = [each for each in files if _series(each.name) in listed] or files
    if len({_series(each.name) for each in files}) > 1:
        raise several_bags(folder, files)
    return files


def several_bags(folder: Path, files: list[Path]) -> InputError:
    return InputError(
        f"{folder} holds {len(files)} bag files that are not one recording; name one, such as "
        f"{files[0]}"
    )


def kind_of(path: Path) -> str | None:
    """One of BAG_SUFFIXES."""
    return match["kind"] if (match := _NAME.fullmatch(path.name)) else None


def part_number(path: Path) -> int:
    match = _NAME.fullmatch(path.name)
    return int(match["part"] or 0) if match else 0


def count_missing(folder: Path, files: list[Path]) -> int:
    """Parts that the metadata lists, or that the others' numbers skip."""
    numbers = {part_number(each) for each in files}
    listed = {part_number(Path(name)) for name in _listed(folder)}
    return max(len(listed - numbers), max(numbers) - min(numbers) + 1 - len(numbers))


def _listed(folder: Path) -> list[str]:
    with suppress(InputError):
        text = read_text(folder / METADATA, _MAX_METADATA_BYTES)
        names = (line.strip(" -\"'").rpartition("/")[2] for line in text.splitlines())
        return [name for name in names if ": " not in name and _NAME.fullmatch(name[-255:])]
    return []


def _series(name: str) -> tuple[str, ...]:
    match = _NAME.fullmatch(name[-255:])
    return match.group("series", "kind") if match else ()
