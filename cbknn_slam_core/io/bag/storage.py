"""The messages of a ROS 1, sqlite3 or MCAP bag, in one file or in several."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.bag import bag_files
from cbknn_slam_core.io.bag.recovery.ros1_file import Ros1File
from cbknn_slam_core.io.bag.recovery.scanned import ScannedFile
from cbknn_slam_core.io.bag.recovery.sqlite_file import SqliteFile, write_ahead_log
from cbknn_slam_core.io.files.compression import ZSTD_MAGIC, inflate, unpack_zstd

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
POSE = "geometry_msgs/msg/PoseStamped"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"
TF = "tf2_msgs/msg/TFMessage"
GROUND_TRUTH_TOPIC = "/ground_truth"
_MAX_SEAM_NS = 5 * 10**9
"""Between the parts of one recording."""
_STEP_NS = 10**6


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
        self.notes: list[str] = []
        """What could not be read."""
        self._holes: set[tuple[int, int]] = set()
        files = bag_files.find_bag_files(path)
        self._ros1 = bag_files.kind_of(files[0]) == ".bag"
        self._types = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        self._types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
        self._open = ExitStack()
        weakref.finalize(self, self._open.close)
        self._parts = self._open_parts(files)
        self.topics = {
            connection.topic: connection.msgtype.replace("tf/msg/tfMessage", TF)
            for part in self._parts
            for connection in part.connections
            if connection.msgcount
        }
        """The type of each topic that has messages."""

    def topics_of(self, *types: str) -> list[str]:
        return sorted(topic for topic, name in self.topics.items() if name in types)

    def records(self, *topics: str, start: int | None = None) -> Iterator[Record]:
        """In the order of recording. Beginning another pass ends the one before."""
        for part in self._parts:
            if connections := [each for each in part.connections if each.topic in topics]:
                for each, time, data in self._around_damage(part, connections, start):
                    yield Record(each.topic, time, self._deserialize(each.topic, data))

    def damage(self) -> list[str]:
        """A line on the damage within files that reading has met so far, if any."""
        if not self._holes:
            return []
        lost = reached = 0
        for first, last in sorted(self._holes):
            lost, reached = lost + max(0, last - max(first, reached)), max(reached, last)
        return [f"{self.path.name} is damaged within: up to {lost / 1e9:.2f} s were left out"]

    def messages(self, topic: str) -> Iterator[Any]:
        """The undamaged ones."""
        return (record.message for record in self.records(topic) if record.message is not None)

    def _around_damage(self, part: Any, connections: list[Any], start: int | None) -> Iterator[Any]:
        """Where a message or a chunk cannot be read, the file's index leads on to later ones."""
        last = max(start or 0, part.start_time)
        while True:
            with suppress(Exception):  # rosbags passes on what its decompressors and sqlite raise
                for message in part.messages(connections, start):
                    last = max(last, message[1])
                    yield message
                return
            start = _next_readable(part, connections, last)
            self._holes.add((last, part.end_time if start is None else start))
            if start is None:
                return
            last = start

    def _open_parts(self, files: list[Path]) -> list[Any]:
        parts, faults = {}, []
        for file in files:
            try:
                parts[bag_files.part_number(file), file] = self._open_file(file)
            except InputError as error:
                faults.append(str(error))
        if not parts:
            raise InputError(faults[0])
        self.notes += [f"left out: {fault}" for fault in faults]
        if self.path.is_dir() and (missing := bag_files.count_missing(self.path, files)):
            self.notes.append(f"{missing} of the bag's {len(files) + missing} files are missing")
        vouched = (self.path / bag_files.METADATA).exists()
        for ((a, _), before), ((b, _), after) in pairwise(parts.items()):
            follows = b > a and after.end_time > before.end_time
            seamless = b > a + 1 or after.start_time - before.end_time < _MAX_SEAM_NS
            if not (vouched or (follows and seamless)):
                raise bag_files.several_bags(self.path, files)
        return list(parts.values())

    def _open_file(self, file: Path) -> Any:
        name, kind = file, bag_files.kind_of(file)
        if file.suffix == ".zstd":
            folder = self._open.enter_context(tempfile.TemporaryDirectory())
            unpack_zstd(name, file := Path(folder, f"unpacked{kind}"))
        try:
            with _refusing_damage(name):
                if kind == ".db3" and (write_ahead_log(file) or not suits_sqlite(file)):
                    return self._scan(file, name)
                reader = rosbag1.Reader(file) if self._ros1 else rosbag2.Reader(file)
                reader.open()
        except InputError:
            with _refusing_damage(name):
                scanned = self._scan(file, name)
            seconds = (scanned.end_time - scanned.start_time) / 1e9
            self.notes.append(
                f"{name.name} was cut off or is damaged: the {seconds:.1f} s that are whole were "
                f"read, and {math.ceil((scanned.size - scanned.whole) / 1e4) / 100:.2f} of its "
                f"{scanned.size / 1e6:.2f} MB were not"
            )
            return scanned
        self._open.callback(reader.close)
        return reader

    def _scan(self, file: Path, name: Path) -> ScannedFile:
        from cbknn_slam_core.io.bag.recovery.mcap_file import McapFile

        kinds: dict[str, Callable[[Path], ScannedFile]] = {
            ".bag": Ros1File,
            ".db3": SqliteFile,
            ".mcap": McapFile,
        }
        scanned = kinds[str(bag_files.kind_of(name))](file)
        self._open.callback(scanned.close)
        if not any(each.msgcount for each in scanned.connections):
            raise InputError(f"none of its {scanned.size} bytes make up a whole message")
        return scanned

    def _deserialize(self, topic: str, data: bytes) -> Any:
        try:
            if not self._ros1:
                # rosbag2 and the RealSense SDK can compress each message. CDR begins with 0.
                data = inflate(data, "zstd") if data[:4] == ZSTD_MAGIC else data
                return self._types.deserialize_cdr(data, self.topics[topic])
            # This form lets bytes follow the standard fields, as in the RealSense SDK's bags.
            definition = self._types.get_msgdef(self.topics[topic])
            return definition.deserialize_ros1(data, 0, definition.cls, self._types)[0]
        except Exception:
            return None


def _next_readable(part: Any, connections: list[Any], damaged: int) -> int | None:
    """The earliest time after `damaged` from which a message can be read, to a millisecond."""

    def readable(time: int) -> bool:
        with suppress(Exception):
            next(part.messages(connections, time), None)
            return True
        return False

    step = _STEP_NS
    while not readable(later := damaged + step):
        if later > part.end_time:
            return None
        damaged, step = later, 2 * step
    while later - damaged > _STEP_NS:
        middle = (damaged + later) // 2
        damaged, later = (damaged, middle) if readable(middle) else (middle, later)
    return later if later <= part.end_time else None


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rosbags passes on whatever its decompressors and sqlite raise
        reason = " ".join(str(error).split())[:200] or "it is damaged"
        raise InputError(f"cannot read the bag {path}: {reason}") from None


def suits_sqlite(path: Path) -> bool:
    """rosbags hands the path to sqlite as a URI, in which these characters name another file."""
    return not any(character in str(path) for character in "#?%")
