"""Copies between the host and a card that do not stop the host. On the CPU they are no copies.

`.to()` and `.cpu()` each wait for the stream. These go through pinned memory, so that all that was
asked for arrives within the next wait. They do without torch's `non_blocking`, for on a card that
has failed, freeing pinned memory that torch has copied aborts the process.
"""

import threading
from collections import defaultdict, deque
from typing import Any

import numpy as np
import torch

from cbknn_slam_core.backend.kernels import native

_in_flight: dict[Any, deque[tuple[Any, torch.Tensor]]] = defaultdict(deque)
"""By stream: pinned memory, held until the event after its copy."""
_lock = threading.Lock()


class Download:
    """A tensor as it is after the work queued so far. Any thread may take the result."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._host, self._event = tensor, None
        if tensor.is_cuda:
            self._host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
            self._stream = torch.cuda.current_stream(tensor.device)
            self._event = _copy(self._host, tensor.contiguous())

    def result(self) -> torch.Tensor:
        """Pinned memory is scarce: copy what is to be kept."""
        if (event := self._event) is not None and not event.query():
            self._stream.record_event().synchronize()  # and so for later downloads too
        self._event = None
        return self._host


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    if tensor.is_cuda or device.type == "cpu":
        return tensor
    pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
    _copy(target := torch.empty(tensor.shape, dtype=tensor.dtype, device=device), pinned)
    return target


def moved_to(planes: torch.Tensor, device: torch.device) -> torch.Tensor:
    """For an image, which on a card remembers the host's copy for `on_host`."""
    if planes.is_cuda == (device.type == "cuda"):
        return planes
    if planes.is_cuda:
        return torch.from_numpy(on_host(planes).copy())
    _copies(target := upload(planes, device))[1] = Download(planes)
    return target


def request(planes: torch.Tensor, step: int = 1) -> None:
    """Start what `on_host` would wait for."""
    if planes.is_cuda and not _copies(planes).keys() & {1, step}:
        _copies(planes)[step] = Download(_thinned(planes, step))


def on_host(planes: torch.Tensor, step: int = 1) -> np.ndarray:
    """The middle pixel of each `step` x `step`, of a finished image (..., H, W). A card is asked
    only once. Not to be written to."""
    if not planes.is_cuda:
        return _thinned(planes.numpy(), step)
    request(planes, step)
    if step in (copies := _copies(planes)):
        return copies[step].result().numpy()
    return _thinned(copies[1].result().numpy(), step)


def _copies(planes: torch.Tensor) -> dict[int, Download]:
    """By step. They lapse if torch writes to it; a kernel's write goes unnoticed."""
    return vars(planes).setdefault(f"_host_copies_{planes._version}", {})


def _thinned(planes: Any, step: int) -> Any:
    return planes[..., step // 2 :: step, step // 2 :: step]


def _copy(target: torch.Tensor, source: torch.Tensor) -> Any:
    """Returns the event that follows it."""
    on_card, pinned = (target, source) if target.is_cuda else (source, target)
    stream = torch.cuda.current_stream(on_card.device)
    if size := pinned.numel() * pinned.element_size():
        card = on_card.device.index
        native.cuda_copy(target.data_ptr(), source.data_ptr(), size, card, stream.cuda_stream)
    event = stream.record_event()
    with _lock:
        held = _in_flight[stream]
        while held and held[0][0].query():
            held.popleft()
        held.append((event, pinned))
    return event
