"""The node's processor time and latency on a robot, by mode, image size and transport.

Needs ROS 2, sourced. The node has config/nav2.yaml, odometry and a 400 Hz IMU, and its grid and
scan are subscribed. The frames are made beforehand, so this process takes little of the machine.
"""

import array
import os
import pickle
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from ros_drive import Observer, node_command, start_observer
from ros_harness import running, wait_for
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from cbknn_slam_core import Camera, Frame
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.io.bag.writer import COLOR_TOPIC, DEPTH_TOPIC, IMU_TOPIC, INFO_TOPIC
from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_core.io.sensors.links import OPTICAL_FRAME
from cbknn_slam_core.io.synthetic import sites
from cbknn_slam_core.io.synthetic.drive import Drive
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_ros.messages import time_message
from cbknn_slam_ros.outputs.sensor_replay import SensorReplay

RATE, IMU_RATE = 30.0, 400.0
WARM_UP = 2.0
"""Seconds at the start of each row that are not counted."""
ROUTES = {
    "loop": (sites.corridor_loop(), Robot(speed=0.6)),
    "rooms": ([(0, 0), (2.5, 0), 120.0, (2, 1)], Robot()),
    "parked": ([(0, 0), 1e-3], Robot(turn_rate=1e-4)),
}
Images = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Row:
    route: str
    width: int = 640
    height: int = 480
    compressed: bool = False
    parameters: tuple[str, ...] = ()
    in_map: bool = False
    """It makes the map that later rows load, or loads it."""

    def drive(self) -> Drive:
        focal = 1.27 * self.height  # a RealSense's colour camera
        centre = (self.width - 1) / 2, (self.height - 1) / 2
        camera = Camera(focal, focal, *centre, self.width, self.height)
        return Drive(sites.corridor_building(), *ROUTES[self.route], camera=camera, rate=RATE)


ROWS = {
    "mapping": Row("loop", parameters=("save_period:=5.0",), in_map=True),
    "localising": Row("rooms", parameters=("localization_only:=true",), in_map=True),
    "parked": Row("parked", in_map=True),
    **{
        f"{width}x{height}{'-compressed' * compressed}": Row("rooms", width, height, compressed)
        for width, height in ((640, 480), (848, 480), (1280, 720))
        for compressed in (False, True)
    },
}


class Driver:
    """Publishes as a camera's driver and a base do: each message when its time has come."""

    def __init__(self, row: Row, drive: Drive) -> None:
        self.node, self._drive, self._compressed = Node("driver"), drive, row.compressed
        self.sent: dict[float, float] = {}
        """When the later image of each stamp went out."""
        kind = CompressedImage if row.compressed else Image
        self._images = [self.node.create_publisher(kind, x, 5) for x in topics(row.compressed)]
        self._infos = self.node.create_publisher(CameraInfo, INFO_TOPIC, 5)
        self._times = np.arange(drive.imu[0, 0], drive.imu[-1, 0], 1 / IMU_RATE)
        imu = np.stack([np.interp(self._times, drive.imu[:, 0], x) for x in drive.imu.T], 1)
        self._sensors = SensorReplay(self.node, replace(drive.sensors, imu=imu), IMU_TOPIC)

    def heard(self) -> bool:
        return all(each.get_subscription_count() for each in self._images)

    def play(self, frames: list[Images]) -> Iterator[float]:
        """Gives the stamp of each frame that has gone out."""
        stamps, index = self._drive.ground_truth.stamps, 0
        offset = time.monotonic() - self._times[0]
        for now in self._times:
            time.sleep(max(0, now + offset - time.monotonic()))
            self._sensors.publish_through(now, 0)
            if index < len(frames) and now >= stamps[index]:
                yield self._publish(frames[index], stamps[index])
                index += 1

    def _publish(self, images: Images, stamp: float) -> float:
        header = Header(stamp=time_message(stamp), frame_id=OPTICAL_FRAME)
        camera = self._drive.camera
        size = {"width": camera.width, "height": camera.height}
        self._infos.publish(CameraInfo(header=header, k=camera.matrix.ravel(), **size))
        formats = "rgb8; jpeg compressed bgr8", "16UC1; compressedDepth png"
        for publisher, pixels, format in zip(self._images, images, formats, strict=True):
            data = array.array("B", pixels.tobytes())
            if self._compressed:
                message = CompressedImage(header=header, format=format, data=data)
            else:
                layout = {"encoding": format.partition(";")[0], "step": pixels[0].nbytes, **size}
                message = Image(header=header, data=data, **layout)
            self.sent[stamp_seconds(header.stamp)] = time.time()
            publisher.publish(message)
        return stamp_seconds(header.stamp)


def topics(compressed: bool) -> tuple[str, str]:
    return COLOR_TOPIC + "/compressed" * compressed, DEPTH_TOPIC + "/compressedDepth" * compressed


def in_millimetres(frame: Frame) -> Images:
    return frame.rgb, np.rint(1000 * frame.depth).astype("<u2")


def encoded(rgb: np.ndarray, depth: np.ndarray) -> Images:
    header = np.frombuffer(struct.pack("<iff", 0, 0, 0), np.uint8)
    jpeg, png = cv2.imencode(".jpg", rgb[..., ::-1])[1], cv2.imencode(".png", depth)[1]
    return jpeg, np.r_[header, png.ravel()]


def frames_of(row: Row, drive: Drive, folder: Path) -> list[Images]:
    file = folder / f"{row.route}-{row.width}x{row.height}{'-compressed' * row.compressed}.pickle"
    if file.exists():
        return pickle.loads(file.read_bytes())
    if row.compressed:
        frames = [encoded(*x) for x in frames_of(replace(row, compressed=False), drive, folder)]
    else:
        frames = [in_millimetres(drive.read(index)) for index in range(len(drive))]
    file.write_bytes(pickle.dumps(frames))
    return frames


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(observer: Observer, row: Row, folder: Path, map_path: Path) -> list[str]:
    drive = row.drive()
    frames, driver = frames_of(row, drive, folder), Driver(row, drive)
    color, depth = topics(row.compressed)
    parameters = [f"rgb_topic:={color}", f"depth_topic:={depth}", *row.parameters]
    parameters += ["rgb_compressed:=true", "depth_compressed:=true"] * row.compressed
    observer.clear()
    with running(node_command(parameters + [f"map_path:={map_path}"] * row.in_map)) as node:
        wait_for(lambda: DiagnosticArray in observer.latest and driver.heard())
        marks = [(x, time.monotonic(), processor_seconds(node.pid)) for x in driver.play(frames)]
        time.sleep(1)
        status = observer.status()
    driver.node.destroy_node()
    marks = marks[round(WARM_UP * RATE) :]
    _, seconds, used = np.subtract(marks[-1], marks[0])
    posed = [stamp for stamp, *_ in marks if stamp in observer.published]
    latencies = [1000 * (observer.published[stamp] - driver.sent[stamp]) for stamp in posed]
    return [
        f"{used / seconds:.2f}",
        *(f"{x:.0f}" for x in np.percentile(latencies or [np.nan], (50, 99))),
        f"{len(posed)} of {len(marks)}",
        *(status[key] for key in ("keyframes", "keyframes dropped", "loops")),
    ]


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"by default all: {', '.join(ROWS)}")
    parser.add_argument("--keep", type=Path, help="a folder for the frames, 6 GB, and the map")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - ROWS.keys():
        parser.error(f"no such rows: {', '.join(unknown)}")
    observer = start_observer(["slam/scan"])
    print("| | Cores | p50, ms | p99, ms | Poses | Keyframes | Dropped | Loops |")
    print("|---" * 8 + "|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.rows or ROWS:
            row, map_path = ROWS[name], folder / "map.cbknn"
            if name == "mapping":
                map_path.unlink(missing_ok=True)
            elif row.in_map and not map_path.exists():
                parser.error(f"{name} needs the map that the row mapping makes")
            print("|", " | ".join([name, *measure(observer, row, folder, map_path)]), "|")
            sys.stdout.flush()
    os._exit(0)  # the spinning thread is in native code


if __name__ == "__main__":
    main()
