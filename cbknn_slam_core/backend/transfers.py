"""Copies between the host and a card that do not stop the host. On the CPU they are no copies.

`.to()` and `.cpu()` each wait for the stream. These go through pinned memory, so that all that was
asked for arrives within the next wait. They do without torch's `non_blocking`, for on a card that
has failed, freeing pinned memory that torch has copied aborts the process.
"""

import threading
from collections import defaultdict, deque
from typing import Any

import numpy as np

from cbknn_slam_core.backend.arrays import CPU, Array, Device, on_card, torch
from cbknn_slam_core.backend.kernels import native

_in_flight: dict[Any, deque[tuple[Any, Array]]] = defaultdict(deque)
"""By stream: pinned memory, held until the event after its copy."""
_lock = threading.Lock()


class Download:
    """An array as it is after the work queued so far. Any thread may take the result."""

    def __init__(self, array: Array) -> None:
        self._host, self._event = array, None
        if on_card(array):
            self._pinned = torch().empty(array.shape, dtype=array.dtype, pin_memory=True)
            self._stream = torch().cuda.current_stream(array.device)
            self._host, self._event = self._pinned.numpy(), _copy(self._pinned, array.contiguous())

    def result(self) -> np.ndarray:
        """Pinned memory is scarce: copy what is to be kept."""
        if (event := self._event) is not None and not event.query():
            self._stream.record_event().synchronize()  # and so for later downloads too
        self._event = None
        return self._host


def upload(array: Array, device: Device) -> Array:
    if on_card(array) or device == CPU:
        return array
    dtype = getattr(torch(), array.dtype.name)
    pinned = torch().empty(array.shape, dtype=dtype, pin_memory=True)
    pinned.numpy()[...] = array
    _copy(target := torch().empty(array.shape, dtype=dtype, device=str(device)), pinned)
    return target


def moved_to(planes: Array, device: Device) -> Array:
    """For an image, which on a card remembers the host's copy for `on_host`."""
    if on_card(planes) == (device.type == "cuda"):
        return planes
    if on_card(planes):
        return on_host(planes).copy()
    _copies(target := upload(planes, device))[1] = Download(planes)
    return target


def request(planes: Array, step: int = 1) -> None:
    """Start what `on_host` would wait for."""
    if on_card(planes) and not _copies(planes).keys() & {1, step}:
        _copies(planes)[step] = Download(_thinned(planes, step))


def on_host(planes: Array, step: int = 1) -> np.ndarray:
    """The middle pixel of each `step` x `step`, of a finished image (..., H, W). A card is asked
    only once. Not to be written to."""
    if not on_card(planes):
        return _thinned(planes, step)
    request(planes, step)
    if step in (copies := _copies(planes)):
        return copies[step].result()
    return _thinned(copies[1].result(), step)


def _copies(planes: Array) -> dict[int, Download]:
    """By step. They lapse if torch writes to it; a kernel's write goes unnoticed."""
    return planes.__dict__.setdefault(f"_host_copies_{planes._version}", {})


def _thinned(planes: Any, step: int) -> Any:
    return planes[..., step // 2 :: step, step // 2 :: step]


def _copy(target: Array, source: Array) -> Any:
    """Returns the event that follows it."""
    remote, pinned = (target, source) if target.is_cuda else (source, target)
    stream = torch().cuda.current_stream(remote.device)
    if size := pinned.numel() * pinned.element_size():
        card = remote.device.index
        native.cuda_copy(target.data_ptr(), source.data_ptr(), size, card, stream.cuda_stream)
    event = stream.record_event()
    with _lock:
        held = _in_flight[stream]
        while held and held[0][0].query():
            held.popleft()
        held.append((event, pinned))
    return event
