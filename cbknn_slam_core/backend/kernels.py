"""The native extension, bound to a device. Arrays become addresses here."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from cbknn_slam_core.backend import arrays
from cbknn_slam_core.backend.arrays import Array, Device, torch
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import Camera

native: Any = import_module("cbknn_slam_core._native")

NEAR = 0.1
"""Metres. The rasterizer's definition skips Gaussians that are nearer."""


def has_cuda_driver() -> bool:
    """Without one there is no card, and no need to import torch and ask."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def cuda_problem(index: int = 0) -> str:
    """Why CUDA cannot be used, or an empty string."""
    if not torch().cuda.is_available():
        built = torch().version.cuda is not None
        return "torch finds no CUDA card" if built else "the installed torch is a CPU-only build"
    return native.cuda_problem(index)


def is_card_failure(error: Exception) -> bool:
    """torch and our kernels both raise built-in errors that name CUDA."""
    return isinstance(error, RuntimeError | MemoryError) and "CUDA" in str(error)


def open_kernels(device: Device, threads: int) -> Any:
    if device.type == "cpu":
        return native.cpu_backend(native.cpu_targets()[0], threads)
    if device.type != "cuda":
        raise InputError(f"there is no back end for the device {device}; use cpu or cuda")
    if problem := cuda_problem(device.card):
        raise InputError(f"cannot use cuda: {problem}")
    return native.cuda_backend(device.card)


def native_camera(camera: Camera, near: float = NEAR) -> Any:
    pinhole = camera.fx, camera.fy, camera.cx, camera.cy
    return native.Camera(*pinhole, camera.width, camera.height, near)


class Backend:
    """Kernels with their own threads or CUDA stream. Use them inside `running()`."""

    def __init__(
        self, device: Device, threads: int = 1, urgent: bool = False, near: float = NEAR
    ) -> None:
        """A map from a close-range camera needs a `near` below the definition's."""
        self.device, self.near = device, min(near, NEAR)
        self.kernels = open_kernels(device, threads)
        self._lock = threading.RLock()
        self._stream = None
        if device.type == "cuda":
            self._stream = torch().cuda.Stream(str(device), priority=-1 if urgent else 0)
            self.kernels.set_stream(self._stream.cuda_stream)

    def queued(self) -> Any:
        """Marks the calling thread's work so far, for handing tensors over from inside a block."""
        if self._stream is None:
            return None
        return torch().cuda.current_stream(str(self.device)).record_event()

    @contextlib.contextmanager
    def running(self, after: Any = None, wait: bool = True) -> Iterator[None]:
        """Work in here follows the caller's earlier work and `after`, a mark from `queued`. With
        `wait` it is complete when the block ends, so its tensors can pass to another stream.

        Hold tensors from another stream until then. `record_stream` is no substitute: on a card
        that has failed, freeing a tensor so marked aborts the process."""
        with self._lock:
            if self._stream is None:
                yield
                return
            self._stream.wait_stream(torch().cuda.current_stream(str(self.device)))
            if after is not None:
                self._stream.wait_event(after)
            with torch().cuda.stream(self._stream):
                try:
                    yield
                finally:
                    if wait:
                        self._stream.record_event().synchronize()

    def empty(self, *shape: int) -> Array:
        return arrays.empty(self.device, *shape)

    def address(self, array: Array, size: int, dtype: str = "float32") -> int:
        """Native code trusts this to be `size` contiguous elements on our device."""
        if arrays.is_tensor(array):
            packed = array.is_contiguous() and array.dtype == getattr(torch(), dtype)
        else:
            packed = array.flags.c_contiguous and array.dtype == dtype
        device = arrays.device_of(array)
        if not (packed and arrays.size(array) == size and device == self.device):
            raise ValueError(
                f"expected {size} contiguous {dtype} values on {self.device}, "
                f"got {tuple(array.shape)} {array.dtype} on {device}"
            )
        return arrays.address(array)
