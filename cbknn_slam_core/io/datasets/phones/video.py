"""A video's pictures by their numbers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import check_image_size
from cbknn_slam_core.io.files.text_file import located

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer


class Video:
    """A picture's number is its rank among the times of all that the file stores.

    So a picture that cannot be decoded does not shift the later ones, and neither does one that
    the phone left out of its steady rate.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with _opened(path) as (container, stream):
            self.rate = float(stream.average_rate or 0)
            times = [packet.pts for packet in container.demux(stream) if packet.pts is not None]
            stated = stream.frames
        if len(set(times)) < max(len(times), stated, 1):
            raise _damaged(path)
        self._numbers = {time: number for number, time in enumerate(sorted(times))}
        self._rewind()

    def _rewind(self) -> None:
        self._pictures = _decoded(self.path, self._numbers)
        self._picture: VideoFrame | None = None
        self._number = self._asked = -1

    def __len__(self) -> int:
        return len(self._numbers)

    def read(self, number: int) -> np.ndarray:
        """(H, W, 3) uint8 RGB, not turned upright: depth does not turn either."""
        if number < self._asked:
            self._rewind()
        self._asked = number
        while self._number < number:
            self._number, self._picture = next(self._pictures, (len(self), None))
        if self._number != number or self._picture is None:
            raise InputError(f"{self.path}: picture {number} is damaged")
        with located(self.path):
            check_image_size(self._picture.width, self._picture.height)
        return self._picture.to_ndarray(format="rgb24").copy()


def _decoded(path: Path, numbers: dict[int, int]) -> Iterator[tuple[int, "VideoFrame | None"]]:
    """The pictures that can be decoded, after their numbers."""
    import av

    with _opened(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                yield from ((numbers[x.pts], x) for x in stream.decode(packet) if x.pts in numbers)


@contextmanager
def _opened(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    import av  # only here, since it is slow to load

    try:
        with av.open(
            str(path.absolute()),
            format="mp4",  # FFmpeg would go by the content, and follow a playlist to other files
            # Stray Scanner times its first picture before the video's start, which hides it.
            container_options={"ignore_editlist": "1"},
        ) as container:
            stream = next(iter(container.streams.video), None)
            if stream is None or stream.codec_context is None:
                raise _damaged(path)
            with located(path):
                check_image_size(stream.codec_context.width, stream.codec_context.height)
            yield container, stream
    except (av.FFmpegError, UnicodeDecodeError):
        raise _damaged(path) from None


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged, or is no MP4 video; if the app was stopped while recording, the video "
        "was never finished"
    )
