"""Any Sequence as a ROS 2 bag with the topics of TUM's own, for Humble and later."""

import sqlite3
import tempfile
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags import interfaces
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.storage import (
    CAMERA_INFO,
    GROUND_TRUTH_TOPIC,
    IMAGE,
    POSE,
    TF,
    check_sqlite_path,
)
from cbknn_slam_core.io.files.atomic import make_writable_folder
from cbknn_slam_core.io.files.trajectory_file import trajectory_rows

COLOR_TOPIC = "/camera/rgb/image_color"
INFO_TOPIC = "/camera/rgb/camera_info"
DEPTH_TOPIC = "/camera/depth/image"
LINK_FRAME = "camera_link"
OPTICAL_FRAME = "camera_rgb_optical_frame"
_METADATA_VERSION: Final = 8  # Humble cannot parse 9
_LATEST_STAMP = 2**31 - 1
_FOREVER = interfaces.QosTime(0, 0)
_STATIC_TF_QOS = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _FOREVER,
    _FOREVER,
    interfaces.QosLiveliness.AUTOMATIC,
    _FOREVER,
    False,
)


def write_bag(path: Path, camera: Camera, frames: Iterable[Frame], truth: Trajectory | None) -> int:
    """Returns the number of frames. The bag appears whole or not at all."""
    check_sqlite_path(path.absolute())
    if path.exists():
        raise InputError(f"{path} exists already; remove it or choose another name")
    make_writable_folder(path.parent)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        try:
            count = _write(Path(scratch, path.name), camera, frames, truth)
        except sqlite3.Error as error:
            raise OSError(f"cannot write {path}: {error}") from None
        Path(scratch, path.name).rename(path)
    return count


def _write(path: Path, camera: Camera, frames: Iterable[Frame], truth: Trajectory | None) -> int:
    with Writer(path, version=_METADATA_VERSION) as writer:
        messages = _Messages(writer, camera)
        stamps = [messages.add_frame(frame) for frame in frames]
        if not stamps:
            raise InputError("no usable frame to convert")
        if truth is not None:
            messages.add_truth(truth, stamps[0], stamps[-1])
    return len(set(stamps))


class _Messages:
    def __init__(self, writer: Writer, camera: Camera) -> None:
        self._writer, self._camera = writer, camera
        self._store = get_typestore(Stores.ROS2_HUMBLE)
        self._connections: dict[str, interfaces.Connection] = {}
        self._color_stamp: float | None = None
        self._depth_stamp: float | None = None
        self._shift = 0.0

    def add_frame(self, frame: Frame) -> float:
        depth_stamp = frame.stamp if frame.depth_stamp is None else frame.depth_stamp
        if self._depth_stamp is None:
            first = min(frame.stamp, depth_stamp)
            self._shift = 1.0 if first <= 0 else 0.0  # in ROS a stamp of zero means "the latest"
            self._add_mount(first)
        # An image may be part of two frames.
        if frame.stamp != self._color_stamp:
            self._add_info(frame.stamp)
            self._add_image(COLOR_TOPIC, frame.stamp, frame.rgb, "rgb8")
        if depth_stamp != self._depth_stamp:
            depth = np.where(frame.depth > 0, frame.depth, np.nan).astype("<f4")
            self._add_image(DEPTH_TOPIC, depth_stamp, depth, "32FC1")
        self._color_stamp, self._depth_stamp = frame.stamp, depth_stamp
        return frame.stamp

    def add_truth(self, truth: Trajectory, first: float, last: float) -> None:
        """Only around the images, so that playing does not begin with a wait."""
        for stamp, *pose in trajectory_rows(truth).tolist():
            if first - 0.1 <= stamp <= last + 0.1 and stamp + self._shift > 0:
                placed = self._placed("Pose", "Point", pose)
                self._add(GROUND_TRUTH_TOPIC, stamp, POSE, self._header(stamp, "world"), placed)

    def _add_mount(self, stamp: float) -> None:
        pose = trajectory_rows(Trajectory(np.zeros(1), T_LINK_OPTICAL[None]))[0, 1:].tolist()
        transform = self._new(
            "geometry_msgs/msg/TransformStamped",
            self._header(stamp, LINK_FRAME),
            OPTICAL_FRAME,
            self._placed("Transform", "Vector3", pose),
        )
        self._add("/tf_static", stamp, TF, [transform])

    def _add_info(self, stamp: float) -> None:
        K, (width, height) = self._camera.matrix, astuple(self._camera)[4:]
        matrices = (np.zeros(5), K.ravel(), np.eye(3).ravel(), (K @ np.eye(3, 4)).ravel())
        roi = self._new("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        fields = (self._header(stamp), height, width, "plumb_bob", *matrices, 0, 0, roi)
        self._add(INFO_TOPIC, stamp, CAMERA_INFO, *fields)

    def _add_image(self, topic: str, stamp: float, pixels: np.ndarray, encoding: str) -> None:
        data = np.ascontiguousarray(pixels).view(np.uint8).ravel()
        layout = (*pixels.shape[:2], encoding, 0, len(data) // len(pixels))
        self._add(topic, stamp, IMAGE, self._header(stamp), *layout, data)

    def _add(self, topic: str, stamp: float, kind: str, *fields: Any) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic,
                kind,
                typestore=self._store,
                offered_qos_profiles=[_STATIC_TF_QOS] * (kind == TF),
            )
        data = self._store.serialize_cdr(self._new(kind, *fields), kind)
        self._writer.write(self._connections[topic], self._nanoseconds(stamp), data)

    def _header(self, stamp: float, frame: str = OPTICAL_FRAME) -> Any:
        time = self._new("builtin_interfaces/msg/Time", *divmod(self._nanoseconds(stamp), 10**9))
        return self._new("std_msgs/msg/Header", time, frame)

    def _nanoseconds(self, stamp: float) -> int:
        """To the microsecond: below that, a Unix time in float64 is rounding error."""
        if stamp > _LATEST_STAMP:
            raise InputError(f"the stamp {stamp} is later than a ROS 2 message can hold")
        return round((stamp + self._shift) * 1e6) * 1000

    def _placed(self, kind: str, position_kind: str, pose: list[float]) -> Any:
        position = self._new(f"geometry_msgs/msg/{position_kind}", *pose[:3])
        orientation = self._new("geometry_msgs/msg/Quaternion", *pose[3:])
        return self._new(f"geometry_msgs/msg/{kind}", position, orientation)

    def _new(self, kind: str, *fields: Any) -> Any:
        return self._store.types[kind](*fields)
