"""The messages of a ROS 1, sqlite3 or MCAP bag."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from cbknn_slam_core.errors import InputError

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
POSE = "geometry_msgs/msg/PoseStamped"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"
TF = "tf2_msgs/msg/TFMessage"
GROUND_TRUTH_TOPIC = "/ground_truth"


class Record(NamedTuple):
    topic: str
    time: int
    """When the recorder received it, in nanoseconds."""
    message: Any
    """None if it is damaged."""


class Bag:
    """Uses the standard message definitions, so a bag's custom types cannot get in the way."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ros1 = path.suffix == ".bag" and not path.is_dir()
        self._types = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        self._types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
        if path.suffix == ".db3" or any(path.glob("*.db3")):
            check_sqlite_path(path)
        with self._refusing_damage():
            self._reader = rosbag1.Reader(path) if self._ros1 else rosbag2.Reader(path)
            self._reader.open()
        weakref.finalize(self, self._reader.close)
        self.topics = {
            connection.topic: connection.msgtype.replace("tf/msg/tfMessage", TF)
            for connection in self._reader.connections
            if connection.msgcount
        }
        """The type of each topic that has messages."""

    def topics_of(self, *types: str) -> list[str]:
        return sorted(topic for topic, name in self.topics.items() if name in types)

    def records(self, *topics: str, start: int | None = None) -> Iterator[Record]:
        """In the order of recording. Beginning another pass ends the one before."""
        connections = [each for each in self._reader.connections if each.topic in topics]
        if not connections:
            return
        with self._refusing_damage():
            for connection, time, data in self._reader.messages(connections, start):
                yield Record(connection.topic, time, self._deserialize(connection.topic, data))

    def messages(self, topic: str) -> Iterator[Any]:
        """The undamaged ones."""
        return (record.message for record in self.records(topic) if record.message is not None)

    def _deserialize(self, topic: str, data: bytes) -> Any:
        try:
            if not self._ros1:
                return self._types.deserialize_cdr(data, self.topics[topic])
            # This form lets bytes follow the standard fields, as in the RealSense SDK's bags.
            definition = self._types.get_msgdef(self.topics[topic])
            return definition.deserialize_ros1(data, 0, definition.cls, self._types)[0]
        except Exception:
            return None

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rosbags passes on whatever its decompressors and sqlite raise
            reason = " ".join(str(error).split())[:200] or "it is damaged"
            raise InputError(f"cannot read the bag {self.path}: {reason}") from None


def check_sqlite_path(path: Path) -> None:
    """rosbags hands the path to sqlite as a URI, in which these characters name another file."""
    if any(character in str(path) for character in "#?%"):
        raise InputError(f"{path}: the path of an sqlite3 bag cannot hold '#', '?' or '%'")
