"""Starts Nav2's servers beside the node, with its frames and in its namespace."""

import atexit
import math
import re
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
    "cmd_vel_topic": ("", "Where the base takes a Twist or a TwistStamped; cmd_vel by default."),
    "keepout_mask": ("", "A map's YAML file, whose black cells the robot must keep out of."),
    "nav2_params_file": ("", "Nav2 parameters that override those of config/nav2_params.yaml."),
}
SERVERS = {
    "controller_server": "nav2_controller",
    "planner_server": "nav2_planner",
    "behavior_server": "nav2_behaviors",
    "velocity_smoother": "nav2_velocity_smoother",
    "collision_monitor": "nav2_collision_monitor",
    "bt_navigator": "nav2_bt_navigator",
    "waypoint_follower": "nav2_waypoint_follower",
}
"""Each one's package, in the order of their activation."""
_MAP_SERVER = "nav2_map_server"
_MASK_SERVERS = {
    "keepout_mask_server": "map_server",
    "keepout_info_server": "costmap_filter_info_server",
}
"""Each one's program. They run only with a keep-out mask."""
_MANAGER = "nav2_lifecycle_manager"
_MANAGER_NODE = "lifecycle_manager_navigation"  # as RViz's Nav2 panel expects
_PLUGINS = ("nav2_navfn_planner", "nav2_regulated_pure_pursuit_controller")
_BEFORE_THE_MONITOR = ("controller_server", "behavior_server", "velocity_smoother")
_UNSMOOTHED, _CHECKED = "cmd_vel_nav", "cmd_vel_checked"
"""The topics into the velocity smoother, and out of the collision monitor."""
_FRAMES = {"map": "map_frame", "odom": "odom_frame", "base_link": "base_frame"}
_BACK_UP_AND_LOOK = (
    '<Sequence><ForceSuccess><BackUp backup_dist="0.60" backup_speed="0.15"/></ForceSuccess>'
    '<Spin spin_dist="6.28" time_allowance="20"/></Sequence>'
)
_TREE_CHANGES = {
    # In 3 s between plans the controller gives up on somebody in the way, and the robot can pass a
    # pose unnoticed.
    r'hz="0\.333"': 'hz="1.0"',
    # Unseen floor that stops the robot is too near to see. After backing up alone the robot would
    # drive straight back, and turning alone shows it nothing new.
    r"<(Spin|BackUp) [^>]*/>": _BACK_UP_AND_LOOK,
    # A plan that is made while the grid grows lies a block away from the robot. The controller
    # rejects it, and the stock tree ends the goal there. Wait for the next plan instead.
    r"<WouldAControllerRecoveryHelp [^>]*/>(?=\s*<ClearEntireCostmap)": (
        r'<Fallback>\g<0><Wait wait_duration="2.0"/></Fallback>'
    ),
}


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
    """Nav2's servers and their manager, with our relay and our starter."""
    files = [
        _written(yaml.dump(parameters, Dumper=_Dumper, sort_keys=False), ".yaml")
        for parameters in (_trees(values), *parameter_sets(values))
    ]
    clock = launching.clock(values)
    common: dict[str, Any] = {"namespace": values["namespace"], "output": "screen"}
    remappings = {server: [("cmd_vel", _UNSMOOTHED)] for server in _BEFORE_THE_MONITOR}
    remappings["collision_monitor"] = [(_monitors_output(values), _CHECKED)]
    # They get no name: it would also rename the costmap's node, and keep `clock` from it.
    nodes = [
        Node(
            package=package,
            executable=server,
            parameters=[*files, *clock],
            remappings=remappings.get(server, []),
            **common,
        )
        for server, package in SERVERS.items()
    ]
    mask_servers = _MASK_SERVERS if values["keepout_mask"] else {}
    nodes += [
        Node(
            package=_MAP_SERVER,
            executable=program,
            name=name,
            parameters=[*files, *clock],
            **common,
        )
        for name, program in mask_servers.items()
    ]
    own = _users(values, _MANAGER_NODE)
    names = list(dict.fromkeys([*mask_servers, *own.get("node_names", SERVERS)]))
    manager = Node(
        package=_MANAGER,
        executable="lifecycle_manager",
        name=_MANAGER_NODE,
        parameters=[*files, {"node_names": names}, *clock],
        **common,
    )
    topics = {"source": _CHECKED, "target": base_topic(values)}
    relay = Node(
        package=launching.PACKAGE,
        executable="cmd_vel_relay",
        parameters=[{**topics, "frame": _frames(values)["base_link"]}, *clock],
        respawn=True,
        **common,
    )
    if "autostart" in own:
        return [*nodes, manager, relay]
    starter = Node(
        package=launching.PACKAGE,
        executable="nav2_starter",
        parameters=[{"manager": _MANAGER_NODE, "servers": names}],
        **common,
    )
    return [*nodes, manager, relay, starter]


def base_topic(values: Values) -> str:
    """Where the base takes its commands, as an absolute name."""
    topic, root = values["cmd_vel_topic"] or _monitors_output(values), _root(values)
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", topic, re.ASCII):
        raise RuntimeError(f"cmd_vel_topic must be the name of a topic, not {topic!r}")
    topic = topic if topic.startswith("/") else f"{root}/{topic}"
    if topic in (f"{root}/{name}" for name in (_UNSMOOTHED, "cmd_vel_smoothed", _CHECKED)):
        raise RuntimeError(f"cmd_vel_topic cannot be {topic}: Nav2 would obey its own commands")
    return topic


def parameter_sets(values: Values) -> list[dict[str, Any]]:
    """The shipped parameters, fitted to this robot, and then the user's."""
    root, frames, radius = _root(values), _frames(values), _radius(values["robot_radius"])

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

    shipped = fitted("", launching.read_yaml(launching.share("config", "nav2_params.yaml")))
    sets = [_rooted(shipped, root), _users_file(values), _goal_checker_by_default_name(values)]
    return [nodes for nodes in (*sets, _keepout(values, sets[0], sets[1])) if nodes]


def _keepout(values: Values, *earlier: dict[str, Any]) -> dict[str, Any]:
    """The mask is a layer before the inflation. As one of the `filters` it would come after it, and
    the planner, which takes the robot for a point, would graze the zone."""
    if not values["keepout_mask"]:
        return {}
    root = _root(values)
    mask, info = f"{root}/keepout_mask", f"{root}/keepout_info"
    nodes: dict[str, Any] = {
        "keepout_mask_server": {
            "yaml_filename": launching.existing(values, "keepout_mask"),
            "topic_name": mask,
            "frame_id": _frames(values)["map"],
        },
        "keepout_info_server": {"filter_info_topic": info, "mask_topic": mask},
    }
    for costmap in ("local_costmap/local_costmap", "global_costmap/global_costmap"):
        given = (launching.parameters_for(f"{root}/{costmap}", each) for each in earlier)
        layers = [each["plugins"] for each in given if "plugins" in each][-1]
        place = next((n for n, name in enumerate(layers) if "inflation" in name), len(layers))
        nodes[costmap] = {
            "plugins": [*layers[:place], "keepout_layer", *layers[place:]],
            "keepout_layer": {
                "plugin": "nav2_costmap_2d::KeepoutFilter",
                "filter_info_topic": info,
                "transform_tolerance": 0.5,
            },
        }
    return {f"{root}/{name}": {"ros__parameters": each} for name, each in nodes.items()}


def _trees(values: Values) -> dict[str, Any]:
    """Nav2's own, with the changes of `_TREE_CHANGES`."""
    parameters = {}
    for kind in ("to_pose", "through_poses"):
        name = f"navigate_{kind}_w_replanning_and_recovery.xml"
        stock = Path(launching.share("behavior_trees", name, package=SERVERS["bt_navigator"]))
        tree = stock.read_text(encoding="utf-8")
        for old, new in _TREE_CHANGES.items():
            tree = re.sub(old, new, tree)
        parameters[f"default_nav_{kind}_bt_xml"] = _written(tree, ".xml")
    return {f"{_root(values)}/bt_navigator": {"ros__parameters": parameters}}


def _goal_checker_by_default_name(values: Values) -> dict[str, Any]:
    """The controller calls it `goal_checker` unless told otherwise, and so may the user's file."""
    own = _users(values, "controller_server")
    renamed = {f"general_{k}": v for k, v in own.items() if k.split(".")[0] == "goal_checker"}
    if not renamed or "goal_checker_plugins" in own:
        return {}
    return {f"{_root(values)}/controller_server": {"ros__parameters": renamed}}


def _monitors_output(values: Values) -> str:
    return str(_users(values, "collision_monitor").get("cmd_vel_out_topic", "cmd_vel"))


def _users(values: Values, node: str) -> dict[str, Any]:
    """What `nav2_params_file` tells one node."""
    return launching.parameters_for(f"{_root(values)}/{node}", _users_file(values))


def _users_file(values: Values) -> dict[str, Any]:
    if not values["nav2_params_file"]:
        return {}
    nodes = launching.read_yaml(launching.existing(values, "nav2_params_file"))
    return _rooted(nodes, _root(values))


def _rooted(nodes: dict[str, Any], root: str) -> dict[str, Any]:
    return {
        name if name.startswith("/") else f"{root}/{name}": each for name, each in nodes.items()
    }


def _root(values: Values) -> str:
    return values["namespace"].rstrip("/")


def _frames(values: Values) -> dict[str, str]:
    return {
        frame: str(launching.setting(values, name) or frame).lstrip("/")
        for frame, name in _FRAMES.items()
    }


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


def _written(text: str, suffix: str) -> str:
    with tempfile.NamedTemporaryFile(prefix="nav2_", suffix=suffix, delete=False) as file:
        file.write(text.encode())
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return file.name
