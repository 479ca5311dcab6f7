"""Nav2 gets a goal beyond a hazard, from a fresh start with no map. Source ROS, Nav2 and this
package first."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from rclpy.node import Node

from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.io.synthetic.sequence import FIRST_STAMP
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED, Grid, write_grid
from cbknn_slam_core.navigation.thresholds import LARGEST_SPECK
from cbknn_slam_core.navigation.unseen import blind_radius
from nav2_drive import hazards
from nav2_drive.trip import ALLOWED, Trip, in_radians

_MAY_GIVE_UP = ("stairwell", "black_box")
_START_MARGIN = 0.15
"""Metres past the blind radius: the 0.1 that the node takes on trust, and a cell."""


def attempt(hazard: str, seed: int, out: Path, launch: list[str]) -> dict[str, Any]:
    hall, course = hazards.trial(hazard, seed)
    *places, start = course.goals
    node, stem = Node(f"{hazard}_{seed}"), out / f"{hazard}_{seed}"
    trip = Trip(node, course, in_radians(start), FIRST_STAMP, seed, "navigate_to_pose")
    if hazard == "keepout":
        write_grid(stem.with_suffix(".yaml"), hall.mask(trip.T_map_world))
        launch = [*launch, f"keepout_mask:={stem}.yaml"]
    mount = course.robot.T_base_camera
    trusted = blind_radius(course.camera, mount, mount[2]) + _START_MARGIN
    blind: dict[float, set[tuple[float, ...]]] = {0.0: set(), LARGEST_SPECK: set()}

    def watch() -> None:
        for width, found in blind.items():
            cells = course.world.unseen_under(trip.base.place, width)
            found.update(map(tuple, cells[np.linalg.norm(cells - start[:2], axis=1) > trusted]))

    trip.on_step = watch
    with trip.launched(stem.with_suffix(".log"), launch):
        earlier = [trip.visit([place], obstructed=False) for place in places[:-1]]
        cell = _cell_at(trip.observer.grids[-1], trip.in_map(np.array(places[-1])))
        visit = trip.visit(places[-1:], obstructed=False)
    node.destroy_node()
    trip.save(stem, places)
    return {
        "hazard": hazard,
        "seed": seed,
        "the goal's cell": cell,
        **visit,
        "reached the place before": all(each["reached"] for each in earlier),
        "collisions": int(trip.base.bumps),
        "least gap (cm)": round(100 * trip.least_gap, 1),
        "unseen cells driven on": len(blind[0.0]),
        "of them, not in a speck": len(blind[LARGEST_SPECK]),
    }


def _cell_at(grid: Grid, place: np.ndarray) -> str:
    column, row = np.floor((place - grid.origin[:2]) / grid.resolution).astype(int)
    if not (0 <= row < grid.cells.shape[0] and 0 <= column < grid.cells.shape[1]):
        return "off the grid"
    return {FREE: "free", OCCUPIED: "occupied"}.get(grid.cells[row, column], "unknown")


def passed(report: dict[str, Any]) -> bool:
    """A goal off the grid is refused at once, which shows nothing."""
    arrived = report["reached"] and report["from the true place (cm)"] <= ALLOWED
    fair = report["reached the place before"] and report["the goal's cell"] != "off the grid"
    safe = not (report["collisions"] or report["of them, not in a speck"])
    return fair and safe and (arrived or report["hazard"] in _MAY_GIVE_UP)


def main() -> int:
    parser = Parser(description=__doc__)
    parser.add_argument("out", type=lambda text: Path(text).absolute())
    parser.add_argument("launch", nargs="*", metavar="NAME:=VALUE", help="for the launch file")
    parser.add_argument("--only", choices=list(hazards.HAZARDS))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10), help="one for each try")
    arguments = parser.parse_intermixed_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    rclpy.init(args=[])
    reports = []
    for seed in arguments.seeds:
        for hazard in [arguments.only] if arguments.only else hazards.HAZARDS:
            reports.append(report := attempt(hazard, seed, arguments.out, arguments.launch))
            print(report, flush=True)
            (arguments.out / f"{hazard}_{seed}.json").write_text(json.dumps(report, indent=1))
    return 0 if all(map(passed, reports)) else 1


if __name__ == "__main__":
    sys.exit(main())
