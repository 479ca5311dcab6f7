"""Starts Nav2's servers beside the node, with its frames and in its namespace."""

import atexit
import math
import tempfile
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_packages_with_prefixes
from launch_ros.actions import Node

from cbknn_slam_ros import launching
from cbknn_slam_ros.launching import Arguments, Values

ARGUMENTS: Arguments = {
    "robot_radius": ("0.22", "Metres from the base's origin to the robot's farthest edge."),
    "nav2_params_file": ("", "Nav2 parameters that override those of config/nav2_params.yaml."),
}
SERVERS = {
    "controller_server": "nav2_controller",
    "planner_server": "nav2_planner",
    "behavior_server": "nav2_behaviors",
    "velocity_smoother": "nav2_velocity_smoother",
    "collision_monitor": "nav2_collision_monitor",
    "bt_navigator": "nav2_bt_navigator",
}
"""Each one's package, in the order of their activation."""
_MANAGER = "nav2_lifecycle_manager"
_PLUGINS = ("nav2_navfn_planner", "nav2_regulated_pure_pursuit_controller")
_BEFORE_THE_MONITOR = ("controller_server", "behavior_server", "velocity_smoother")
_FRAMES = {"map": "map_frame", "odom": "odom_frame", "base_link": "base_frame"}


def absence() -> str | None:
    """What to install, if anything."""
    missing = {*SERVERS.values(), _MANAGER, *_PLUGINS} - get_packages_with_prefixes().keys()
    if not missing:
        return None
    return (
        "Nav2 is not installed, or not sourced: run `sudo apt install ros-$ROS_DISTRO-navigation2`"
        f" (missing: {', '.join(sorted(missing))})"
    )


def servers(values: Values) -> list[Node]:
    files = [_written(parameters) for parameters in parameter_sets(values)]
    clock = launching.clock(values)
    common: dict[str, Any] = {"namespace": values["namespace"], "output": "screen"}
    # They get no name: it would also rename the costmap's node, and keep `clock` from it.
    nodes = [
        Node(
            package=package,
            executable=server,
            parameters=[*files, *clock],
            remappings=[("cmd_vel", "cmd_vel_nav")] if server in _BEFORE_THE_MONITOR else [],
            **common,
        )
        for server, package in SERVERS.items()
    ]
    manager = Node(
        package=_MANAGER,
        executable="lifecycle_manager",
        name="lifecycle_manager_navigation",  # as RViz's Nav2 panel expects
        parameters=[{"autostart": True, "node_names": list(SERVERS)}, *files, *clock],
        **common,
    )
    return [*nodes, manager]


def parameter_sets(values: Values) -> list[dict[str, Any]]:
    """The shipped parameters, fitted to this robot, and then the user's."""
    root = values["namespace"].rstrip("/")
    frames = {
        frame: str(launching.setting(values, name) or frame).lstrip("/")
        for frame, name in _FRAMES.items()
    }
    radius = _radius(values["robot_radius"])

    def fitted(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: fitted(name, each) for name, each in value.items()}
        if key.endswith(("_frame", "_frame_id")):
            return frames[value]
        if key.endswith("topic") and value.startswith("/"):
            return root + value
        if key == "inflation_radius":
            return value + radius - float(ARGUMENTS["robot_radius"][0])
        return radius if key == "robot_radius" else value

    sets = [fitted("", launching.read_yaml(launching.share("config", "nav2_params.yaml")))]
    if values["nav2_params_file"]:
        sets.append(launching.read_yaml(launching.existing(values, "nav2_params_file")))
    return [
        {name if name.startswith("/") else f"{root}/{name}": each for name, each in nodes.items()}
        for nodes in sets
        if nodes
    ]


def _radius(text: str) -> float:
    try:
        radius = float(text)
    except ValueError:
        radius = math.nan
    if not 0 < radius <= 1:
        raise RuntimeError(f"robot_radius must be in metres, above 0 and up to 1, not {text!r}")
    return radius


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True  # ROS's parser has none


def _written(parameters: dict[str, Any]) -> str:
    with tempfile.NamedTemporaryFile("w", prefix="nav2_", suffix=".yaml", delete=False) as file:
        yaml.dump(parameters, file, _Dumper, sort_keys=False)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return file.name
