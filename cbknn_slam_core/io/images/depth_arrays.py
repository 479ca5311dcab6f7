"""Depth kept as arrays: OpenEXR, and NumPy's .npy and .npz. Nothing is ever unpickled."""

import io
import zipfile
from typing import IO

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import check_image_size

ARRAY_SUFFIXES = (".exr", ".npy", ".npz")
MAX_EXR_SAMPLES = 2**27
"""Over all channels: as many floats as the largest image file holds."""
_EXR_CHANNELS = ("depth", "z", "y", "v", "r")
"""The likeliest first. Record3D writes into R; Blender into V, or into Z of a layer."""
_SKY = 65504
"""The largest half float. Where nothing is in view, renderers write that or more."""


def decode_array(data: bytes, suffix: str) -> np.ndarray:
    """(H, W) numbers, in the file's own unit; zero where a renderer saw nothing."""
    try:
        if suffix == ".exr":
            raw = _exr(data)
        else:
            raw = _npz(data) if suffix == ".npz" else _npy(io.BytesIO(data))
        return np.where(raw < _SKY, raw, np.zeros_like(raw)) if raw.dtype.kind == "f" else raw
    except InputError:
        raise
    except Exception:  # the decoders raise many unrelated types on damaged data
        raise InputError(f"the file is damaged, or is not a {suffix} file") from None


def _exr(data: bytes) -> np.ndarray:
    import OpenEXR

    parts = OpenEXR.File(io.BytesIO(data), header_only=True).parts
    samples = 0
    for part in parts:
        first, last = (corner.astype(int) for corner in part.header["dataWindow"])
        width, height = (last - first + 1).tolist()
        check_image_size(width, height)
        samples += width * height * len(part.header["channels"])
    if samples > MAX_EXR_SAMPLES:
        raise InputError(f"the EXR file is over the limit of {MAX_EXR_SAMPLES} samples")
    channels = OpenEXR.File(io.BytesIO(data), separate_channels=True).channels()
    if len(channels) == 1:
        return np.asarray(next(iter(channels.values())).pixels, np.float32)
    for word in _EXR_CHANNELS:
        for name, channel in channels.items():
            if word in name.lower().split("."):
                return np.asarray(channel.pixels, np.float32)
    raise InputError(f"none of the EXR channels {list(channels)[:8]} is named Z, Y, R or depth")


def _npz(data: bytes) -> np.ndarray:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        named = [name for name in names if "depth" in name.lower()]
        chosen = [name for name in named if name.lower() == "depth.npy"] or named or names
        if len(chosen) != 1:
            raise InputError(f"the file holds the arrays {names[:8]}; name one of them 'depth'")
        with archive.open(chosen[0]) as file:
            return _npy(file)


def _npy(file: IO[bytes]) -> np.ndarray:
    form = np.lib.format
    old = form.read_magic(file) == (1, 0)
    shape, _, dtype = (form.read_array_header_1_0 if old else form.read_array_header_2_0)(file)
    if dtype.kind not in "fiu":
        raise InputError("the array holds objects or text, not numbers; save a plain array")
    sides = [side for side in shape if side != 1]
    if len(sides) != 2:
        raise InputError(f"the array's shape is {shape[:8]}; save one (height, width) array a file")
    check_image_size(sides[1], sides[0])
    file.seek(0)
    return form.read_array(file, allow_pickle=False).reshape(sides)
