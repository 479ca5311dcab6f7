"""Full-size keyframes, compressed once and kept in a temporary file until a save copies them."""

import errno
import os
import tempfile
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.compressed_pair import CompressedPair

Reader = Callable[[], CompressedPair]


@dataclass(frozen=True)
class Original:
    camera: Camera
    read: Reader
    """For any thread."""
    readable: Callable[[], bool] = lambda: True
    """False if it was left in a map file that has since been overwritten."""


class Archive:
    """One thread adds to it, and another compresses meanwhile."""

    def __init__(self, budget: float) -> None:
        self._budget, self._full = budget, budget <= 0
        self._file = _PairFile()
        self._thread = ThreadPoolExecutor(1, "archive")
        self._last: Future[Reader] | None = None

    def append(self, camera: Camera, rgb: np.ndarray, depth: np.ndarray) -> Original | None:
        """None once the budget or the disk is spent: mapping goes on without the originals.

        The images must not change afterwards.
        """
        if self._last:
            self._last.result()  # so that what is kept does not depend on the threads' timing
        if self._full:
            return None
        kept = self._last = self._thread.submit(self._keep, camera, rgb, depth)
        return Original(camera, lambda: kept.result()())

    def adopt(self, in_file: Original) -> Original:
        """For a loaded map, before any `append`. What finds no room stays in the map's file, so
        that saving it again loses nothing."""
        copy = self._store(in_file.read())
        return Original(in_file.camera, copy) if copy else in_file

    def _keep(self, camera: Camera, rgb: np.ndarray, depth: np.ndarray) -> Reader:
        """The one pair that finds no room has been promised, and stays in memory."""
        pair = CompressedPair.of(camera, rgb, depth)
        return self._store(pair) or (lambda: pair)

    def _store(self, pair: CompressedPair) -> Reader | None:
        with suppress(OSError):
            if self._file.size + len(pair.color) + len(pair.depth) <= self._budget:
                return self._file.write(pair)
        self._full = True
        return None


class _PairFile:
    """It has no name, so it goes with the process however that ends."""

    def __init__(self) -> None:
        self.size = 0
        self._descriptor: int | None = None

    def write(self, pair: CompressedPair) -> Reader:
        data, start = pair.color + pair.depth, self.size
        camera, split, size = pair.camera, len(pair.color), len(data)
        if os.pwrite(self._open(), data, start) < size:
            raise OSError(errno.ENOSPC, f"no room for its images in {tempfile.gettempdir()}")
        self.size += size

        def read() -> CompressedPair:
            stored = os.pread(self._open(), size, start)
            return CompressedPair(camera, stored[:split], stored[split:])

        return read

    def _open(self) -> int:
        if self._descriptor is None:
            with tempfile.TemporaryFile(prefix="cbknn-") as file:
                self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)
        return self._descriptor
