"""The calibration in recordings of the RealSense SDK and Viewer, which has topics of its own.

Their ROS 1 bags use standard messages for it; their .db3 files use text, `name=value;...`.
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
from cbknn_slam_core.io.bag.topics import Stream
from cbknn_slam_core.io.images.rectify import Calibration

_TEXT = "std_msgs/msg/String"


def calibration(bag: Bag, stream: Stream) -> Calibration | None:
    """A stream may list several profiles: the one of its images' size counts."""
    topic, size = f"{_prefix(stream)}/camera_info", stream.size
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


def stream_from_reference(bag: Bag, stream: Stream) -> np.ndarray | None:
    """T_stream_reference from a .db3, where the reference is the same for one device's streams."""
    for topic in bag.topics_of(_TEXT):
        if topic.startswith(f"{_prefix(stream)}/tf/"):
            for fields in map(_fields, bag.messages(topic)):
                with _understood(topic):
                    R = np.reshape(_numbers(fields["rotation"]), (3, 3)).T  # kept by columns
                    t = np.reshape(_numbers(fields["translation"]), 3)
                    return se3.checked(se3.compose(R, t))
    return None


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


def _prefix(stream: Stream) -> str:
    return stream.topic.partition("/image/")[0]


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
