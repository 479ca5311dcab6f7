"""Decoding on another thread, a few frames ahead of their use."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.io.sequence import Sequence

_AHEAD_PIXELS = 32 * 640 * 480


def read_ahead(
    sequence: Sequence, indices: Iterable[int]
) -> Generator[Frame | InputError, None, None]:
    """Each frame in turn, or the reason why it cannot be used."""
    ahead = min(32, 1 + _AHEAD_PIXELS // (sequence.camera.width * sequence.camera.height))
    decoder = ThreadPoolExecutor(1, "decoder")
    requests = (decoder.submit(frame_or_fault, sequence, index) for index in indices)
    try:
        pending: deque[Future[Frame | InputError]] = deque(islice(requests, ahead))
        while pending:
            pending.extend(islice(requests, 1))
            yield pending.popleft().result()
    finally:
        decoder.shutdown(cancel_futures=True)


def frame_or_fault(sequence: Sequence, index: int) -> Frame | InputError:
    try:
        return sequence.read(index)
    except InputError as error:
        return InputError(str(error))  # without the traceback, which holds the images
