"""A video's pictures by their numbers."""

import os
from pathlib import Path

import cv2
import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import check_image_size
from cbknn_slam_core.io.files.text_file import located

_ONLY_ERRORS = 2
# OpenCV has moved this function, and its oldest versions lack it.
_set_log_level = getattr(getattr(cv2.utils, "logging", cv2), "setLogLevel", lambda level: level)


class Video:
    """Counts pictures from the start: a phone drops frames, so seeking by time would miss."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open()
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)

    def read(self, number: int) -> np.ndarray:
        """(H, W, 3) uint8 RGB."""
        if number < self._next:
            self._open()
        while self._next <= number:
            if not self._capture.grab():
                raise InputError(f"{self._path} ends after {self._next} pictures")
            self._next += 1
        decoded, bgr = self._capture.retrieve()
        if not decoded:
            raise InputError(f"{self._path}: picture {number} is damaged")
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    def _open(self) -> None:
        self._capture, self._next = cv2.VideoCapture(), 0
        with self._path.open("rb") as file:
            # FFmpeg goes by content, and would follow a playlist to other files.
            is_mp4 = file.read(8)[4:] == b"ftyp"
        # Stray Scanner times its first picture before the video's start, which would hide it
        # and shift all others. OpenCV takes FFmpeg's options in no other way.
        os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "ignore_editlist;1"
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: the refusal says it all
        level = _set_log_level(_ONLY_ERRORS)
        opened = is_mp4 and self._capture.open(str(self._path.absolute()), cv2.CAP_FFMPEG)
        _set_log_level(level)
        if not opened:
            raise InputError(
                f"{self._path} is damaged, or is no MP4 video; if the app was stopped while "
                "recording, the video was never finished"
            )
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # depth does not turn with it
        sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        with located(self._path):
            check_image_size(*(int(self._capture.get(side)) for side in sides))
