"""Full-size keyframes, compressed once and kept in a temporary file until a save copies them."""

import errno
import os
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.compressed_pair import CompressedPair


class Archive:
    """The file has no name, so it goes with the process however that ends. One thread appends."""

    def __init__(self, budget: float) -> None:
        self._budget, self._size = budget, 0
        self._descriptor: int | None = None
        self.full = budget <= 0

    def append(self, pair: CompressedPair) -> "Original | None":
        """None once the budget or the disk is spent: mapping goes on without the originals."""
        with suppress(OSError):
            if self._size + len(pair.color) + len(pair.depth) <= self._budget:
                return self.adopt(pair)
        self.full = True
        return None

    def adopt(self, pair: CompressedPair) -> "Original":
        """Whatever the budget, since saving a loaded map must not lose what it held."""
        data, start = pair.color + pair.depth, self._size
        if os.pwrite(self._open(), data, start) < len(data):
            raise OSError(errno.ENOSPC, f"no room for its images in {tempfile.gettempdir()}")
        self._size += len(data)
        return Original(self, pair.camera, start, len(pair.color), len(pair.depth))

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._open(), size, start)

    def _open(self) -> int:
        if self._descriptor is None:
            with tempfile.TemporaryFile(prefix="cbknn-") as file:
                self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)
        return self._descriptor


@dataclass(frozen=True)
class Original:
    archive: Archive
    camera: Camera
    start: int
    color_size: int
    depth_size: int

    def read(self) -> CompressedPair:
        data = self.archive.read(self.start, self.color_size + self.depth_size)
        return CompressedPair(self.camera, data[: self.color_size], data[self.color_size :])
