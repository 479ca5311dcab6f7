"""What navigation.launch.py tells Nav2, and the demo's robot. None of it needs Nav2."""

import os
import re
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from geometry_msgs.msg import Twist
from nav_msgs.msg import OccupancyGrid, Odometry
from ros_rig import pose_of, stamp_of
from sensor_msgs.msg import LaserScan

from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_ros import nav2_launching
from cbknn_slam_ros.demo.base import RADIUS, Base, BoxWorld


def values(**given):
    return defaultdict(str, {"namespace": "/", "robot_radius": "0.22"} | given)


def parameter_sets(**given):
    return nav2_launching.parameter_sets(values(**given))


@pytest.fixture
def stand_in_nav2(ros, tmp_path, monkeypatch):
    folder, index = Path(__file__).parent / "stand_ins/nav2", "share/ament_index/resource_index"
    programs = {**nav2_launching.SERVERS, "lifecycle_manager": "nav2_lifecycle_manager"}
    (packages := tmp_path / index / "packages").mkdir(parents=True)
    programs |= dict.fromkeys(("map_server", "costmap_filter_info_server"), "nav2_map_server")
    for package in "nav2_navfn_planner", "nav2_regulated_pure_pursuit_controller":
        (packages / package).touch()
    for name, package in programs.items():
        (packages / package).touch()
        (script := tmp_path / "lib" / package / name).parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{folder}/server.py" {name} "$@"\n')
        script.chmod(0o755)
    (trees := tmp_path / "share/nav2_bt_navigator/behavior_trees").mkdir(parents=True)
    (trees / "navigate_through_poses_w_replanning_and_recovery.xml").write_text(
        '<RateController hz="0.333"><WouldAControllerRecoveryHelp a="1"/> <ClearEntireCostmap/>'
        '<WouldAControllerRecoveryHelp a="2"/><Other/>'
    )
    (trees / "navigate_to_pose_w_replanning_and_recovery.xml").write_text(
        '<Spin spin_dist="1.57"/><BackUp backup_dist="0.30" backup_speed="0.05"/>'
    )
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(folder), os.pathsep)


def leaves(tree):
    for key, value in tree.items():
        yield from leaves(value) if isinstance(value, dict) else [(key, value)]


def test_nav2_gets_the_nodes_frames_namespace_and_the_radius(ros, tmp_path):
    file = tmp_path / "robot.yaml"
    file.write_text(
        "/**: {ros__parameters: {base_frame: /chassis, map_frame: unused, odom_frame: unused}}\n"
        "fleet: {'*': {cbknn_slam: {ros__parameters: {odom_frame: wheels}}}}\n"
        "cbknn_slam: {ros__parameters: {base_frame: of_a_node_without_namespace}}\n"
        "/**/lidar: {ros__parameters: {base_frame: of_another_node}}\n"
    )
    [nodes] = parameter_sets(
        namespace="/fleet/a", params_file=str(file), map_frame="world", robot_radius="0.5"
    )
    names = [*nav2_launching.SERVERS, "local_costmap", "global_costmap"]
    assert set(nodes) == {f"/fleet/a/{name}" for name in names}
    found = list(leaves(nodes))
    assert {value for key, value in found if "base_frame" in key} == {"chassis"}
    assert {value for key, value in found if "frame" in key} == {"chassis", "wheels", "world"}
    assert ("global_frame", "wheels") in leaves(nodes["/fleet/a/local_costmap"])
    assert ("global_frame", "world") in leaves(nodes["/fleet/a/global_costmap"])
    assert {value for key, value in found if key == "topic"} == {
        "/fleet/a/slam/scan",
        "/fleet/a/slam/unseen",
    }
    assert {value for key, value in found if key == "map_topic"} == {"/fleet/a/map"}
    assert {value for key, value in found if key == "robot_radius"} == {0.5}
    assert min(value for key, value in found if key == "inflation_radius") > 0.9


def test_the_controller_stops_when_any_of_its_scans_falls_silent(ros):
    [nodes] = parameter_sets()
    keys = [key for key, _ in leaves(nodes["/local_costmap"])]
    assert keys.count("expected_update_rate") == keys.count("observation_sources") == 2


def test_the_users_nav2_parameters_come_last_and_as_written(ros, tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_bytes(
        b"\xef\xbb\xbfbt_navigator:\r\n  ros__parameters: {odom_topic: /odom}\r\n"
        b"/**:\r\n  ros__parameters: {enable_stamped_cmd_vel: true}\r\n"
    )
    assert parameter_sets(namespace="/a", nav2_params_file=str(file))[1] == {
        "/a/bt_navigator": {"ros__parameters": {"odom_topic": "/odom"}},
        "/**": {"ros__parameters": {"enable_stamped_cmd_vel": True}},
    }


def test_a_keepout_mask_is_inflated_in_both_costmaps_whatever_their_layers(ros, tmp_path):
    (mask := tmp_path / "mask.yaml").touch()
    (file := tmp_path / "mine.yaml").write_text(
        "local_costmap: {local_costmap: {ros__parameters: {plugins: [voxels]}}}"
    )
    given = {"namespace": "/a", "map_frame": "world", "nav2_params_file": str(file)}
    last = parameter_sets(keepout_mask=str(mask), **given)[-1]
    served, info, local, whole = (each["ros__parameters"] for each in last.values())
    assert (served["yaml_filename"], served["frame_id"]) == (str(mask), "world")
    assert served["topic_name"] == info["mask_topic"] == "/a/keepout_mask"
    assert local["plugins"] == ["voxels", "keepout_layer"]
    assert whole["plugins"][-2:] == ["keepout_layer", "inflation_layer"]
    for costmap in local, whole:
        assert costmap["keepout_layer"]["filter_info_topic"] == info["filter_info_topic"]
    with pytest.raises(RuntimeError, match="keepout_mask: there is nothing at"):
        parameter_sets(keepout_mask=str(tmp_path / "missing.yaml"))


def test_the_masks_servers_start_with_it_and_are_managed(new_rig, stand_in_nav2, tmp_path):
    (mask := tmp_path / "mask.yaml").touch()
    rig = new_rig()
    rig.launch("demo", "robot:=true", f"keepout_mask:={mask}")
    rig.until(lambda: "Managed nodes are active" in rig.log())
    rig.until(lambda: f"keepout_mask_server serves {mask}" in rig.log())
    services = dict(rig.node.get_service_names_and_types())
    for server in "keepout_mask_server", "keepout_info_server", "planner_server":
        assert f"{rig.namespace}/{server}/get_state" in services
    assert rig.stop() == 0 and "Traceback" not in rig.log()


def test_no_plugin_is_named_whose_name_differs_between_distributions(ros):
    [nodes] = parameter_sets()
    packages = {value.split("::")[0] for key, value in leaves(nodes) if key == "plugin"}
    assert packages == {
        "nav2_controller",
        "nav2_costmap_2d",
        "nav2_regulated_pure_pursuit_controller",
    }


def test_the_controller_has_the_one_goal_checker_that_the_newer_trees_ask_for(ros):
    """The older trees name none, which works only while there is just one."""
    controller = parameter_sets()[0]["/controller_server"]["ros__parameters"]
    assert controller["goal_checker_plugins"] == ["general_goal_checker"]
    assert controller["general_goal_checker"]["plugin"] == "nav2_controller::SimpleGoalChecker"
    assert controller["general_goal_checker"]["xy_goal_tolerance"] == 0.1


def test_a_users_file_may_call_the_goal_checker_by_its_default_name(ros, tmp_path):
    (file := tmp_path / "mine.yaml").write_text(
        "controller_server: {ros__parameters: {goal_checker: {xy_goal_tolerance: 0.3}}}\n"
        "/**: {ros__parameters: {goal_checker.stateful: false}}"
    )
    last = parameter_sets(namespace="/a", nav2_params_file=str(file))[-1]
    assert last["/a/controller_server"]["ros__parameters"] == {
        "general_goal_checker": {"xy_goal_tolerance": 0.3},
        "general_goal_checker.stateful": False,
    }


def test_the_bases_topic_is_the_argument_or_else_the_monitors_output(ros, tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("collision_monitor: {ros__parameters: {cmd_vel_out_topic: wheels/cmd}}")
    topic, own = nav2_launching.base_topic, {"namespace": "/a", "nav2_params_file": str(file)}
    assert topic(values()) == "/cmd_vel"
    assert topic(values(**own)) == "/a/wheels/cmd"
    assert topic(values(**own, cmd_vel_topic="/drive")) == "/drive"


@pytest.mark.parametrize("topic", ["cmd vel", "a//b", "cmd_vel_nav", "/a/cmd_vel_checked"])
def test_a_topic_that_is_none_or_feeds_nav2_is_refused(ros, topic):
    with pytest.raises(RuntimeError, match="cmd_vel_topic"):
        nav2_launching.base_topic(values(namespace="/a", cmd_vel_topic=topic))


def test_a_nav2_that_sends_twist_stamped_drives_the_demo_robot(new_rig, stand_in_nav2):
    rig = new_rig()
    rig.launch("demo", "robot:=true", "odometry:=visual", "cmd_vel_topic:=base/cmd")
    rig.until(lambda: "Managed nodes are active" in rig.log())
    rig.until(lambda: rig.poses and pose_of(rig.poses[-1])[0, 3] > 0.3)
    rig.until(lambda: 'through poses by <RateController hz="1.0">' in rig.log())
    assert '<Fallback><WouldAControllerRecoveryHelp a="1"/><Wait ' in rig.log()
    assert '<WouldAControllerRecoveryHelp a="2"/><Other/>' in rig.log()
    recoveries = re.search("to pose by (<.*>)", rig.log())[1]
    spin, back_up = ElementTree.fromstring(f"<RoundRobin>{recoveries}</RoundRobin>")
    for recovery in spin, back_up:  # each looks round from a new place, even if it cannot get far
        assert [each.tag for each in recovery.iter()] == [
            "Sequence",
            "ForceSuccess",
            "BackUp",
            "Spin",
        ]
        assert float(recovery.find("Spin").get("spin_dist")) > 6
    rig.until(lambda: len(rig.edges()) > 1)  # /tf may be discovered after the poses
    assert rig.edges() == {("map", "odom"), ("odom", "base_link")}
    services = dict(rig.node.get_service_names_and_types())
    assert f"{rig.namespace}/waypoint_follower/get_state" in services
    assert rig.stop() == 0
    assert f"go to {rig.namespace}/base/cmd as Twist\n" in rig.log()
    assert not any(text in rig.log() for text in ("unasked", "no TF", "Traceback"))


@pytest.mark.parametrize("radius", ["22", "0", "0,3", "nan", ""])
def test_a_radius_that_is_not_in_metres_is_refused(ros, radius):
    with pytest.raises(RuntimeError, match="robot_radius must be in metres"):
        parameter_sets(robot_radius=radius)


@pytest.mark.parametrize("content", ["a: [", "max_velocity: 1", "- a"])
def test_a_file_that_holds_no_parameters_is_named(ros, tmp_path, content):
    (file := tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(RuntimeError, match=r"mine\.yaml"):
        parameter_sets(nav2_params_file=str(file))


def test_without_nav2_the_launch_says_what_to_install(ros, new_rig, monkeypatch):
    rig = new_rig()
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(ros))
    assert rig.launch("navigation").process.wait(60) == 1
    assert "apt install ros-$ROS_DISTRO-navigation2" in rig.log()
    assert "process started" not in rig.log()


def test_the_base_stalls_at_a_wall_and_can_back_off():
    base = Base(BoxWorld(Scene([Box((1, -5, 0), (2, 5, 1)), Box((-5, -5, -1), (5, 5, 0))])))
    for _ in range(60):
        motion = base.advance((0.5, 0))
    assert base.place[0] == pytest.approx(1 - RADIUS, abs=0.01) and base.bumps == 1
    assert motion.T_odom_base[-1, 0, 3] == pytest.approx(1.02 * base.place[0], abs=0.01)
    for _ in range(15):
        base.advance((-0.5, float("nan")))
    assert base.place == pytest.approx((0.4, 0, 0), abs=0.03) and base.bumps == 1


def test_the_demo_robot_obeys_cmd_vel_and_is_mapped(new_rig):
    rig = new_rig()
    wheels, scans = rig.listen("odom", Odometry), rig.listen("slam/scan", LaserScan)
    commands, command = rig.node.create_publisher(Twist, "cmd_vel", 1), Twist()
    command.linear.x, command.angular.z = 0.4, 0.4
    rig.launch("demo", "robot:=true", "nav2:=false").until(lambda: rig.poses and wheels)
    rig.until(lambda: pose_of(wheels[-1])[0, 3] > 0.5, lambda: commands.publish(command), 0.05)
    # It stops by itself.
    rig.until(lambda: wheels[-1].twist.twist.linear.x == pytest.approx(0, abs=1e-9))
    stopped = stamp_of(wheels[-1])
    rig.until(lambda: stamp_of(rig.poses[-1]) > stopped)
    x, y = pose_of(rig.poses[-1])[:2, 3]
    assert x > 0.5 and np.hypot(x, y - 1) == pytest.approx(1, abs=0.04)
    assert rig.edges() == {("map", "odom"), ("odom", "base_link")}
    assert np.isfinite(scans[-1].ranges).any()
    assert {0, 100} <= set(rig.latched("map", OccupancyGrid).data)
    assert rig.stop() == 0 and "Traceback" not in rig.log()
