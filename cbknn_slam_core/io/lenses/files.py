"""Lens terms that are saved in a file of their own, such as dist_coeffs.txt beside K.txt."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.text_file import MAX_MATRIX_BYTES, read_bytes, read_matrix, read_text
from cbknn_slam_core.io.files.yaml_file import read_mapping
from cbknn_slam_core.io.lenses.fields import TERM_LIST, read_lens
from cbknn_slam_core.io.lenses.models import FISHEYE, UnusableLens

_SUFFIXES = (".txt", ".csv", ".json", ".yaml", ".yml", ".npy")
_UNREAD_SUFFIXES = (".npz", ".pkl", ".pickle", ".xml", ".mat")
_COMMON_WORD = re.compile(
    "cam|camera|calib|calibration|colou?r|rgbd?|lens|intrinsics?|k|mtx|matrix|param(eter)?s|vector"
    "|opencv|cv2?"
)
_CAMERA_WORDS = {"depth", "ir", "infrared", "right"}


def named_like_a_lens(path: Path) -> bool:
    known = path.suffix.lower() in (*_SUFFIXES, *_UNREAD_SUFFIXES)
    return known and any(map(TERM_LIST.fullmatch, _words(path)))


def read_lens_file(path: Path, camera: Path, model: str) -> tuple[str, tuple[float, ...]] | None:
    """The model and terms, unless the file is not about the camera in the file `camera`."""
    own, cameras = _owner(path), _owner(camera)
    if own & _CAMERA_WORDS != cameras & _CAMERA_WORDS:
        return None
    if any(map(str.isdigit, own - cameras)) and any(map(str.isdigit, cameras - own)):
        return None  # as D2.txt beside K1.txt
    fisheye = model == FISHEYE or "fisheye" in own | cameras
    try:
        lens = read_lens(({"model": FISHEYE} if fisheye else {}) | _fields(path))
    except InputError as error:
        if own <= cameras or re.search("distort|coef", path.stem.lower()):
            raise UnusableLens(f"the lens in {path}: {error}") from None
        return None  # such as dist_to_wall.txt
    if lens[1] and not own <= cameras:
        raise UnusableLens(
            f"{path} may be the lens of {camera.name}; call it dist_coeffs{path.suffix} if it is, "
            "or move it away"
        )
    return lens if lens[1] else None


def _words(path: Path) -> list[str]:
    """A camera's number is a word, but the digits of a product such as D435 are not."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d(?!\d))", " ", path.stem)
    return re.findall(r"[^\W_]+", re.sub(r"rgb[\W_]d\b", "rgbd", name.lower()))


def _owner(path: Path) -> set[str]:
    """The words of a file's name that tell one camera from another."""
    return {x for x in _words(path) if not (_COMMON_WORD.fullmatch(x) or TERM_LIST.fullmatch(x))}


def _fields(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(f"a {suffix} file is not read; save the terms as dist_coeffs.txt instead")
    if suffix in (".txt", ".csv"):
        return {"dist_coeffs": read_matrix(path)}
    if suffix == ".npy":
        data = io.BytesIO(read_bytes(path, MAX_MATRIX_BYTES))
        try:
            return {"dist_coeffs": np.lib.format.read_array(data, allow_pickle=False).tolist()}
        except Exception:  # a damaged header raises errors of many kinds
            raise InputError("it is not a NumPy array of numbers") from None
    if (text := read_text(path, MAX_MATRIX_BYTES)).lstrip().startswith("["):
        return {"dist_coeffs": text}
    return {"dist_coeffs": read_mapping(path)}
