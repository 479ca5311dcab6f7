"""Play a robot's drive into the node with config/nav2.yaml, and score its pose and its grid.

Needs ROS 2, sourced. The node, the player and this observer all share the machine's cores.
"""

import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import OccupancyGrid
from nav_msgs.msg import Path as PathMessage
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from ros_harness import Listener, running, wait_for
from scipy.spatial import cKDTree
from sensor_msgs.msg import Image, LaserScan, PointCloud2

from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.evaluation.pose_error import compare
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory, nearest_stamps
from cbknn_slam_core.io.bag.writer import write_bag
from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_core.io.synthetic import sites
from cbknn_slam_core.io.synthetic.drive import Drive
from cbknn_slam_ros.messages import LATCHED, matrix_of

CONFIG = Path(__file__).resolve().parents[1] / "config"
NEAR = 0.15
"""Metres within which an occupied cell and a true obstacle are the same thing."""
SETTLING = 4.0
"""Seconds for the mapper's last keyframes to reach the grid."""
READERS = {"slam/gaussians": PointCloud2, "slam/render/color": Image, "slam/scan": LaserScan}


class Observer(Listener):
    """It listens to the grid all along, as Nav2 does."""

    def __init__(self, readers: Iterable[str]) -> None:
        super().__init__(Node("observer"))
        self.grid_times: list[float] = []
        self.node.create_subscription(OccupancyGrid, "map", self._grid, LATCHED)
        for topic in readers:
            self.node.create_subscription(READERS[topic], topic, self._keep, 1, raw=True)

    def keep_path(self) -> None:
        self.node.create_subscription(PathMessage, "slam/path", self._keep, LATCHED)

    def clear(self) -> None:
        for heard in self.poses, self.published, self.latest, self.grid_times:
            heard.clear()

    def _grid(self, message: OccupancyGrid) -> None:
        self.grid_times.append(time.monotonic())
        self._keep(message)


def start_observer(readers: Iterable[str]) -> Observer:
    os.environ.setdefault("FASTRTPS_DEFAULT_PROFILES_FILE", str(CONFIG / "fastdds.xml"))
    os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    observer = Observer(readers)
    threading.Thread(target=rclpy.spin, args=(observer.node,), daemon=True).start()
    return observer


def node_command(parameters: Iterable[str]) -> list[str]:
    node = [sys.executable, "-m", "cbknn_slam_ros.node", "--ros-args"]
    node += [x for name in ("tum", "nav2") for x in ("--params-file", f"{CONFIG / name}.yaml")]
    return node + [x for parameter in parameters for x in ("-p", parameter)]


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument(
        "drive",
        nargs="?",
        type=Path,
        help="a folder with odometry, mount and ground truth, and obstacles.txt with the x and y "
        "of what stands 0.1 to 1.5 m high; by default the synthetic corridor building",
    )
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--rate", default="1.0")
    parser.add_argument("--max-frames", type=int)
    parser.add_argument(
        "--readers", action="store_true", help="take cloud, render and scan too, and save every 5 s"
    )
    arguments = parser.parse_args()
    if arguments.drive:
        drive = open_input(arguments.drive)
        obstacles = np.loadtxt(arguments.drive / "obstacles.txt")
    else:
        drive = Drive(sites.corridor_building(), sites.corridor_loop())
        obstacles = seen_obstacles(drive, range(len(drive))[: arguments.max_frames])
    indices = range(len(drive))[: arguments.max_frames]
    observer = start_observer(READERS if arguments.readers else ())
    observer.keep_path()
    with tempfile.TemporaryDirectory() as folder:
        bag = Path(folder, "bag")
        write_bag(bag, drive.camera, map(drive.read, indices), None, drive.sensors)
        for _ in range(arguments.runs):
            play(observer, bag, arguments.rate, saving=arguments.readers)
            figures = score(observer, drive, len(indices), obstacles)
            print(json.dumps({name: round(x, 1) for name, x in figures.items()}), flush=True)
    os._exit(0)  # the spinning thread is in native code


def seen_obstacles(drive: Drive, indices: range) -> np.ndarray:
    """(N, 2) on a 5 cm lattice: what the camera could see within 4 m, without its noise."""
    v, u = np.indices((drive.camera.height, drive.camera.width))
    cells = []
    for pose in drive.ground_truth.poses[indices[::5]]:
        depth = drive.scene.view(drive.camera, pose).depth
        seen = drive.camera.backproject(u, v, depth)[(depth > 0) & (depth < 4)]
        points = se3.transform(pose, seen[::7])
        cells.append(np.rint(20 * points[(points[:, 2] > 0.1) & (points[:, 2] < 1.5), :2]))
    return np.unique(np.concatenate(cells), axis=0) / 20


def play(observer: Observer, bag: Path, rate: str, saving: bool) -> None:
    observer.clear()
    path = Path(tempfile.mkdtemp(dir=bag.parent), "map.cbknn")
    with running(node_command([f"map_path:={path}", "save_period:=5.0"] if saving else [])):
        wait_for(lambda: DiagnosticArray in observer.latest)
        with running(
            [sys.executable, "-m", "cbknn_slam_ros.player", str(bag), "--rate", rate]
        ) as player:
            player.wait()
        time.sleep(SETTLING)
        wait_for(lambda: {OccupancyGrid, PathMessage} <= observer.latest.keys())


def score(observer: Observer, drive: Sequence, frames: int, obstacles: np.ndarray) -> dict:
    """Lengths in centimetres, and shares in per cent."""
    mount = drive.sensors.mount.poses[0]
    online = trajectory_of(observer.poses, lambda each: each.pose.pose, mount)
    keyframes = trajectory_of(observer.latest[PathMessage].poses, lambda each: each.pose, mount)
    # Each pose moves as the keyframe nearest in time has moved since.
    as_given = online.poses[nearest_stamps(online.stamps, keyframes.stamps)]
    corrections = keyframes.poses @ se3.inverse(as_given)
    moved = corrections[nearest_stamps(keyframes.stamps, online.stamps)] @ online.poses
    final = compare(Trajectory(online.stamps, moved), drive.ground_truth)
    status = observer.status()
    return {
        "online_ate": 100 * compare(online, drive.ground_truth).ate,
        "final_ate": 100 * final.ate,
        "frames_posed": 100 * len(online) / frames,
        **grid_scores(observer.latest[OccupancyGrid], moved, final.truth, obstacles),
        "loops": int(status["loops"]),
        "frames_skipped": int(status["frames skipped"]),
        "keyframes_dropped": int(status["keyframes dropped"]),
        "longest_grid_gap": float(np.diff(observer.grid_times).max(initial=0)),
    }


def trajectory_of(messages: list, pose_of, T_base_camera: np.ndarray) -> Trajectory:
    stamps = np.array([stamp_seconds(each.header.stamp) for each in messages])
    return Trajectory(stamps, np.array([matrix_of(pose_of(x)) for x in messages]) @ T_base_camera)


def grid_scores(
    grid: OccupancyGrid, poses: np.ndarray, truth: np.ndarray, obstacles: np.ndarray
) -> dict[str, float]:
    """Occupied cells are first moved by the turn and shift that best fit the path to the truth."""
    cells = np.reshape(grid.data, (grid.info.height, grid.info.width))
    origin, side = matrix_of(grid.info.origin)[:2, 3], grid.info.resolution
    column, row = np.floor((poses[:, :2, 3] - origin) / side).astype(int).T
    path, true_path = (each[:, :2, 3] @ (1, 1j) for each in (poses, truth))
    turn = np.vdot(path - path.mean(), true_path - true_path.mean())
    centres = (origin + (np.argwhere(cells == 100)[:, ::-1] + 0.5) * side) @ (1, 1j)
    fitted = (centres - path.mean()) * turn / abs(turn) + true_path.mean()
    occupied = np.c_[fitted.real, fitted.imag]
    return {
        "driven_cells_free": 100 * np.mean(cells[row, column] == 0),
        "occupied_cells_true": 100 * np.mean(cKDTree(obstacles).query(occupied)[0] < NEAR),
        "obstacles_found": 100 * np.mean(cKDTree(occupied).query(obstacles)[0] < NEAR),
    }


if __name__ == "__main__":
    main()
