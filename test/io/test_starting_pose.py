import numpy as np
import pytest

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import is_robot_mount
from cbknn_slam_core.io.sensors.start import starting_pose
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.sequence import CAMERA

UPSIDE_DOWN = pose((0.1, 0, 1.5)) @ se3.exp(np.r_[0, 0, 0, 0, 0, np.pi])
SLOPE = se3.exp(np.r_[0, 0, 0, 0, -0.1, 0])


def start(T_odom_base=None, up_base=None, planar=False):
    odometry = None if T_odom_base is None else T_odom_base @ UPSIDE_DOWN
    images = np.zeros((240, 320, 3), np.uint8), np.zeros((240, 320))
    frame = Frame(0, *images, T_odom_camera=odometry, T_base_camera=UPSIDE_DOWN)
    up = None if up_base is None else up_base @ UPSIDE_DOWN[:3, :3]
    T_world_camera, levelled, find_level = starting_pose(frame, CAMERA, up, planar)
    assert levelled and not find_level
    return T_world_camera @ se3.inverse(UPSIDE_DOWN)


def test_a_robots_base_starts_level_unless_a_sensor_shows_a_slope():
    assert start() == pytest.approx(np.eye(4))
    assert start(up_base=SLOPE[2, :3]) == pytest.approx(SLOPE)
    assert start(se3.exp(np.r_[3, 4, 0, 0, 0, 1]) @ SLOPE) == pytest.approx(SLOPE)


def test_neither_speeding_up_nor_a_wrong_axis_tilts_a_robots_map():
    assert start(np.eye(4), SLOPE[2, :3]) == pytest.approx(np.eye(4))
    assert start(up_base=SLOPE[2, :3], planar=True) == pytest.approx(np.eye(4))
    assert start(up_base=np.array([0, 9.8, 0])) == pytest.approx(np.eye(4))


def test_a_cameras_own_link_is_no_robot():
    assert not is_robot_mount(pose((-0.01, 0.06, 0.015), pitch=6))
    assert is_robot_mount(pose((0.07, 0, 0.1))) and is_robot_mount(pose((0, 0, 0), pitch=20))
