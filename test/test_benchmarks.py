"""The parts of the benchmarks that need neither a peer nor Nav2."""

import cv2
import numpy as np
import pytest
from nav2_drive.hazards import HAZARDS, trial
from nav2_drive.worlds import WithPerson, WithStereoShadows
from noisy_copy import copy_with_noise
from orb_vocabulary import write_vocabulary

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.robot import base_poses
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_core.navigation.grid import OCCUPIED
from cbknn_slam_ros.demo.base import BoxWorld

EYE = pose((0, 0, 1))


def before_a_wall():
    return WithPerson(BoxWorld(Scene([Box((3, -3, -1), (3.1, 3, 3))])))


def test_the_vocabulary_is_a_tree_with_weighted_words_below_the_grouping_depth(tmp_path):
    image = before_a_wall().view(CAMERA, EYE)
    frames = [Frame(0.0, rgb, image.depth) for rgb in (image.rgb, 0 * image.rgb)]
    write_vocabulary(tmp_path / "words.txt", [*frames, InputError("unreadable")])
    header, *lines = (tmp_path / "words.txt").read_text().split("\n")
    nodes = np.array([line.split() for line in lines], float)
    assert header == "10 6 0 0" and nodes.shape[1] == 35
    parents, words, depths = nodes[:, 0].astype(int), nodes[:, 1] == 1, [0]
    for parent in parents:
        depths.append(depths[parent] + 1)
    children = np.bincount(parents, minlength=len(depths))
    assert children.max() == 10 and np.array_equal(children[1:] == 0, words)
    assert set(np.array(depths[1:])[words]) <= {2, 3, 4, 5} and nodes[words, -1].min() > 0


def test_a_vocabulary_needs_features(tmp_path):
    with pytest.raises(InputError, match="ORB feature"):
        write_vocabulary(tmp_path / "words.txt", [])


@pytest.mark.parametrize(("ahead", "nearest"), [(1.22, 1.0), (4.0, 3.0)])
def test_a_person_is_seen_and_felt_unless_the_wall_is_nearer(ahead, nearest):
    world = before_a_wall()
    world.step_in(np.array([ahead, 0]))
    assert world.view(CAMERA, EYE).depth[120, 160] == pytest.approx(nearest)
    assert world.clearance(np.zeros(2)) == pytest.approx(nearest)


def test_a_stereo_shadow_lies_to_the_left_and_is_as_wide_as_the_step_in_disparity():
    world = before_a_wall()
    world.step_in(np.array([1.22, 0]))
    row = WithStereoShadows(world).view(CAMERA, EYE).depth[120]
    edge = np.flatnonzero(np.isclose(row, 1))[0]
    assert np.flatnonzero(row == 0).tolist() == list(range(edge - 8, edge))


@pytest.mark.parametrize("hazard", HAZARDS)
def test_each_hazard_lies_across_the_short_way_and_looks_its_part(hazard):
    hall, course = trial(hazard, 0)
    goal, start = np.array(course.goals)[:, :2]
    assert hall.clearance((start + goal) / 2) == 0
    assert min(hall.clearance(start), hall.clearance(goal)) > 0.7
    depth = hall.view(CAMERA, pose((*hall.zone.mean(axis=0), 2.5), pitch=90)).depth[120, 160]
    least, most = {"stairwell": (2.6, 3.3), "black_box": (0, 0), "unknown": (0.5, 1.5)}.get(
        hazard, (2.49, 2.51)
    )
    assert least <= depth <= most


def test_the_mask_covers_the_zone_in_a_map_that_is_turned():
    hall, _ = trial("keepout", 1)
    T_map_world = base_poses(np.array([2.0, -1.0, np.pi / 2]))
    mask = hall.mask(T_map_world)
    cells = mask.origin[:2] + mask.resolution * (np.argwhere(mask.cells == OCCUPIED)[:, ::-1] + 0.5)
    corners = se3.transform(T_map_world, np.c_[hall.zone, [0, 0]])[:, :2]
    assert np.allclose([cells.min(axis=0), cells.max(axis=0)], np.sort(corners, 0), atol=0.05)


def test_floor_counts_as_seen_only_where_it_was_in_view():
    world = trial("unknown", 0)[1].world
    ahead, under_the_view, hidden = np.array([[-1.2, 0], [-2.6, 0], [1.5, 0]])
    assert len(world.unseen_under(ahead))
    world.view(CAMERA, pose((-3, 0, 0.3)))
    assert not len(world.unseen_under(ahead))
    assert len(world.unseen_under(under_the_view, 0.1)) and len(world.unseen_under(hidden, 0.1))


def test_a_noisy_copy_keeps_its_holes_and_stamps_and_leaves_the_drive_alone(tmp_path):
    drive, copy, depth = tmp_path / "drive", tmp_path / "copy", np.full((240, 320), 10000, "u2")
    depth[:, :40] = 0
    for folder, pixels in ("rgb", np.full((240, 320, 3), 135, "u1")), ("depth", depth):
        (drive / folder).mkdir(parents=True)
        cv2.imwrite(str(drive / folder / "0.png"), pixels)
    np.savetxt(drive / "imu.txt", exact := np.c_[np.arange(200) / 200, np.zeros((200, 6))])
    copy_with_noise(drive, copy, seed=0)
    before, after = (cv2.imread(str(x / "depth/0.png"), -1) for x in (drive, copy))
    assert np.array_equal(before, depth) and not after[:, :40].any()
    metres = after[after > 0] / 5000
    assert metres.mean() == pytest.approx(2, abs=0.01) and 0.01 < metres.std() < 0.04
    imu = np.loadtxt(copy / "imu.txt")
    assert np.allclose(imu[:, 0], exact[:, 0]) and (imu[:, 1:].std(axis=0) > 1e-3).all()
