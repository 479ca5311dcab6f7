"""NumPy arrays on the host, and torch tensors on a card.

torch takes longer to import than a hundred frames take to track, so only a card brings it in.
"""

import math
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

Array = Any
"""Of either kind. The kernels also take the CPU tensors that `render()` is given."""
_CACHE_LINE = 64


class Device(NamedTuple):
    type: str
    card: int = 0

    def __str__(self) -> str:
        return f"cuda:{self.card}" if self.type == "cuda" else self.type


CPU = Device("cpu")
CARD = Device("cuda")


def torch() -> Any:
    return import_module("torch")


def is_tensor(array: Array) -> bool:
    return not isinstance(array, np.ndarray)


def on_card(array: Array) -> bool:
    return is_tensor(array) and array.is_cuda


def device_of(array: Array) -> Device:
    return Device(array.device.type, array.device.index or 0) if is_tensor(array) else CPU


def library(array: Array) -> Any:
    """NumPy or torch, for the functions that they share."""
    return torch() if is_tensor(array) else np


def empty(device: Device, *shape: int) -> Array:
    """float32. A vector that straddles two cache lines takes twice as long to load."""
    if device != CPU:
        return torch().empty(shape, dtype=torch().float32, device=str(device))
    room = np.empty(4 * math.prod(shape) + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float32, room, -address(room) % _CACHE_LINE)


def zeros(device: Device, *shape: int) -> Array:
    array = empty(device, *shape)
    array[...] = 0
    return array


def address(array: Array) -> int:
    return array.data_ptr() if is_tensor(array) else array.ctypes.data


def size(array: Array) -> int:
    return math.prod(array.shape)


def to_host(array: Array) -> np.ndarray:
    """It waits for a card. transfers.py has the copies that do not."""
    return array.detach().cpu().numpy() if is_tensor(array) else array
