"""The launch files, against publishers laid out like the real ones."""

import itertools
import json
import os
import re
import shlex
import time

import numpy as np
import pytest
from rclpy.qos import qos_profile_system_default
from recordings import START, BagBuilder
from ros_driver import CAMERA, OPTICAL, Driver, camera_info, image, room, steps
from ros_rig import pose_of, stamp_of
from std_msgs.msg import Header
from viewer_cost import spectator

from cbknn_slam_core import Camera, Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.io.bag import writer
from cbknn_slam_ros.messages import time_message

WALK = steps((0, -1.5, 0, 1.0, 0, 20), (12, -1.2, 0, 1.0, 0, 20))
REALSENSE = ("color/image_raw", "aligned_depth_to_color/image_raw", "color/camera_info")


def assert_walks(driver, walk=WALK):
    start = pose_of(driver.hold(walk[0]))
    driver.travel(walk)
    moved = pose_of(driver.hold(walk[-1]))[:3, 3] - start[:3, 3]
    assert moved == pytest.approx(walk[-1][:3, 3] - walk[0][:3, 3], abs=0.02)


def test_realsense_topics_give_poses_and_one_tree(new_rig):
    rig = new_rig().launch("realsense", "camera:=false")
    driver = Driver(rig, [f"camera/camera/{x}" for x in REALSENSE], qos=qos_profile_system_default)
    driver.hold(WALK[0])  # the driver's TF comes late, and must not make odometry jump
    rig.mount("camera_link", "camera_color_frame", se3.exp(np.array([0, 0.059, 0, 0, 0, 0])))
    rig.mount("camera_color_frame", OPTICAL, T_LINK_OPTICAL)
    driver.travel([WALK[0]] * 10)
    assert max(se3.distance(pose_of(message)) for message in rig.odometry) < 0.01
    assert pose_of(rig.poses[-1])[1, 3] == pytest.approx(-0.059, abs=0.01)
    for camera in Camera(610, 610, 322, 243, 640, 480), Camera(915, 915, 643, 364, 1280, 720):
        assert rig.call("slam/reset").success
        driver.camera = camera
        assert_walks(driver)
        stamp = rig.poses[-1].header.stamp
        rig.until(lambda stamp=stamp: rig.look_up("map", OPTICAL, stamp) is not None)
    assert rig.edges() == {("map", "odom"), ("odom", "camera_link")}


class TumDriver(Driver):
    """Like TUM's own bags, but its motion capture is wrong, so that any use of it would show."""

    def encode(self, rgb, depth):
        metres = image(np.where(depth > 0, depth, np.nan), "32FC1")
        return [image(rgb[..., ::-1], "bgr8"), metres, camera_info(self.camera)]

    def send(self, T_world_camera, change=None):
        def late_depth(messages):
            messages[1].header = Header(stamp=time_message(self.stamp + 0.015), frame_id=self.frame)

        chain = ["/world", "/kinect", "/openni_camera", "/openni_rgb_frame", self.frame]
        nonsense = se3.exp(np.sin(self.stamp * np.arange(1, 7)))
        for parent, child in itertools.pairwise(chain):
            self.rig.move(parent, child, nonsense, self.stamp)
        super().send(T_world_camera, late_depth)


def test_a_bag_like_tums_own_works_and_its_truth_is_not_used(new_rig):
    rig = new_rig().launch("tum")
    topics = writer.COLOR_TOPIC, writer.DEPTH_TOPIC, writer.INFO_TOPIC
    assert_walks(TumDriver(rig, topics, frame="/openni_rgb_optical_frame"))
    ours = {edge for edge in rig.edges() if not edge[0].startswith("/")}
    assert ours == {("map", "odom"), ("odom", "camera_link")}


def test_a_ros_1_bag_is_played(new_rig, tmp_path):
    camera, bag = CAMERA.binned(2), BagBuilder("ros1")
    stamps = START + np.arange(len(WALK)) / 30
    views = (room().view(camera, T)[:2] for T in WALK)
    frames = [Frame(t, *view, t + 0.01) for t, view in zip(stamps, views, strict=True)]
    bag.add_color("/camera/rgb/image_color", frames)
    bag.add_depth("/camera/depth/image", frames, encoding="32FC1")
    bag.add("/camera/rgb/camera_info", START, bag.info(camera))
    rig = new_rig().launch("tum", f"bag:={bag.write(tmp_path)}", "rate:=0.1")
    rig.until(lambda: rig.poses and stamp_of(rig.poses[-1]) > stamps[-1] - 0.01)
    first = round((stamp_of(rig.poses[0]) - START) * 30)
    moved = se3.distance(se3.inverse(pose_of(rig.poses[0])) @ pose_of(rig.poses[-1]))
    assert first < 6
    assert moved == pytest.approx(se3.distance(se3.inverse(WALK[first]) @ WALK[-1]), abs=0.02)


def test_an_oak_is_known_by_its_name(new_rig):
    rig = new_rig().launch("slam", "camera:=oak", "base_frame:=camera_link")
    assert_walks(Driver(rig, ("oak/rgb/image_raw", "oak/stereo/image_raw", "oak/rgb/camera_info")))


class FifthsDriver(Driver):
    def encode(self, rgb, depth):
        return super().encode(rgb, 5 * depth)


def test_a_number_given_to_launch_reaches_the_node(new_rig):
    rig = new_rig().launch("tum", "depth_scale:=5000")
    assert_walks(FifthsDriver(rig, (writer.COLOR_TOPIC, writer.DEPTH_TOPIC, writer.INFO_TOPIC)))


def test_two_nodes_in_two_namespaces_are_independent(new_rig, tmp_path):
    file = tmp_path / "my robot.yaml"
    file.write_text("/**:\n  ros__parameters: {base_frame: chassis, rgb_topic: unused}\n")
    demo = new_rig().launch("demo")
    robot = new_rig().launch("slam", "camera:=orbbec", f"params_file:={file}", "rgb_topic:=front")
    robot.mount("chassis", OPTICAL, T_LINK_OPTICAL @ se3.exp(np.r_[0, 0, 0, -np.radians(20), 0, 0]))
    driver = Driver(robot, ("front", "camera/depth/image_raw", "camera/color/camera_info"))
    demo.until(lambda: len(demo.poses) > 10)
    assert demo.call("slam/pause", True).success
    assert_walks(driver)
    assert robot.edges() == {("map", "odom"), ("odom", "chassis")}
    assert demo.edges() == {("map", "odom"), ("odom", "camera_link")}
    assert max(map(stamp_of, robot.poses)) < 2000 < min(map(stamp_of, demo.poses))

    # The demo's stamps are the wall clock's, so map→odom must run ahead of the present.
    demo.until(lambda: stamp_of(demo.transforms("odom")[-1]) > time.time() + 0.1)


@pytest.fixture
def recorders(ros, tmp_path, monkeypatch):
    """A prefix whose programs and RealSense driver only write down how they were started."""
    index = tmp_path / "share/ament_index/resource_index/packages"
    index.mkdir(parents=True)
    ours = [("cbknn_slam_ros", program) for program in ("slam_node", "demo_robot")]
    for package, program in *ours, ("rviz2", "rviz2"), ("bin", "ros2"):
        script, record = tmp_path / "lib" / package / program, shlex.quote(str(tmp_path / program))
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(
            f'#!/bin/sh\nprintf "%s\\n" "$@" > {record}.part\nmv {record}.part {record}\n'
            "exec sleep 60\n"
        )
        script.chmod(0o755)
    for package in "cbknn_slam_ros", "rviz2", "realsense2_camera":
        (index / package).touch()
    (tmp_path / "share/cbknn_slam_ros").symlink_to(ros / "share/cbknn_slam_ros")
    driver = tmp_path / "share/realsense2_camera/launch/rs_launch.py"
    driver.parent.mkdir(parents=True)
    driver.write_text(
        "import json, os, pathlib\n"
        "from launch import LaunchDescription, actions\n"
        "def record(context):\n"
        "    seen = [context.launch_configurations, os.getenv('FASTRTPS_DEFAULT_PROFILES_FILE')]\n"
        f"    pathlib.Path({str(tmp_path / 'driver')!r}).write_text(json.dumps(seen))\n"
        "def generate_launch_description():\n"
        "    return LaunchDescription([actions.OpaqueFunction(function=record)])\n"
    )
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(tmp_path / "lib/bin"), prepend=os.pathsep)

    def recorded(rig, program):
        # Both of its processes: launch hangs on a Ctrl-C that comes while it is starting one.
        rig.until(lambda: rig.log().count("process started") == 2)
        rig.until((tmp_path / program).exists)
        return (tmp_path / program).read_text().splitlines()

    return recorded


@pytest.mark.parametrize("own_profile", [False, True])
def test_the_driver_gets_its_own_arguments_alone(new_rig, recorders, monkeypatch, own_profile):
    rig, profile = new_rig(), os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"]
    if not own_profile:
        monkeypatch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE")
    rig.launch(
        "realsense", "imu:=true", "rviz:=true", "driver_arguments:=serial_no:=_7 json:='a b'"
    )
    assert recorders(rig, "rviz2")[1].endswith("rviz/slam.rviz")
    arguments, used_profile = json.loads(recorders(rig, "driver")[0])
    remaps, color = arguments.pop("ros_remaps"), f"{rig.namespace}/camera/camera/color"
    assert remaps[0] == ["/tf", f"{rig.namespace}/tf"]
    assert remaps[-1] == [f"{color}/image_rect_raw", f"{color}/image_raw"]
    assert arguments == {
        "camera_namespace": f"{rig.namespace}/camera",
        "align_depth.enable": "true",
        "enable_sync": "true",
        "rgb_camera.color_profile": "640x480x30",
        "depth_module.color_profile": "640x480x30",
        "depth_module.depth_profile": "640x480x30",
        "enable_gyro": "true",
        "enable_accel": "true",
        "unite_imu_method": "2",
        "serial_no": "_7",
        "json": "a b",
    }
    assert used_profile == profile if own_profile else used_profile.endswith("config/fastdds.xml")


PARENT = """
import json
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace, SetRemap
from cbknn_slam_ros.launching import share

def show(context):
    print("afterwards", json.dumps(context.launch_configurations))

def generate_launch_description():
    source = PythonLaunchDescriptionSource(share("launch", "realsense.launch.py"))
    ours = IncludeLaunchDescription(source, launch_arguments=[])
    actions = [PushRosNamespace("fleet"), SetRemap("a", "b"), ours, OpaqueFunction(function=show)]
    return LaunchDescription([GroupAction(actions)])
"""


@pytest.mark.parametrize(("own", "whole"), [("one", "/fleet/one"), ("fleet", "/fleet")])
def test_a_parents_namespace_holds_and_nothing_leaks(new_rig, recorders, tmp_path, own, whole):
    (parent := tmp_path / "parent.launch.py").write_text(PARENT)
    rig = new_rig().launch(parent, f"namespace:={own}", "rviz:=true")
    for program in "slam_node", "rviz2":
        assert {f"__ns:={whole}", f"/tf:={whole}/tf", "a:=b"} <= set(recorders(rig, program))
    arguments, _ = json.loads(recorders(rig, "driver")[0])
    assert arguments["camera_namespace"] == f"{whole}/camera"
    assert ["a", "b"] in arguments["ros_remaps"]
    assert json.loads(rig.until(lambda: re.search("afterwards (.*)", rig.log()))[1]) == {
        "namespace": own,
        "namespace_tf": "true",
        "rviz": "true",
        "ros_namespace": "/fleet",
        "ros_remaps": [["a", "b"]],
    }


def test_without_nav2_the_demo_robot_starts_all_the_same(new_rig, recorders, tmp_path, monkeypatch):
    rig = new_rig()
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    assert recorders(rig.launch("demo", "robot:=true"), "demo_robot")
    assert "apt install ros-$ROS_DISTRO-navigation2" in rig.log()


def test_a_bag_path_stays_one_argument(new_rig, recorders, tmp_path):
    bag = tmp_path / "my bag; (2) $HOME"
    bag.mkdir()
    (bag / "metadata.yaml").touch()
    command = recorders(new_rig().launch("tum", f"bag:={bag}", "use_sim_time:=true"), "ros2")
    assert command[:3] == ["bag", "play", str(bag)] and "--clock" in command


@pytest.mark.parametrize(
    ("argument", "text"),
    [
        ("params_file:=absent.yaml", "params_file: there is nothing at"),
        ("camera:=kinect9", "unknown camera 'kinect9'"),
        ("rviz:=maybe", "rviz must be true or false"),
    ],
)
def test_a_bad_argument_is_named(new_rig, argument, text):
    rig = new_rig().launch("slam", argument)
    assert rig.process.wait(60) == 1
    assert text in rig.log()


def test_the_viewer_is_served_on_loopback_and_stops_with_the_node(new_rig):
    rig = new_rig().launch("demo", "viewer:=true", "viewer_port:=0")
    rig.until(lambda: rig.poses)
    port = int(re.search(r"watch the map at http://127\.0\.0\.1:(\d+)", rig.log())[1])
    with spectator(port) as received:
        rig.until(lambda: sum(received) > 100_000)
    assert rig.stop() == 0 and "Traceback" not in rig.log()
