import numpy as np
import pytest

from cbknn_slam_core.geometry import levelling, se3
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.io.synthetic.sequence import CAMERA, with_noise

ROOM = rooms.demo_room()


def depth_from(scene, T_world_camera):
    return with_noise(scene.view(CAMERA, T_world_camera), np.random.default_rng(0)).depth


def degrees_between(a, b):
    return np.degrees(np.arccos(np.clip(a @ b, -1, 1)))


@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (15, 0), (43, 0.3), (55, -0.2)])
def test_the_floor_levels_the_first_pose(pitch, roll):
    truth = pose((-1.5, 0, 1), yaw=-10, pitch=pitch) @ se3.exp(np.array([0, 0, 0, 0, 0, roll]))
    T, levelled = levelling.first_pose(depth_from(ROOM, truth), CAMERA)
    assert levelled
    assert degrees_between(T[2, :3], truth[2, :3]) < 0.5
    assert T[1, 2] == pytest.approx(0) and T[0, 2] > 0  # it looks along x


def test_two_desks_of_unequal_height_do_not_tilt_it():
    desks = Scene([Box((0, -1, 0), (0.7, 1, 0.72)), Box((0.7, -1, 0), (1.3, 1, 0.745))])
    truth = pose((-0.2, 0, 1.5), pitch=43)
    assert degrees_between(levelling.find_up(depth_from(desks, truth), CAMERA), truth[2, :3]) < 0.5


@pytest.mark.parametrize("pitch", [-20, 0, 30])
def test_a_wall_is_not_taken_for_a_floor(pitch):
    depth = depth_from(rooms.blank_wall(), pose((0, 0, 1), pitch=pitch))
    T, levelled = levelling.first_pose(depth, CAMERA)
    assert not levelled and np.array_equal(T, levelling.T_LINK_OPTICAL)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_no_depth_gives_no_level(value):
    assert levelling.find_up(np.full((240, 320), value, np.float32), CAMERA) is None


def test_a_camera_that_looks_straight_down_gets_a_proper_rotation():
    T = levelling.level_pose(np.array([0, 0, -9.8]))
    assert pytest.approx(pose((0, 0, 0), pitch=90)) == T


def test_a_real_desk_gives_the_vertical(data_dir):
    sequence = open_input(str(data_dir / "rgbd_dataset_freiburg1_desk"))
    frame, truth = sequence.read(0), sequence.ground_truth
    T_true = truth.poses[np.abs(truth.stamps - frame.stamp).argmin()]
    assert degrees_between(levelling.find_up(frame.depth, sequence.camera), T_true[2, :3]) < 5


@pytest.mark.parametrize(("roll", "levelled"), [(0, True), (90, False), (180, False)])
def test_a_ceiling_is_not_taken_for_the_floor(roll, levelled):
    truth = pose((-1.5, -0.8, 1.5), yaw=10) @ se3.exp(np.r_[0, 0, 0, 0, 0, np.radians(roll)])
    assert levelling.first_pose(depth_from(ROOM, truth), CAMERA)[1] == levelled
