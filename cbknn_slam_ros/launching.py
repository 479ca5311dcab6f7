"""What the launch files share."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml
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

_CAMERAS = ("realsense", "orbbec", "zed", "azure_kinect", "oak", "gazebo")
CAMERA: Arguments = {"camera": ("", f"Take the topics of a known driver: {', '.join(_CAMERAS)}.")}
_NODE = "cbknn_slam"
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
    "odometry": "external reads odom->base from TF, visual publishes it; auto finds out which.",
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
    """`actions` gets every argument's value, and returns what to start. The namespace that it gets
    is absolute. Nothing that is declared or set here reaches a file that includes this one."""
    arguments = {**_COMMON, **{name: ("", text) for name, text in _PARAMETERS.items()}, **own}

    def start(context: Any) -> list[Any]:
        known = context.launch_configurations
        values = {name: known[name] for name in arguments}
        values["namespace"] = _absolute(values["namespace"], known.get("ros_namespace", ""))
        # SetRemap appends in place, and a scope's copy is shallow.
        known["ros_remaps"] = list(known.get("ros_remaps", []))
        return [*_surroundings(values), *actions(values)]

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([GroupAction([*declared, OpaqueFunction(function=start)])])


def camera_config(values: Values) -> list[str]:
    camera = values["camera"]
    if camera and camera not in _CAMERAS:
        raise RuntimeError(f"unknown camera {camera!r}: choose from {', '.join(_CAMERAS)}")
    return [camera] if camera else []


def slam(values: Values, *configs: str) -> list[Any]:
    """The node, and RViz if asked for. `params_file` overrides the configs; arguments, both."""
    files = [share("config", f"{name}.yaml") for name in configs]
    if values["params_file"]:
        files.append(existing(values, "params_file"))
    given = {name: setting(values, name) for name in _PARAMETERS if values[name]}
    nodes = [
        Node(
            package=PACKAGE,
            executable="slam_node",
            name=_NODE,
            namespace=values["namespace"],
            parameters=[*files, given] if given else files,
            output="screen",
            sigterm_timeout="30",  # time for the last save
        )
    ]
    if is_on(values, "rviz"):
        frame = str(setting(values, "map_frame") or "map").lstrip("/")
        view = ["-d", share("rviz", "slam.rviz"), "-f", frame]
        nodes.append(companion(values, "rviz2", "rviz2", view))
    return nodes


def companion(values: Values, package: str, executable: str, arguments: list[str]) -> Node:
    """Another node, in the same namespace and on the same clock."""
    return Node(
        package=package,
        executable=executable,
        namespace=values["namespace"],
        arguments=arguments,
        parameters=clock(values),
        output="screen",
    )


def clock(values: Values) -> list[dict[str, Any]]:
    """Parameters that put a node on the SLAM node's clock."""
    simulated = setting(values, "use_sim_time")
    return [] if simulated is None else [{"use_sim_time": simulated}]


def setting(values: Values, name: str) -> Any:
    """What an argument, or else `params_file`, tells the SLAM node; None if neither does."""
    if values[name]:
        return is_on(values, name) if name in _SWITCHES else values[name]
    if not values["params_file"]:
        return None
    node = f"{values['namespace'].rstrip('/')}/{_NODE}"
    return parameters_for(node, read_yaml(existing(values, "params_file"))).get(name)


def read_yaml(path: str) -> dict[str, Any]:
    try:
        content = yaml.safe_load(Path(path).read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise RuntimeError(f"cannot read {path}: {error}") from None
    if not (isinstance(content, dict) and all(isinstance(x, dict) for x in content.values())):
        raise RuntimeError(f"{path} is no parameter file: it needs `NODE: ros__parameters: ...`")
    return content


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


def parameters_for(node: str, tree: dict[str, Any], pattern: str = "") -> dict[str, Any]:
    """In a parameter file, `*` stands for one part of a node's name and `**` for any number."""
    found: dict[str, Any] = {}
    for key, branch in tree.items():
        if not isinstance(branch, dict):
            continue
        if key != "ros__parameters":
            found |= parameters_for(node, branch, f"{pattern}/{str(key).strip('/')}")
        elif re.fullmatch(re.sub(r"/\*\*?|[^/\w]", _wildcard, pattern), node):
            found |= branch
    return found


def _wildcard(match: re.Match[str]) -> str:
    return {"/*": r"/\w+", "/**": r"(/\w+)*"}.get(match[0], re.escape(match[0]))


def _absolute(namespace: str, pushed: str) -> str:
    """A parent that pushes its own `namespace` argument passes it on too, and means it once."""
    own = f"/{namespace.strip('/')}".rstrip("/")
    if namespace.startswith("/"):
        return own or "/"
    return (pushed if pushed.endswith(own) else pushed.rstrip("/") + own) or "/"


def _surroundings(values: Values) -> list[Any]:
    """The settings that every process of a launch shares."""
    topics = ("tf", "tf_static") if is_on(values, "namespace_tf") else ()
    root = values["namespace"].rstrip("/")
    actions = [SetRemap(f"/{topic}", f"{root}/{topic}") for topic in topics]
    own_profile = Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    if not (own_profile or any(map(os.environ.get, _PROFILE_VARIABLES))):
        actions.append(
            SetEnvironmentVariable(_PROFILE_VARIABLES[0], share("config", "fastdds.xml"))
        )
    return actions
