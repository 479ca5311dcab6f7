"""Camera intrinsics as people keep them. They are read, never guessed."""

import re
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import Camera, has_real_lens
from cbknn_slam_core.io.files.headings import split_cells
from cbknn_slam_core.io.files.table import Table, read_table
from cbknn_slam_core.io.files.text_file import (
    MAX_MATRIX_BYTES,
    SEPARATORS,
    ErrorCell,
    list_folder,
    read_lines,
    read_matrix,
    read_rows,
)
from cbknn_slam_core.io.files.yaml_file import MAX_YAML_BYTES, read_json, read_mapping
from cbknn_slam_core.io.images.depth_unit import DepthUnit
from cbknn_slam_core.io.images.intrinsics_formats import in_common_names
from cbknn_slam_core.io.images.rectify import Calibration
from cbknn_slam_core.io.lenses.fields import is_lens_field, read_lens
from cbknn_slam_core.io.lenses.files import named_like_a_lens, read_lens_file
from cbknn_slam_core.io.lenses.models import FISHEYE, STANDARD, UnusableLens, plain

FLAG = "--intrinsics"
HOW_TO_GIVE = f"give {FLAG} FX,FY,CX,CY"
_POINTS = "; write decimals with a point"
_YAML = (".yaml", ".yml")
_TABLES = (".txt", ".csv")
_SUFFIXES = (*_TABLES, ".json", *_YAML)
_PINHOLE = ("fx", "fy", "cx", "cy")
_OPTIONAL_COLUMNS = ("width", "height", "skew", "depth_scale")
_LIKELY_NAME = re.compile(r"intrinsic|calib|^cam|camera|^k$|_k$", re.IGNORECASE)
_OTHER_NAME = re.compile(r"extrinsic|traj|pose", re.IGNORECASE)
_CAMERA_COLUMN = re.compile("(cam|camera|sensor|stream)(id|name|index)?")
_MAX_BREATHING = 0.05
"""The share of the focal length by which focusing may change one camera's intrinsics."""
_MIN_FOCAL_LENGTH = 10
"""Pixels. Four lens terms are smaller, which tells them from fx, fy, cx, cy."""


class SeveralCameras(InputError):
    """One table describes more than one camera."""


@dataclass(frozen=True)
class Intrinsics:
    pinhole: tuple[float, ...]
    """fx, fy, cx, cy in pixels."""
    source: str = field(compare=False)
    size: tuple[int, int] | None = field(default=None, compare=False)
    """The width and height that they are for, where the source says."""
    distortion: tuple[float, ...] = ()
    model: str = STANDARD
    depth_scale: float | None = None
    """Depth units per metre, where the source says."""
    skew: float = 0.0
    """In pixels."""

    @property
    def has_lens(self) -> bool:
        return bool(self.distortion) or self.model == FISHEYE

    def depth_unit(self) -> DepthUnit | None:
        return DepthUnit(self.depth_scale, file=self.source) if self.depth_scale else None

    def calibration(self, image: np.ndarray) -> Calibration:
        """The camera that took this image, unless the two cannot belong together."""
        height, width = image.shape[:2]
        fx, fy, cx, cy = self.pinhole
        if self.size not in (None, (width, height)):
            size = "x".join(map(str, self.size or ()))
            raise InputError(
                f"the images are {width}x{height}, but the intrinsics of {self.source} are for "
                f"{size}; {HOW_TO_GIVE}"
            )
        # A principal point far from the centre nearly always means that the images were resized.
        reach = 0.5 if self.size or self.source == FLAG else 0.15
        centred = abs(cx / width - 0.5) <= reach and abs(cy / height - 0.5) <= reach
        if not (centred and has_real_lens(fx, fy, width)):
            raise InputError(
                f"{self.source}: fx={fx:g}, fy={fy:g}, cx={cx:g}, cy={cy:g} do not fit images of "
                f"{width}x{height}; {HOW_TO_GIVE} in their pixels"
            )
        camera = Camera(fx, fy, cx, cy, width, height)
        return Calibration(camera, self.distortion, self.model, self.skew / fx)


def parse_intrinsics(text: str) -> Intrinsics:
    """From the command line: four numbers, or a file."""
    try:
        fx, fy, cx, cy = map(float, re.split(SEPARATORS, text.strip()))
    except ValueError:
        if Path(text).suffix.lower() in _SUFFIXES:
            return read_intrinsics(Path(text))
        raise InputError(f"{FLAG} takes FX,FY,CX,CY or a file, not {text!r}") from None
    return Intrinsics((fx, fy, cx, cy), FLAG)


def read_intrinsics(path: Path) -> Intrinsics:
    """From a matrix or a table as text, or from the JSON or YAML of a program that we know."""
    return _with_lens_file(_read_alone(path), path)


def _read_alone(path: Path) -> Intrinsics:
    if path.suffix.lower() in _TABLES:
        return intrinsics_of(_read_table(path), path)
    long = (
        path.suffix.lower() == ".json" and path.is_file() and path.stat().st_size > MAX_YAML_BYTES
    )
    return intrinsics_of(read_json(path) if long else read_mapping(path), path)


def intrinsics_of(content: dict[str, Any] | list[float], path: Path) -> Intrinsics:
    try:
        fields = in_common_names(content) if isinstance(content, dict) else {"K": content}
        return _from_mapping(fields, str(path))
    except UnusableLens as error:
        raise UnusableLens(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path} holds no intrinsics: {error} is missing; {HOW_TO_GIVE}") from None
    except (TypeError, ValueError, OverflowError, AttributeError) as error:
        raise InputError(f"{path} holds no intrinsics: {error}") from None


def find_intrinsics(folder: Path, depth: bool = False, optional: bool = False) -> Intrinsics | None:
    """The colour or depth camera's, from the files in a folder or its `intrinsic` subfolder.

    If they are `optional`, files that only might have held them are passed over in silence.
    """
    found, errors = [], []
    for path in _candidates(folder, depth):
        try:
            found.append(read_intrinsics(path))
        except InputError as error:
            surely_ours = isinstance(error, UnusableLens | ErrorCell | SeveralCameras)
            if surely_ours or "intrinsic" in path.name.lower():
                raise
            errors.append(str(error))
    if errors and not found and not optional:
        causes = (error.removesuffix(f"; {HOW_TO_GIVE}") for error in errors[:3])
        raise InputError(f"no intrinsics: {'; '.join(causes)}; {HOW_TO_GIVE}")
    if any(not _agree(one, other) for one, other in combinations(found, 2)):
        names = " and ".join(each.source for each in found)
        raise InputError(f"{names} give different intrinsics; choose with {FLAG} FILE")
    return max(found, key=lambda each: (each.has_lens, each.size is not None), default=None)


def _read_table(path: Path) -> dict[str, Any] | list[float]:
    """A matrix; or numbers with their names, which stand above them or before them."""
    rows = list(read_rows(path, MAX_MATRIX_BYTES))
    if not rows:
        raise InputError(f"{path} holds no intrinsics: it is empty")
    lines = [(place, _words(row)) for place, row in rows]
    words = next((words for _, words in lines if "fx" in words), None)
    if words is None:
        # A comment is a heading only if it has a name for each of the numbers in a row.
        comments = (_words(line.comment) for line in read_lines(path, MAX_MATRIX_BYTES))
        width = len(lines[0][1])
        words = next((x for x in comments if set(x) >= set(_PINHOLE) and len(x) == width), None)
    if words is None:
        return read_matrix(path)
    if not all(word[0].isalpha() for word in words):
        return _named_values(lines)
    names = [x for x in words if x in (*_PINHOLE, *_OPTIONAL_COLUMNS) or is_lens_field(x)]
    last = dict(zip(words, split_cells(rows[-1][1]), strict=False))
    texts = {name: last[name] for name in names if last.get(name, "")[:1].isalpha()}  # a model's
    names = list(dict.fromkeys([*_PINHOLE, *(name for name in names if name not in texts)]))
    table = read_table(path, " ".join(map(plain, names)), MAX_MATRIX_BYTES, headed=True)
    _check_one_camera(path, table, words, dict(rows))
    return texts | dict(zip(names, np.median(table.rows, axis=0).tolist(), strict=True))


def _check_one_camera(path: Path, table: Table, heading: list[str], rows: dict[str, str]) -> None:
    """A table may have a row for each frame, but not for each camera."""
    labels = {
        " ".join(
            cell
            for name, cell in zip_longest(heading, split_cells(rows[place]), fillvalue="")
            if _CAMERA_COLUMN.fullmatch(plain(name))
            or re.search("(?i)^(colou?r|rgb|depth|ir|infra|left|right|cam)[a-z_]*[0-9]?$", cell)
        )
        for place in table.places
    }
    low, high = np.percentile(table.rows[:, :4], [10, 90], axis=0)
    labelled = len(labels) > 1 and np.ptp(table.rows, axis=0).any()
    if labelled or (high - low).max() > _MAX_BREATHING * abs(high[0]):
        names = f" ({', '.join(sorted(labels))[:60]})" if labelled else ""
        raise SeveralCameras(
            f"{path} has rows of several cameras{names}; keep the colour camera's, and move "
            f"the depth camera's to depth_intrinsics{path.suffix}"
        )


def _words(row: str) -> list[str]:
    return re.findall(r'[^\s,;:="]+', re.sub(r"[(\[](px|pixels?)[)\]]", "", row.lower()))


def _named_values(lines: list[tuple[str, list[str]]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for place, words in lines:
        for name, value in pairwise(words):
            if not (name[0].isalpha() or value[0].isalpha()):
                raise InputError(f"{place}: expected a name and one number, with a decimal point")
            if name[0].isalpha() and not (value[0].isalpha() and is_lens_field(value)):
                earlier = values.setdefault(name, value)
                if earlier != value and (name in _PINHOLE or is_lens_field(name)):
                    raise InputError(f"{place}: {name} is given twice; keep one camera")
    return values


def _with_lens_file(camera: Intrinsics, path: Path) -> Intrinsics:
    """People who save OpenCV's matrix as text save its distortion beside it, as dist_coeffs.txt."""
    if camera.distortion:
        return camera
    beside = [each for each in list_folder(path.parent) if each != path and _is_lens_file(each)]
    cameras = [
        replace(camera, model=lens[0], distortion=lens[1], source=f"{path} and {each.name}")
        for each in beside
        if (lens := read_lens_file(each, path, camera.model))
    ]
    if any(not _agree(one, other) for one, other in combinations(cameras, 2)):
        names = " and ".join(each.name for each in beside)
        raise UnusableLens(f"{names} beside {path} give different lenses; keep one")
    return cameras[0] if cameras else camera


def _is_lens_file(path: Path) -> bool:
    """A file such as matrix_and_distortion.json holds a whole camera."""
    if not named_like_a_lens(path):
        return False
    try:
        return not min(_read_alone(path).pinhole[:2]) > _MIN_FOCAL_LENGTH
    except InputError as error:
        return not isinstance(error, UnusableLens)


def _agree(a: Intrinsics, b: Intrinsics) -> bool:
    """A file that says nothing of the lens agrees with any."""
    terms = zip_longest(a.distortion, b.distortion, fillvalue=0)
    alike = (a.model == FISHEYE) == (b.model == FISHEYE) and all(
        abs(x - y) < 1e-3 for x, y in terms
    )
    same_lens = alike or not (a.has_lens and b.has_lens)
    return same_lens and np.allclose(a.pinhole, b.pinhole, atol=0.1, equal_nan=True)


def _candidates(folder: Path, depth: bool) -> list[Path]:
    """Any YAML file, since ROS names a calibration after its camera; others by their names."""
    paths = list_folder(folder)
    for inner in [path for path in paths if _LIKELY_NAME.search(path.name) and path.is_dir()]:
        paths += [path for path in list_folder(inner) if not path.stem[0].isdigit()]
    paths = [
        path
        for path in paths
        if path.suffix.lower() in _SUFFIXES
        and ("depth" in path.stem.lower()) == depth
        and not _OTHER_NAME.search(path.name)
        and (path.suffix in _YAML or path.parent != folder or _LIKELY_NAME.search(path.stem))
    ]
    # With no camera beside it, intrinsics_and_distortion.txt is a faulty camera, and no lens.
    cameras = [path for path in paths if not _is_lens_file(path)]
    return cameras or [path for path in paths if "intrinsic" in path.name.lower()]


def _from_mapping(fields: dict[str, Any], source: str) -> Intrinsics:
    if "fx" in fields:
        cx, cy = _field(fields, "cx", "ppx"), _field(fields, "cy", "ppy")
        pinhole, _ = _pinhole([fields["fx"], fields["fy"], cx, cy])
        skew = float(fields.get("skew", 0))
    else:
        pinhole, skew = _pinhole(_field(fields, "camera_matrix", "intrinsic_matrix", "K", "k"))
    width = _field(fields, "width", "image_width", "w", default=0)
    height = _field(fields, "height", "image_height", "h", default=0)
    model, terms = read_lens(fields)
    if not terms and fields.keys() & {"projection_matrix", "P", "p"}:
        model = STANDARD  # ROS takes terms that are all zero for a pinhole, whatever the model
    scale = float(_field(fields, "depth_scale", default=0))
    if not 0 <= scale < np.inf:
        raise ValueError(f"a depth scale of {scale} is impossible")
    return Intrinsics(
        pinhole,
        source,
        (int(float(width)), int(float(height))) if width and height else None,
        terms,
        model,
        max(scale, 1 / scale) if scale else None,  # the RealSense SDK gives metres per unit
        skew,
    )


def _field(fields: dict[str, Any], *names: str, default: Any = None) -> Any:
    """The value under the first of these names. ROS and OpenCV wrap a matrix in `data`."""
    value = next((fields[name] for name in names if name in fields), default)
    if value is None:
        raise KeyError(names[0])
    return value["data"] if isinstance(value, dict) else value


def _pinhole(values: Any) -> tuple[tuple[float, ...], float]:
    """fx, fy, cx, cy and the skew, from the four or from a 3x3, 3x4 or 4x4 matrix in any order."""
    numbers = np.array(values, float).ravel()
    if len(numbers) == 4:
        return tuple(numbers.tolist()), 0.0
    if len(numbers) not in (9, 12, 16):
        raise ValueError(f"expected a 3x3 or 4x4 matrix, found {len(numbers)} numbers{_POINTS}")
    K = numbers.reshape(-1, 3 if len(numbers) == 9 else 4)[:3, :3]
    K = K.T if K[2, :2].any() else K
    if K[2].tolist() != [0, 0, 1] or K[1, 0] != 0:
        raise ValueError("a camera matrix is [fx 0 cx; 0 fy cy; 0 0 1]" + _POINTS)
    return tuple(K[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()), float(K[0, 1])
