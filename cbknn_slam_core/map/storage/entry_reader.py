"""The entries of a map file, as checked values."""

import weakref
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.archive import Original
from cbknn_slam_core.map.compressed_pair import CompressedPair
from cbknn_slam_core.map.storage.map_manifest import Lens
from cbknn_slam_core.map.storage.zip_log import committed

_LEAST_VALID_FOCAL_LENGTH = 1e-3
_LARGEST = 1e18
"""Its square still fits single precision."""


class EntryReader:
    """The file stays open while anything refers to this, also if a save replaces it."""

    def __init__(self, path: Path | str) -> None:
        stack = ExitStack()
        self.archive, self.size = stack.enter_context(committed(path))
        weakref.finalize(self, stack.close)
        self.read = self.archive.read

    def array(self, name: str, dtype: str, *shape: int) -> np.ndarray:
        values = np.frombuffer(self.read(name), dtype).reshape(shape).copy()
        if not (np.abs(values) < _LARGEST).all():
            raise ValueError(f"{name} holds a number that is not finite, or past {_LARGEST:g}")
        return values

    def pair(self, camera: Camera, prefix: str) -> CompressedPair:
        return CompressedPair(
            camera, self.read(f"{prefix}color.jpg"), self.read(f"{prefix}depth.png")
        )

    def original(self, camera: Camera, prefix: str) -> Original:
        """It is read from the file each time."""

        def read() -> CompressedPair:
            try:
                return self.pair(camera, prefix)
            except (zipfile.BadZipFile, EOFError, OSError, ValueError) as error:
                raise InputError(
                    f"the map's file is corrupt, or was overwritten: {error}"
                ) from None

        def readable() -> bool:
            try:
                return bool(read())
            except InputError:
                return False

        return Original(camera, read, readable)


def camera_of(lens: Lens) -> Camera:
    camera = Camera(*lens)
    if min(camera.fx, camera.fy) < _LEAST_VALID_FOCAL_LENGTH:
        raise ValueError("a keyframe has next to no focal length")
    return camera
