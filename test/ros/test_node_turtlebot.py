"""A TurtleBot 4 as Gazebo's bridge shows it, with nothing given but `camera:=gazebo`."""

import time

import numpy as np
import pytest
from rclpy.qos import qos_profile_sensor_data
from ros_driver import PERIOD, Driver, steps
from ros_rig import pose_of, stamp_of
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu
from std_msgs.msg import Header

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_ros.messages import time_message

NAV2 = [f"rgbd_camera/{name}" for name in ("image", "depth_image", "camera_info")]
CLEARPATH = [f"oakd/rgb/preview/{name}" for name in ("image_raw", "depth", "camera_info")]
T_BASE_CAMERA = pose((-0.06, 0, 0.24))
T_BASE_IMU = se3.exp(np.array([0.05, 0.04, 0.08, 0, 0, 0]))
T_ODOM_WORLD = se3.exp(np.array([4, -7, 0, 0, 0, 1.0]))
DRIVE = steps((0, -1.5, 0, 0.24, 0, 0), (20, -1.2, 0, 0.24, 0, 0))


class TurtleBot(Driver):
    def __init__(self, rig, topics, frame="oakd_rgb_camera_optical_frame", root="base_link"):
        super().__init__(rig, topics, frame=frame)
        self.beside, self.root, self.wheels = self._sense, root, True
        rig.mount("base_link", "imu_link", T_BASE_IMU)
        rig.mount("base_link", "oakd_rgb_camera_frame", T_BASE_CAMERA @ se3.inverse(T_LINK_OPTICAL))
        rig.mount("oakd_rgb_camera_frame", "oakd_rgb_camera_optical_frame", T_LINK_OPTICAL)
        if root != "base_link":
            rig.mount(root, "base_link", np.eye(4))
        self._imu = rig.node.create_publisher(Imu, "imu", qos_profile_sensor_data)
        self._clock = rig.node.create_publisher(Clock, "/clock", 1)

    def _sense(self, stamp, T_world_camera):
        self._clock.publish(Clock(clock=time_message(stamp)))
        if self.wheels:
            T_odom_base = T_ODOM_WORLD @ T_world_camera @ se3.inverse(T_BASE_CAMERA)
            self.rig.move("odom", self.root, T_odom_base, stamp)
        for share in 0.99, 0.5, 0:
            when = time_message(stamp - share * PERIOD)
            message = Imu(header=Header(stamp=when, frame_id="turtlebot4/imu_link/imu"))
            message.linear_acceleration.z = 9.81
            self._imu.publish(message)


def launched(rig):
    """The rig's /clock is in its namespace."""
    parent = rig.folder / "parent.launch.py"
    parent.write_text(
        "from launch.actions import IncludeLaunchDescription as Include\n"
        "from launch.launch_description import LaunchDescription\n"
        "from launch.launch_description_sources import PythonLaunchDescriptionSource as Source\n"
        "from launch_ros.actions import SetRemap\n"
        "from cbknn_slam_ros.launching import share\n"
        "def generate_launch_description():\n"
        "    ours = Include(Source(share('launch', 'slam.launch.py')), launch_arguments=[])\n"
        f"    return LaunchDescription([SetRemap('/clock', '{rig.namespace}/clock'), ours])\n"
    )
    return rig.launch(parent, "camera:=gazebo")


def assert_is_localised_by_its_wheels(robot):
    rig = robot.rig
    robot.hold(DRIVE[0])
    robot.travel(DRIVE)
    last = robot.hold(DRIVE[-1])
    assert pose_of(last)[:3, 3] == pytest.approx([0.3, 0, 0], abs=0.02)

    def in_tf():
        return rig.look_up("map", "base_link", last.header.stamp) is not None

    rig.until(in_tf)
    assert rig.look_up("map", "base_link", last.header.stamp) == pytest.approx(
        pose_of(last), abs=0.02
    )
    assert {"odometry", "gyro"} <= set(rig.value("sensors").split(", "))


@pytest.mark.parametrize(
    "form",
    [
        {"topics": NAV2},
        {"topics": CLEARPATH, "frame": "turtlebot4/oakd_rgb_camera_frame/rgbd_camera"},
        {"topics": NAV2, "root": "base_footprint"},
    ],
    ids=["nav2", "clearpath", "footprint"],
)
def test_it_works_as_it_comes(new_rig, form):
    robot = TurtleBot(rig := launched(new_rig()), **form)
    assert_is_localised_by_its_wheels(robot)
    stamps = [stamp_of(each) for each in rig.transforms("base_link")]
    assert len(stamps) == len(set(stamps))  # the robot's alone
    assert "[ERROR]" not in rig.log().partition("tracking, on")[2]


def test_a_base_that_starts_late_takes_odom_over_for_good(new_rig):
    robot = TurtleBot(rig := launched(new_rig()), NAV2)
    robot.wheels = False
    robot.hold(DRIVE[0])
    rig.until(lambda: ("odom", "base_link") in rig.edges())
    robot.wheels = True
    assert_is_localised_by_its_wheels(robot)
    robot.wheels, silent_from = False, robot.stamp
    rig.says("map→odom is not being updated", lambda: robot.send(DRIVE[-1]))
    assert max(map(stamp_of, rig.transforms("base_link"))) < silent_from + PERIOD / 2


def test_odometry_before_the_first_image_is_no_conflict(new_rig):
    rig = launched(new_rig())
    rig.says("nothing publishes", lambda: rig.move("odom", "base_link", np.eye(4), time.time()))
    assert "using the robot's odometry" in rig.log() and "already has the parent" not in rig.log()


def test_a_static_transform_is_not_taken_for_odometry(new_rig):
    robot = TurtleBot(rig := launched(new_rig()), NAV2)
    robot.wheels = False
    rig.mount("odom", "base_link", np.eye(4))
    robot.hold(DRIVE[0])
    rig.says("base_link already has the parent odom", lambda: robot.send(DRIVE[0]))
    assert "odometry" not in rig.value("sensors")


def test_a_camera_that_gazebo_merged_into_the_base_is_refused(new_rig):
    robot = TurtleBot(rig := launched(new_rig()), NAV2, frame="turtlebot4/base_link/rgbd_camera")
    rig.says("no transform from base_link to the images' frame", lambda: robot.send(DRIVE[0]))
    assert not rig.poses
