"""Writing frames as a folder of images, or as a video."""

import errno
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.files.atomic import atomic_write
from cbknn_slam_core.io.images.image_codec import encode_png

COLOR, DEPTH = "color", "depth"
MIN_RATE, MAX_RATE = 1.0, 120.0
_MPEG4 = int.from_bytes(b"mp4v", "little")


def write_images(folder: Path, frames: Iterable[Frame]) -> int:
    """color/STAMP.png, and depth/STAMP.png in millimetres. Returns the number of frames."""
    for name in (COLOR, DEPTH):
        (folder / name).mkdir(exist_ok=True)
    count, writing = 0, None
    with ThreadPoolExecutor(1, "images") as writer:  # one frame is written while the next is made
        for frame in frames:
            if writing:
                writing.result()
            writing, count = writer.submit(_write_pair, folder, frame), count + 1
        if writing:
            writing.result()
    return count


def _write_pair(folder: Path, frame: Frame) -> None:
    units = np.rint(1000 * frame.depth)
    depth = np.where(units <= np.iinfo(np.uint16).max, units, 0).astype(np.uint16)
    for name, image in ((COLOR, frame.rgb), (DEPTH, depth)):
        with atomic_write(folder / name / f"{frame.stamp:.6f}.png") as file:
            file.write(encode_png(image))


def frame_rate(stamps: np.ndarray) -> float:
    """The mean rate, so that the video lasts as long as the motion did."""
    rate = (len(stamps) - 1) / max(float(np.ptp(stamps)), 1e-6)
    return round(float(np.clip(rate, MIN_RATE, MAX_RATE)), 2)


def write_video(path: Path, frames: Iterable[Frame], camera: Camera, rate: float) -> int:
    """MPEG-4, which every build of OpenCV with FFmpeg can write. Returns the number of frames."""
    # OpenCV opens the file itself, and takes the container from the suffix.
    partial = path.absolute().with_name(f".partial-{path.name}")
    size, count = (camera.width, camera.height), 0
    try:
        writer = cv2.VideoWriter(str(partial), cv2.CAP_FFMPEG, _MPEG4, rate, size)
        for frame in frames if writer.isOpened() else ():
            writer.write(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2BGR))
            count += 1
        writer.release()
        # The writer reports no failure, not even a full disk.
        if not count or cv2.VideoCapture(str(partial)).get(cv2.CAP_PROP_FRAME_COUNT) != count:
            raise OSError(errno.EIO, "OpenCV could not write the video", str(path))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count
