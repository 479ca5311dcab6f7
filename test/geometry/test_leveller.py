from types import SimpleNamespace

import numpy as np
import pytest
from small_runs import SMALL, demo

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.leveller import MAX_VIEWS, Leveller
from cbknn_slam_core.geometry.levelling import first_pose
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.path import pose

QUARTER = se3.exp(np.r_[0, 0, 0, 0, 0, np.pi / 2])


def on_its_side(depth, c, T_world_camera, quarters):
    for _ in range(quarters):
        depth, c = np.rot90(depth), Camera(c.fy, c.fx, c.cy, c.width - 1 - c.cx, c.height, c.width)
        T_world_camera = T_world_camera @ QUARTER
    return SimpleNamespace(depth=depth, camera=c, pose=T_world_camera)


def errors(views):
    """The map's tilt in degrees after each view. None while it is not levelled."""
    poses, leveller = np.array([view.pose for view in views]), Leveller()
    first, levelled = first_pose(views[0].depth, views[0].camera)
    T_map_world, found = first @ se3.inverse(poses[0]), []
    for count in range(1, len(views) + 1):
        images = dict(enumerate(views[:count]))
        if leveller.due(list(images)) or count == len(views):
            turn, levelled = leveller.review(images, T_map_world @ poses, levelled)
            T_map_world = T_map_world if turn is None else turn @ T_map_world
        found.append(np.degrees(np.arccos(min(T_map_world[2, 2], 1))) if levelled else None)
    return found


def assert_ends_level_and_stays(found, degrees):
    right = [error is not None and error < 15 for error in found]
    assert right[-1] and found[-1] < degrees
    assert right == sorted(right)


def spaced(sequence, step):
    truth, frames = sequence.ground_truth, map(sequence.read, range(0, len(sequence), step))
    return [
        (frame.depth, sequence.camera, truth.poses[np.abs(truth.stamps - frame.stamp).argmin()])
        for frame in frames
    ]


@pytest.mark.parametrize("quarters", range(4))
def test_a_turn_round_a_room_is_levelled_from_any_start(quarters):
    views = [on_its_side(*view, quarters) for view in spaced(demo(), 10)]
    for start in range(0, len(views), 3):
        assert_ends_level_and_stays(errors(views[start:] + views[:start]), 1.1)


def test_a_real_desk_is_levelled_from_any_start_and_side(data_dir):
    desk = spaced(open_input(str(data_dir / "rgbd_dataset_freiburg1_desk")), 15)
    for quarters in range(4):
        views = [on_its_side(*view, quarters) for view in desk]
        for start in range(0, 25, 8):
            assert_ends_level_and_stays(errors(views[start : start + 16]), 5)


@pytest.mark.parametrize("quarters", range(4))
def test_a_walk_along_a_wall_ends_not_levelled(quarters):
    """On its side, the camera at first sees what an upright one sees of a floor."""
    n = np.arange(16)
    poses = pose(np.c_[1 + 0 * n, n / 4, 1 + 0 * n], yaw=45 * np.cos(n / 2), pitch=5 * np.sin(n))
    wall = rooms.blank_wall()
    views = [on_its_side(wall.view(SMALL, T).depth, SMALL, T, quarters) for T in poses]
    assert errors(views)[-1] is None


def test_an_upright_camera_that_looks_up_does_not_take_the_ceiling_for_the_floor():
    poses = pose((0, 0, 1.5), yaw=25 * np.arange(14), pitch=-25)
    room = rooms.demo_room()
    views = [on_its_side(room.view(SMALL, T).depth, SMALL, T, 0) for T in poses]
    assert errors(views) == [None] * len(views)


def test_a_large_map_keeps_its_frame_only_if_it_is_levelled():
    views = [on_its_side(*view, 0) for view in spaced(demo(), 20)] * MAX_VIEWS
    tilt = se3.exp(np.r_[0, 0, 0, 0.1, 0, 0])
    images, poses = dict(enumerate(views)), tilt @ np.array([view.pose for view in views])
    assert Leveller().review(images, poses, levelled=True) == (None, True)
    turn, levelled = Leveller().review(images, poses, levelled=False)
    assert levelled and (turn @ tilt)[2, :3] == pytest.approx([0, 0, 1], abs=0.01)
