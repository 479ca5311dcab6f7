"""What the launch files share."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    OpaqueFunction,
    SetEnvironmentVariable,
)
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node, SetRemap

PACKAGE = "cbknn_slam_ros"
Values = Mapping[str, str]
Arguments = Mapping[str, tuple[str, str]]
"""Each argument's default and description."""

_COMMON: Arguments = {
    "rviz": ("false", "Also start RViz with the shipped view."),
    "namespace": ("", "Moves every topic and service but /tf, /tf_static and /diagnostics."),
    "namespace_tf": ("false", "Move /tf and /tf_static into the namespace too, as Nav2 does."),
    "params_file": ("", "A YAML file of parameters; see docs/parameters.md."),
}
# Empty unless given, so that they do not hide what a parameter file says.
_PARAMETERS = {
    "use_sim_time": "Follow /clock.",
    "map_path": "The map file: loaded if it exists, and kept up to date.",
    "localization_only": "Track in that map without changing it.",
    "viewer": "Show the map in a browser.",
    "viewer_host": "Where the viewer listens; by default on this machine only.",
    "viewer_port": "The viewer's port.",
    "base_frame": "The frame whose pose is published.",
    "odom_frame": "The frame that never jumps.",
    "map_frame": "The world frame.",
    "odometry": "visual, or external to read odom->base from TF.",
    "preset": "realtime, quality or paper.",
    "device": "auto, cpu or cuda.",
    "rgb_topic": "The colour images.",
    "depth_topic": "The depth images, aligned to colour.",
    "camera_info_topic": "The colour camera's calibration.",
    "imu_topic": "The IMU, if there is one.",
    "depth_scale": "Depth units per metre.",
    "rgb_compressed": "The colour topic is a CompressedImage.",
    "depth_compressed": "The depth topic is a CompressedImage.",
}
_SWITCHES = ("viewer", "use_sim_time", "localization_only", "rgb_compressed", "depth_compressed")
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def description(own: Arguments, actions: Callable[[Values], list[Any]]) -> LaunchDescription:
    """`actions` gets every argument's value, and returns what to start."""
    arguments = {**_COMMON, **{name: ("", text) for name, text in _PARAMETERS.items()}, **own}

    def start(context: Any) -> list[Any]:
        values = {name: context.launch_configurations[name] for name in arguments}
        return [GroupAction([*surroundings(values), *actions(values)])]

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def slam(values: Values, *configs: str) -> list[Any]:
    """The node, and RViz if asked for. `params_file` overrides the configs; arguments, both."""
    files = [share("config", f"{name}.yaml") for name in configs]
    if values["params_file"]:
        files.append(existing(values, "params_file"))
    given = {
        name: is_on(values, name) if name in _SWITCHES else values[name]
        for name in _PARAMETERS
        if values[name]
    }
    nodes = [
        Node(
            package=PACKAGE,
            executable="slam_node",
            name="cbknn_slam",
            namespace=values["namespace"],
            parameters=[*files, given] if given else files,
            output="screen",
            sigterm_timeout="30",  # time for the last save
        )
    ]
    if is_on(values, "rviz"):
        view = ["-d", share("rviz", "slam.rviz"), "-f", values["map_frame"] or "map"]
        nodes.append(companion(values, "rviz2", "rviz2", view))
    return nodes


def companion(values: Values, package: str, executable: str, arguments: list[str]) -> Node:
    """Another node, in the same namespace and on the same clock."""
    return Node(
        package=package,
        executable=executable,
        namespace=values["namespace"],
        arguments=arguments,
        parameters=[{"use_sim_time": is_on(values, "use_sim_time")}],
        output="screen",
    )


def share(*parts: str, package: str = PACKAGE) -> str:
    return str(Path(get_package_share_directory(package), *parts))


def is_on(values: Values, name: str) -> bool:
    if values[name].lower() not in ("true", "1", "false", "0", ""):
        raise RuntimeError(f"{name} must be true or false, not {values[name]!r}")
    return values[name].lower() in ("true", "1")


def existing(values: Values, name: str) -> str:
    path = Path(os.path.expanduser(values[name])).absolute()  # noqa: PTH111
    if not path.exists():
        raise RuntimeError(f"{name}: there is nothing at {path}")
    return str(path)


def surroundings(values: Values) -> list[Any]:
    """The settings that every process of a launch shares."""
    topics = ("tf", "tf_static") if is_on(values, "namespace_tf") else ()
    root = f"/{values['namespace'].strip('/')}".rstrip("/")
    actions = [SetRemap(f"/{topic}", f"{root}/{topic}") for topic in topics]
    own_profile = Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    if not (own_profile or any(map(os.environ.get, _PROFILE_VARIABLES))):
        actions.append(
            SetEnvironmentVariable(_PROFILE_VARIABLES[0], share("config", "fastdds.xml"))
        )
    return actions
