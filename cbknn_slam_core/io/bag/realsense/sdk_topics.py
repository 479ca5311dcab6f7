"""The calibration and times that the RealSense SDK and Viewer record on topics of their own.

Their ROS 1 bags use standard messages for them; their .db3 files use text, `name=value;...`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera, has_real_lens
from cbknn_slam_core.io.bag.storage import Bag
from cbknn_slam_core.io.bag.tf_tree import pose_row
from cbknn_slam_core.io.bag.topics import Stream
from cbknn_slam_core.io.files.trajectory_file import MAX_MAGNITUDE, trajectory_from_rows
from cbknn_slam_core.io.images.rectify import Calibration

_TEXT = "std_msgs/msg/String"
_TRANSFORM = "geometry_msgs/msg/Transform"


def stream_of(topic: str) -> str | None:
    """The beginning that a stream's topics share, if this one holds the SDK's images or IMU."""
    match = re.match(r"(.*/device_\d+/sensor_\d+/[^/]+)/(image|imu)/data", topic)
    return match[1] if match else None


def calibration(bag: Bag, stream: Stream) -> Calibration | None:
    """A stream may list several profiles: the one of its images' size counts."""
    topic, size = f"{stream_of(stream.topic)}/camera_info", stream.size
    if bag.topics.get(topic) != _TEXT:
        return None
    with _understood(topic):
        for fields in map(_fields, bag.messages(topic)):
            width, height = int(fields["width"]), int(fields["height"])
            fx, fy, cx, cy = (float(fields[name]) for name in ("fx", "fy", "ppx", "ppy"))
            if size in (None, (height, width)) and has_real_lens(fx, fy, width):
                model = fields.get("model", "None")
                terms = _numbers(fields.get("coeffs", "0")) if model != "None" else []
                camera = Camera(fx, fy, cx, cy, width, height)
                return Calibration(camera, tuple(terms), model)
    return None


def between(bag: Bag, target: str, source: str) -> np.ndarray | None:
    """T_target_source for the streams with these topics, if the SDK recorded both."""
    a, b = (_from_reference(bag, topic) for topic in (target, source))
    return None if a is None or b is None else a @ se3.inverse(b)


def _from_reference(bag: Bag, data: str) -> np.ndarray | None:
    """T_stream_reference, where the reference is the same for one device's streams."""
    for topic in bag.topics_of(_TEXT, _TRANSFORM):
        if topic.startswith(f"{stream_of(data)}/tf/"):
            for message in bag.messages(topic):
                if bag.topics[topic] == _TRANSFORM:
                    row = pose_row(0.0, message.translation, message.rotation)
                    return trajectory_from_rows(np.array([row]), topic).poses[0]
                with _understood(topic):
                    fields = _fields(message)
                    R = np.reshape(_numbers(fields["rotation"]), (3, 3)).T  # kept by columns
                    t = np.reshape(_numbers(fields["translation"]), 3)
                    return se3.checked(se3.compose(R, t))
    return None


def capture_times(bag: Bag, data: str) -> dict[int, float]:
    """Seconds, by each message's time in a .db3, whose headers say only when it arrived.

    A ROS 1 bag gives none, since its headers hold them.
    """
    topic, times = f"{data.rpartition('/data')[0]}/metadata", {}
    for record in bag.records(topic) if bag.topics.get(topic) == _TEXT else ():
        with suppress(AttributeError, KeyError, ValueError):  # it is damaged
            if 0 <= (seconds := float(_fields(record.message)["timestamp"]) / 1000) < MAX_MAGNITUDE:
                times[record.time] = seconds
    return times


def depth_scale(bag: Bag, depth: Stream) -> float | None:
    """The SDK records metres per unit, which is not 0.001 on every model."""
    sensor = re.escape(depth.topic.partition("/Depth_")[0])
    for topic in bag.topics_of("std_msgs/msg/Float32", _TEXT):
        if re.fullmatch(f"{sensor}/option/Depth.Units/value", topic):
            for message in bag.messages(topic):
                with suppress(ValueError):
                    if 1e-6 <= (unit := float(message.data)) <= 1:
                        return round(1 / unit, 2)
    return None


def _fields(message: Any) -> dict[str, str]:
    return dict(field.partition("=")[::2] for field in message.data.split(";"))


def _numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


@contextmanager
def _understood(topic: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{topic}: {error}") from None
    except (KeyError, ValueError):
        raise InputError(f"{topic} is not as the RealSense SDK writes it") from None
