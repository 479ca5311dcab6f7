"""Stray Scanner: rgb.mp4, depth/ and confidence/, camera_matrix.csv, odometry.csv and imu.csv."""

from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.io.datasets.image_files import FileFrames, FilePair, Layout, open_files
from cbknn_slam_core.io.datasets.image_folder import ASSUMED_RATE, COLOR_FOLDERS, DEPTH_SUFFIXES
from cbknn_slam_core.io.datasets.phones.arkit import add_imu, arkit_sensors
from cbknn_slam_core.io.datasets.phones.video import Video
from cbknn_slam_core.io.files.table import read_table
from cbknn_slam_core.io.files.text_file import list_folder, located, read_bytes
from cbknn_slam_core.io.files.trajectory_file import COLUMNS, trajectory_from_rows
from cbknn_slam_core.io.images.depth_unit import MILLIMETRES, DepthUnit
from cbknn_slam_core.io.images.image_codec import MAX_IMAGE_BYTES, decode_unchanged
from cbknn_slam_core.io.recording import InputOptions, Recording
from cbknn_slam_core.io.sensors.files import IMU_COLUMNS
from cbknn_slam_core.io.sensors.streams import Sensors

_VIDEO = "rgb.mp4"


def is_stray_scanner(folder: Path) -> bool:
    """Beside colour images, and without the app's tables, a video is only their preview."""
    if not ((folder / _VIDEO).is_file() and (folder / "depth").is_dir()):
        return False
    names = {path.name.lower() for path in list_folder(folder)}
    return "odometry.csv" in names or names.isdisjoint(COLOR_FOLDERS)


def open_stray_scanner(folder: Path, options: InputOptions) -> Recording:
    video, notes = Video(folder / _VIDEO), []
    depth = {
        int(path.stem): path
        for path in list_folder(folder / "depth")
        if path.stem.isdecimal() and path.suffix.lower() in DEPTH_SUFFIXES
    }
    try:
        rows = read_table(folder / "odometry.csv", f"{COLUMNS} frame", headed=True).rows
        stamps = {int(row[-1]): float(row[0]) for row in rows}
    except InputError as error:
        rows = None
        rate = video.rate if 1 <= video.rate <= 1000 else ASSUMED_RATE
        stamps = {number: number / rate for number in depth}
        notes.append(f"no ARKit poses or IMU, and the video's {rate:.3g} frames/s assumed: {error}")
    numbers = sorted(depth.keys() & stamps.keys())
    if not numbers:
        raise InputError(f"no usable frame: {folder / 'depth'} has no images such as 000000.png")
    # The app writes one picture for each frame, and nothing in a picture says which frame it is.
    if len(video) <= (last := max(stamps)):
        raise InputError(
            f"{video.path} has {len(video)} pictures for {last + 1} frames, so colour cannot be "
            "matched to depth; use the video as the app wrote it, neither cut nor converted"
        )
    if len(video) > last + 1:
        notes.append(f"{_VIDEO} has {len(video)} pictures, of which the first {last + 1} are used")
    pairs = [FilePair(stamps[number], folder / _VIDEO, depth[number]) for number in numbers]
    frames = _VideoFrames(pairs, video, folder / "confidence")
    recording = open_files(folder, frames, options, Layout(unit=DepthUnit(MILLIMETRES)))
    recording.notes += notes
    if rows is not None:  # without its stamps, the IMU's mean nothing
        recording.load_sensors(lambda: _sensors(folder, rows))
    recording.note_unpaired(len(stamps), len(pairs))
    if len(depth) > len(pairs):
        recording.notes.append(f"{len(depth) - len(pairs)} depth images are not in odometry.csv")
    return recording


def _sensors(folder: Path, poses: np.ndarray) -> Sensors:
    """The app has already turned ARKit's poses into the optical frame's."""
    imu = folder / "imu.csv"
    sensors = arkit_sensors(trajectory_from_rows(poses[:, :8], str(folder / "odometry.csv")))
    if imu.exists():
        try:
            add_imu(sensors, read_table(imu, IMU_COLUMNS, headed=True).rows, imu.name)
        except InputError as error:
            sensors.faults.append(f"{imu.name} is not used: {error}")
    return sensors


class _VideoFrames(FileFrames):
    def __init__(self, pairs: list[FilePair], video: Video, confidence: Path) -> None:
        super().__init__(pairs)
        self._video, self._confidence = video, confidence

    def sample(self, index: int) -> Frame:
        """With an early picture, since a late one would take decoding the whole video."""
        return Frame(self.pairs[index].stamp, self._video.read(0), self.read_depth(index))

    def read_color(self, index: int) -> np.ndarray:
        return self._video.read(int(self.pairs[index].depth.stem))

    def read_depth(self, index: int) -> np.ndarray:
        """ARKit fills in what its sensor missed, and gives that a confidence of 0 out of 2."""
        depth = super().read_depth(index)
        if not (path := self._confidence / f"{self.pairs[index].depth.stem}.png").exists():
            return depth
        data = read_bytes(path, MAX_IMAGE_BYTES)
        with located(path):
            if (confidence := decode_unchanged(data)).shape != depth.shape:
                raise InputError("the confidence image has another shape than its depth image")
        return np.where(confidence > 0, depth, np.float32(0))
