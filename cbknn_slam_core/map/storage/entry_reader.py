"""The entries of a map file, as checked values."""

import zipfile

import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.storage.map_manifest import Lens

_LEAST_VALID_FOCAL_LENGTH = 1e-3
_LARGEST = 1e18
"""Its square still fits single precision."""


class EntryReader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.read = archive.read

    def array(self, name: str, dtype: str, *shape: int) -> np.ndarray:
        values = np.frombuffer(self.read(name), dtype).reshape(shape).copy()
        if not (np.abs(values) < _LARGEST).all():
            raise ValueError(f"{name} holds a number that is not finite, or past {_LARGEST:g}")
        return values


def camera_of(lens: Lens) -> Camera:
    camera = Camera(*lens)
    if min(camera.fx, camera.fy) < _LEAST_VALID_FOCAL_LENGTH:
        raise ValueError("a keyframe has next to no focal length")
    return camera
