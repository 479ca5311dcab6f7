"""Play a converted TUM bag into `ros2 launch cbknn_slam_ros tum.launch.py`, and score the output.

Needs ROS 2 Jazzy or later, sourced, with rosbag2 and this package. The launch, the player and this
observer all share the machine's cores.
"""

import json
import os
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from ros_harness import Listener, running, wait_for
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger
from tf2_ros import Buffer, TransformListener

from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.evaluation.pose_error import compare
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.writer import COLOR_TOPIC, DEPTH_TOPIC
from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_ros.messages import LATCHED, matrix_of, time_message

LOOKUP_PERIOD, LOOKUP_TIMEOUT, SAVE_PERIOD = 0.05, 0.1, 8.0


class Observer(Listener):
    def __init__(self, clock: bool) -> None:
        node = Node("observer", parameter_overrides=[Parameter("use_sim_time", value=clock)])
        super().__init__(node)
        self.colors: dict[float, float] = {}
        """When each stamp was published, as DDS noted it. So too for depth."""
        self.depths: dict[float, float] = {}
        self.buffer = Buffer(Duration(seconds=3600))
        self._listener = TransformListener(self.buffer, node)
        self.save = node.create_client(Trigger, "slam/save_map")
        for topic, times in (COLOR_TOPIC, self.colors), (DEPTH_TOPIC, self.depths):
            node.create_subscription(Image, topic, partial(self._image, times), 30, raw=True)

    def present(self) -> Time:
        """/clock if it is played; otherwise the latest image's stamp and the time since."""
        if self.node.get_clock().ros_time_is_active:
            return self.node.get_clock().now()
        stamp, published = max(self.colors.copy().items())
        return Time.from_msg(time_message(stamp + time.time() - published))

    def cloud(self) -> np.ndarray:
        heard: list[PointCloud2] = []
        self.node.create_subscription(
            PointCloud2, "slam/gaussians", lambda m: heard.append(m), LATCHED
        )
        wait_for(lambda: heard)
        return np.frombuffer(heard[0].data, "<f4").reshape(heard[0].width, -1)[:, :3]

    def _image(self, times: dict[float, float], serialized: bytes, info: dict) -> None:
        seconds, nanoseconds = struct.unpack_from("<iI", serialized, 4)
        times[(seconds * 10**9 + nanoseconds) / 10**9] = info["source_timestamp"] / 1e9


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("bag", help="from `cbknn-slam convert`")
    parser.add_argument("--rate", default="1.0")
    parser.add_argument("--clock", action="store_true", help="play /clock, and use_sim_time")
    parser.add_argument("--save", action="store_true", help=f"save every {SAVE_PERIOD:g} s")
    parser.add_argument("launch", nargs="*", metavar="NAME:=VALUE", help="more launch arguments")
    arguments = parser.parse_intermixed_args()
    truth = open_input(arguments.bag).ground_truth
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    observer = Observer(arguments.clock)
    threading.Thread(target=rclpy.spin, args=(observer.node,), daemon=True).start()
    launch = ["ros2", "launch", "cbknn_slam_ros", "tum.launch.py", *arguments.launch]
    play = ["ros2", "bag", "play", arguments.bag, "--rate", arguments.rate, "--delay", "3"]
    play += ["--read-ahead-queue-size", "30", *(["--clock", "100"] if arguments.clock else [])]
    with tempfile.TemporaryDirectory() as folder:
        launch += [f"use_sim_time:={arguments.clock}", f"map_path:={Path(folder, 'map.cbknn')}"]
        with running(launch):
            wait_for(lambda: DiagnosticArray in observer.latest)
            with running(play) as player:
                lookups = watch(observer, player, arguments.save)
            figures = score(observer, truth) | lookups
    print(json.dumps(figures, indent=2), flush=True)
    os._exit(0)  # the spinning thread is in native code


def watch(observer: Observer, player: subprocess.Popen, save: bool) -> dict[str, int]:
    """Look map→odom up at the present time, as Nav2 does, for as long as images come."""
    wait_for(lambda: observer.poses and observer.colors)
    found, saves, next_save = [], [], time.monotonic() + SAVE_PERIOD
    while player.poll() is None:
        if time.time() - max(observer.colors.copy().values()) < 1:
            timeout = Duration(seconds=LOOKUP_TIMEOUT)
            found.append(observer.buffer.can_transform("map", "odom", observer.present(), timeout))
        if save and time.monotonic() > next_save:
            saves.append(observer.save.call_async(Trigger.Request()))
            next_save += SAVE_PERIOD
        time.sleep(LOOKUP_PERIOD - time.monotonic() % LOOKUP_PERIOD)
    wait_for(lambda: all(each.done() for each in saves))
    return {
        "present_lookups": len(found),
        "present_lookups_failed": len(found) - sum(map(bool, found)),
        "saves": sum(each.result().success for each in saves),
    }


def score(observer: Observer, truth: Trajectory | None) -> dict[str, float]:
    cloud = observer.cloud()
    messages = observer.poses.copy()
    stamps = np.array([stamp_seconds(message.header.stamp) for message in messages])
    poses = np.array([matrix_of(message.pose.pose) @ T_LINK_OPTICAL for message in messages])
    comparison = compare(Trajectory(stamps, poses), truth)
    if comparison is None:
        raise SystemExit("the bag has no ground truth for these poses")
    times = [Time.from_msg(message.header.stamp) for message in messages]
    latencies = 1000 * np.array(list(pair_to_pose(observer)))
    return {
        "colour_images": len(observer.colors),
        "poses": len(poses),
        "ate_rmse_cm": round(100 * comparison.ate, 2),
        "poses_without_tf": sum(
            not observer.buffer.can_transform("map", "camera_link", t) for t in times
        ),
        "latency_p50_ms": round(np.percentile(latencies, 50), 1),
        "latency_p99_ms": round(np.percentile(latencies, 99), 1),
        "largest_plane_tilt_deg": round(largest_plane_tilt(cloud), 1),
        "tilt_to_ground_truth_deg": round(np.degrees(np.arccos(comparison.T_truth_world[2, 2])), 1),
        "loops": int(observer.status()["loops"]),
        "frames_skipped": int(observer.status()["frames skipped"]),
        "peak_memory_mb": int(observer.status()["peak memory (MB)"]),
    }


def pair_to_pose(observer: Observer) -> Iterator[float]:
    """From the publication of a pair's later image to that of its pose."""
    for stamp, published in observer.published.copy().items():
        depth_stamp = min(observer.depths, key=lambda other: abs(other - stamp))
        if stamp in observer.colors:
            yield published - max(observer.colors[stamp], observer.depths[depth_stamp])


def largest_plane_tilt(points: np.ndarray) -> float:
    """Degrees from level of the plane with the most points: in fr1/desk, the desk."""
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, 1000))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    planes = (np.abs((points - p) @ n) < 0.015 for p, n in zip(a, normals, strict=True) if n.any())
    plane = points[max(planes, key=np.count_nonzero)]
    normal = np.linalg.eigh(np.cov(plane.T))[1][:, 0]
    return float(np.degrees(np.arccos(abs(normal[2]))))


if __name__ == "__main__":
    main()
