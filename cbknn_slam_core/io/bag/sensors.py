"""A bag's odometry, IMU and mount."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL, has_link_axes
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.realsense import sdk_topics
from cbknn_slam_core.io.bag.realsense.capture_clock import CaptureClock
from cbknn_slam_core.io.bag.storage import IMU, ODOMETRY, Bag
from cbknn_slam_core.io.bag.tf_tree import TRUTH, TfTree, is_odom_frame, pose_row
from cbknn_slam_core.io.bag.topics import Stream, shared_length
from cbknn_slam_core.io.files.trajectory_file import trajectory_from_rows
from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_core.io.sensors.streams import Sensors, fixed, imu_row, in_time_order

_BASE_FRAMES = ("base_footprint", "base_link")


def read_sensors(
    bag: Bag, tree: TfTree, color: Stream, depth: Stream, clock: CaptureClock
) -> Sensors:
    """What cannot be used is left out, and named among the faults."""
    sensors = Sensors()
    for add in (_add_odometry_and_mount, partial(_add_imu, depth=depth, clock=clock)):
        try:
            add(sensors, bag, tree, color)
        except InputError as error:
            sensors.faults.append(str(error))
    if sensors.mount and "optical" not in color.frame and has_link_axes(sensors.mount.poses[0]):
        # Gazebo labels its images with a link.
        sensors.mount, sensors.imu_mount = (
            Trajectory(each.stamps, each.poses @ T_LINK_OPTICAL)
            for each in (sensors.mount, sensors.imu_mount)
        )
    return sensors


def _add_odometry_and_mount(sensors: Sensors, bag: Bag, tree: TfTree, color: Stream) -> None:
    """From TF, as the node has them; else from an Odometry topic."""
    above = tree.ancestry(color.frame)
    if odom := next(filter(is_odom_frame, above[1:]), None):
        base = above[above.index(odom) - 1]
        if base != color.frame or "optical" not in base:
            sensors.mount = tree.between(base, color.frame)
        sensors.odometry, sensors.odometry_source = tree.motion(base), f"{odom}→{base}"
        return
    if bases := [frame for frame in above if frame.endswith(_BASE_FRAMES)]:
        sensors.mount = tree.between(bases[-1], color.frame)
    for topic, first in _streams(bag, ODOMETRY, color):
        if is_odom_frame(first.header.frame_id) and not topic.endswith("slam/odom"):
            sensors.mount = _to_camera(tree, topic, first.child_frame_id, color)
            rows = _rows(bag, topic, _odometry_row)
            sensors.odometry = trajectory_from_rows(rows[np.isfinite(rows).all(axis=1)], topic)
            sensors.odometry_source = topic
            return


def _add_imu(
    sensors: Sensors, bag: Bag, tree: TfTree, color: Stream, depth: Stream, clock: CaptureClock
) -> None:
    """One with a gyro: TUM's bags hold a bare accelerometer, placed only by motion capture."""
    frames = {topic: first.header.frame_id for topic, first in _streams(bag, IMU, color)}
    samples = {topic: _imu_samples(bag, topic, clock) for topic in frames}
    gyros, accelerometers = (
        [topic for topic, rows in samples.items() if np.nan_to_num(rows[:, columns]).any()]
        for columns in (np.s_[1:4], np.s_[4:])
    )
    if not gyros:
        return
    mounts = {
        t: _realsense_mount(bag, t, color, depth) or tree.between(frame.lstrip("/"), color.frame)
        for t, frame in frames.items()
    }
    topic = max(gyros, key=lambda each: (bool(mounts[each]), each in accelerometers))
    sensors.imu_mount = mounts[topic] or _to_camera(tree, topic, frames[topic], color)
    sensors.imu, sensors.imu_source = samples[topic], topic
    if topic in accelerometers:
        return
    sensors.imu[:, 4:] = np.nan
    # Unless told to unite them, the RealSense driver gives each sensor a topic of its own.
    for other in accelerometers[::-1]:
        if mount := mounts[other]:
            stamps, *felt = samples[other][:, [0, 4, 5, 6]].T
            at_gyro = [np.interp(sensors.imu[:, 0], stamps, x, np.nan, np.nan) for x in felt]
            R_gyro_other = sensors.imu_mount.poses[0, :3, :3] @ mount.poses[0, :3, :3].T
            sensors.imu[:, 4:] = (R_gyro_other @ at_gyro).T


def _imu_samples(bag: Bag, topic: str, clock: CaptureClock) -> np.ndarray:
    samples = [(x.time, imu_row(x.message)) for x in bag.records(topic) if x.message is not None]
    rows = np.array([row for _, row in samples])
    rows[:, 0] = clock.stamps(topic, [time for time, _ in samples], rows[:, 0].tolist())
    return in_time_order(rows)


def _realsense_mount(bag: Bag, imu: str, color: Stream, depth: Stream) -> Trajectory | None:
    """T_imu_camera. If the IMU's own pose is missing: the SDK gives it the depth camera's axes."""
    if imu.partition("/sensor_")[0] != color.topic.partition("/sensor_")[0]:
        return None
    offsets = (sdk_topics.between(bag, topic, color.topic) for topic in (imu, depth.topic))
    return next((fixed(T) for T in offsets if T is not None), None)


def _streams(bag: Bag, kind: str, color: Stream) -> list[tuple[str, Any]]:
    """Topics and their first messages, the nearest by name to the camera's first."""
    topics = [topic for topic in bag.topics_of(kind) if not TRUTH.search(topic)]
    topics.sort(key=lambda topic: (-shared_length(topic, color.topic), len(topic)))
    return [(t, first) for t in topics if (first := next(bag.messages(t), None)) is not None]


def _rows(bag: Bag, topic: str, row: Callable[[Any], Any]) -> np.ndarray:
    rows: list[Any] = []
    with suppress(InputError):  # the images' reader names a bag that is cut off
        rows.extend(map(row, bag.messages(topic)))
    return np.array(rows)


def _odometry_row(message: Any) -> list[float]:
    pose = message.pose.pose
    return pose_row(stamp_seconds(message.header.stamp), pose.position, pose.orientation)


def _to_camera(tree: TfTree, topic: str, frame: str, color: Stream) -> Trajectory:
    if found := tree.between(frame.lstrip("/"), color.frame):
        return found
    raise InputError(
        f"{topic} is not used: the bag has no transform from its frame {frame!r} to "
        f"{color.frame!r}; record /tf and /tf_static too"
    )
