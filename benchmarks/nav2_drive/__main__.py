"""Nav2 drives a simulated robot to its goals while the node maps, and again after a restart in
localisation mode, with a person in the way once. Source ROS, Nav2 and this package first."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rclpy
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node

from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.io.synthetic.sequence import FIRST_STAMP
from cbknn_slam_core.navigation.grid import Grid, picture
from cbknn_slam_ros.messages import LATCHED
from nav2_drive import worlds
from nav2_drive.observer import grid_of
from nav2_drive.trip import ACTIONS, ALLOWED, Trip, in_radians, ros2

ALLOWED_IN_PASSING = {"navigate_through_poses": 70.0 + 15.0}
"""Nav2's tree counts a pose as passed from 70 cm."""
ALLOWED_DELAY = 2.0
"""Seconds from a keyframe to the grid."""
_SAVE_PERIOD = 10.0
_COLORS = {"mapping": (200, 110, 20), "localisation": (20, 130, 240)}


def drive(mode: str, course: worlds.Course, arguments: argparse.Namespace) -> dict[str, Any]:
    out, localising = arguments.out, mode == "localisation"
    settings = {"/**": {"ros__parameters": {"save_period": _SAVE_PERIOD}}}
    (out / "slam.yaml").write_text(json.dumps(settings))
    launch = [f"map_path:={out / 'map.cbknn'}", f"params_file:={out / 'slam.yaml'}"]
    launch += [f"localization_only:={localising}", *arguments.launch]
    node, log, goals = (
        Node(f"nav2_drive_{mode}"),
        out / f"{mode}.log",
        course.goals[: arguments.goals],
    )
    place = in_radians(course.goals[-1]) + localising * np.array([0.2, -0.15, 0.2])
    trip = Trip(
        node,
        course,
        place,
        FIRST_STAMP * (1 + 9 * localising),
        arguments.seed + localising,
        arguments.action,
        wheels="odometry:=visual" not in launch,
        stamped=arguments.stamped,
    )
    trip.observer.watch_the_gaussians()
    at_once = 1 if arguments.action == "navigate_to_pose" else 2
    legs = [goals[first : first + at_once] for first in range(0, len(goals), at_once)]
    with trip.launched(log, launch):
        grid_first = bool(trip.observer.grids)
        visits, began, started = [], time.monotonic(), trip.base.time
        for number, leg in enumerate(legs, 1):
            visits.append(trip.visit(leg, obstructed=localising and number == len(legs)))
            print(mode, number, visits[-1], flush=True)
        pace = (trip.base.time - started) / (time.monotonic() - began)
        report = {
            "action": arguments.action,
            "goals": visits,
            "grid before Nav2": grid_first,
            "simulated seconds a second": round(float(pace), 2),
            **figures(trip),
        }
        if not localising:
            report["map_saver_cli"] = save_with_nav2(trip, out / "saved")
    node.destroy_node()
    trip.save(out / mode, goals)
    return report


def figures(trip: Trip) -> dict[str, Any]:
    observer, delays = trip.observer, trip.observer.grid_delays()
    report = {
        "metres": round(float(np.linalg.norm(np.diff(trip.path, axis=0), axis=1).sum()), 1),
        "collisions": int(trip.base.bumps),
        "least gap (cm)": round(100 * trip.least_gap, 1),
        "messages": observer.heard | {"map": len(observer.grids)},
        **{key: observer.status()[key] for key in ("keyframes", "keyframes dropped", "loops")},
    }
    if delays:
        median, p90, most = np.percentile(delays, (50, 90, 100)).round(2).tolist()
        report["keyframe to grid (s)"] = {
            "median": median,
            "p90": p90,
            "most": most,
            "of": len(delays),
        }
    return report


def save_with_nav2(trip: Trip, stem: Path) -> bool:
    """Whether the picture that it writes is one of the node's grids."""
    command = "run", "nav2_map_server", "map_saver_cli", "-f", str(stem), "--fmt", "pgm"
    patience = "--ros-args", "-p", "save_map_timeout:=30.0"  # discovery is slow on a busy machine
    with ros2(stem.with_suffix(".log"), *command, *patience) as saver:
        trip.until(lambda: saver.poll() is not None, "map_saver_cli")
    saved = None if saver.returncode else cv2.imread(f"{stem}.pgm", cv2.IMREAD_GRAYSCALE)
    return any(np.array_equal(saved, picture(grid)) for grid in trip.observer.grids)


def serve_with_nav2(out: Path) -> bool:
    """Whether Nav2's map server publishes our exported grid, cell for cell."""
    file, node, heard = out / "export/grid.yaml", Node("nav2_drive"), []
    export = "-m", "cbknn_slam_core.cli.main", "export", out / "map.cbknn", "--voxel", "0.2"
    subprocess.run([sys.executable, *export, "--out", file.parent], check=True)
    node.create_subscription(OccupancyGrid, "map", lambda each: heard.append(each), LATCHED)
    server = "nav2_map_server", "map_server", "--ros-args", "-p", f"yaml_filename:={file}"
    manager = "nav2_lifecycle_manager", "lifecycle_manager", "--ros-args", "-p", "autostart:=true"
    with (
        ros2(out / "map_server.log", "run", *server),
        ros2(out / "manager.log", "run", *manager, "-p", "node_names:=[map_server]"),
    ):
        deadline = time.monotonic() + 120
        while not heard and time.monotonic() < deadline:
            rclpy.spin_once(node, timeout_sec=1)
    node.destroy_node()
    ours = cv2.imread(str(file.with_suffix(".pgm")), cv2.IMREAD_GRAYSCALE)
    return bool(heard) and np.array_equal(picture(grid_of(heard[0])), ours)


def draw(out: Path, zoom: int = 2) -> None:
    """The last grid of the mapping run, with the true paths, the goals and the person."""
    runs = {mode: np.load(file) for mode in _COLORS if (file := out / f"{mode}.npz").exists()}
    first = runs["mapping"]
    grid = Grid(first["cells"], first["origin"], float(first["resolution"]))
    gray = picture(grid).repeat(zoom, 0).repeat(zoom, 1)
    image = cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR)

    def pixels(points: np.ndarray) -> np.ndarray:
        x, y = (zoom * (points - grid.origin[:2]) / grid.resolution).T
        return np.rint(np.c_[x, len(image) - y]).astype(np.int32)

    for mode, run in runs.items():
        cv2.polylines(image, [pixels(run["path"])], False, _COLORS[mode], 2, cv2.LINE_AA)
        for centre in pixels(run["person"]).tolist():
            cv2.circle(image, centre, 4 * zoom, (40, 40, 210), -1, cv2.LINE_AA)
    for number, (x, y) in enumerate(pixels(first["goals"]).tolist(), 1):
        cv2.circle(image, (x, y), 4, (40, 130, 40), -1, cv2.LINE_AA)
        cv2.putText(image, str(number), (x + 7, y - 7), 0, 0.5, (40, 130, 40), 1, cv2.LINE_AA)
    x, y, width, height = cv2.boundingRect(np.uint8(gray != gray[0, 0]))
    cv2.imwrite(str(out / "drive.png"), image[y - 10 : y + height + 10, x - 10 : x + width + 10])


def passed(report: dict[str, Any]) -> bool:
    goals = all(x["reached"] and x["from the true place (cm)"] <= ALLOWED for x in report["goals"])
    near = ALLOWED_IN_PASSING.get(report["action"], ALLOWED)
    goals &= all(cm <= near for x in report["goals"] for cm in x["passed the others at (cm)"])
    tools = all(report.get(x, True) for x in ("map_saver_cli", "map_server", "grid before Nav2"))
    fresh = report.get("keyframe to grid (s)", {"most": 0})["most"] < ALLOWED_DELAY
    whole = report["keyframes dropped"] == "0"
    return goals and tools and fresh and whole and report["collisions"] == 0


def main() -> int:
    parser = Parser(description=__doc__)
    parser.add_argument("out", type=lambda text: Path(text).absolute())
    parser.add_argument("launch", nargs="*", metavar="NAME:=VALUE", help="for the launch file")
    parser.add_argument("--house", type=Path, help="a world.npz; else the synthetic building")
    parser.add_argument("--only", choices=list(_COLORS), help="localisation uses the map in OUT")
    parser.add_argument("--goals", type=int, help="stop after so many")
    parser.add_argument("--action", choices=list(ACTIONS), default="navigate_to_pose")
    parser.add_argument("--stamped", action="store_true", help="the base takes only TwistStamped")
    parser.add_argument("--seed", type=int, default=0, help="of the wheels' and the IMU's noise")
    arguments = parser.parse_intermixed_args()
    modes = [arguments.only] if arguments.only else list(_COLORS)
    if (arguments.out / "map.cbknn").exists() == ("mapping" in modes):
        parser.error("mapping needs a folder without a map.cbknn, and localisation one with it")
    arguments.out.mkdir(parents=True, exist_ok=True)
    course = worlds.house(arguments.house) if arguments.house else worlds.synthetic_building()
    rclpy.init(args=[])
    reports = []
    for mode in modes:
        reports.append(report := drive(mode, course, arguments))
        print(mode, {key: value for key, value in report.items() if key != "goals"}, flush=True)
        draw(arguments.out)
        if mode == "mapping":
            report["map_server"] = serve_with_nav2(arguments.out)
            print("map_server", report["map_server"], flush=True)
        (arguments.out / f"{mode}.json").write_text(json.dumps(report, indent=1))
    return 0 if all(map(passed, reports)) else 1


if __name__ == "__main__":
    sys.exit(main())
