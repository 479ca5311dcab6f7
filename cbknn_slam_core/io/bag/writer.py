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
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.storage import (
    CAMERA_INFO,
    GROUND_TRUTH_TOPIC,
    IMAGE,
    IMU,
    POSE,
    TF,
    suits_sqlite,
)
from cbknn_slam_core.io.files.atomic import make_writable_folder
from cbknn_slam_core.io.files.trajectory_file import trajectory_rows
from cbknn_slam_core.io.sensors.links import IMU_FRAME, OPTICAL_FRAME, Link, links_of
from cbknn_slam_core.io.sensors.streams import MAX_ODOMETRY_GAP, Sensors

COLOR_TOPIC = "/camera/rgb/image_color"
INFO_TOPIC = "/camera/rgb/camera_info"
DEPTH_TOPIC = "/camera/depth/image"
IMU_TOPIC = "/camera/imu"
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


def write_bag(
    path: Path,
    camera: Camera,
    frames: Iterable[Frame],
    truth: Trajectory | None,
    sensors: Sensors | None = None,
) -> int:
    """Returns the number of frames. The bag appears whole or not at all."""
    if not suits_sqlite(path.absolute()):
        raise InputError(f"{path}: the path of a new sqlite3 bag cannot hold '#', '?' or '%'")
    if path.exists():
        raise InputError(f"{path} exists already; remove it or choose another name")
    make_writable_folder(path.parent)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        try:
            count = _write(Path(scratch, path.name), camera, frames, truth, sensors or Sensors())
        except sqlite3.Error as error:
            raise OSError(f"cannot write {path}: {error}") from None
        Path(scratch, path.name).rename(path)
    return count


def _write(
    path: Path, camera: Camera, frames: Iterable[Frame], truth: Trajectory | None, sensors: Sensors
) -> int:
    with Writer(path, version=_METADATA_VERSION) as writer:
        messages = _Messages(writer, camera)
        stamps = [messages.add_frame(frame) for frame in frames]
        if not stamps:
            raise InputError("no usable frame to convert")
        messages.add_sensors(sensors, stamps[0], stamps[-1])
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
        # An image may be part of two frames.
        if frame.stamp != self._color_stamp:
            self._add_info(frame.stamp)
            self._add_image(COLOR_TOPIC, frame.stamp, frame.rgb, "rgb8")
        if depth_stamp != self._depth_stamp:
            depth = frame.depth.astype("<f4")
            depth[depth <= 0] = np.nan
            self._add_image(DEPTH_TOPIC, depth_stamp, depth, "32FC1")
        self._color_stamp, self._depth_stamp = frame.stamp, depth_stamp
        return frame.stamp

    def add_truth(self, truth: Trajectory, first: float, last: float) -> None:
        for stamp, *pose in self._around(trajectory_rows(truth), first, last, 0.1):
            placed = self._placed("Pose", "Point", pose)
            self._add(GROUND_TRUTH_TOPIC, stamp, POSE, self._header(stamp, "world"), placed)

    def add_sensors(self, sensors: Sensors, first: float, last: float) -> None:
        span, static = (first, last, MAX_ODOMETRY_GAP), []
        for link in links_of(sensors):
            rows = trajectory_rows(link.motion)
            if len(rows) == 1:
                static.append(self._transform(link, first, rows[0, 1:].tolist()))
                continue
            for stamp, *pose in self._around(rows, *span):
                self._add("/tf", stamp, TF, [self._transform(link, stamp, pose)])
        # Ahead of the first image, whether that is colour or depth.
        self._add("/tf_static", max(first - 0.05, -self._shift), TF, static)
        for stamp, *values in [] if sensors.imu is None else self._around(sensors.imu, *span):
            self._add_imu(stamp, values)

    def _around(self, rows: np.ndarray, first: float, last: float, margin: float) -> Any:
        """Only the rows near the images, so that playing does not begin with a wait."""
        stamps = rows[:, 0]
        near = (stamps >= first - margin) & (stamps <= last + margin)
        return rows[near & (stamps + self._shift > 0)].tolist()

    def _transform(self, link: Link, stamp: float, pose: list[float]) -> Any:
        header, placed = (
            self._header(stamp, link.parent),
            self._placed("Transform", "Vector3", pose),
        )
        return self._new("geometry_msgs/msg/TransformStamped", header, link.child, placed)

    def _add_imu(self, stamp: float, values: list[float]) -> None:
        absent = -np.eye(9)[0]
        fields = [self._new("geometry_msgs/msg/Quaternion", 0, 0, 0, 1), absent]
        for vector in (values[:3], values[3:]):
            fields += [self._new("geometry_msgs/msg/Vector3", *vector)]
            fields += [np.zeros(9) if np.isfinite(vector).all() else absent]
        self._add(IMU_TOPIC, stamp, IMU, self._header(stamp, IMU_FRAME), *fields)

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
                offered_qos_profiles=[_STATIC_TF_QOS] * (topic == "/tf_static"),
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
