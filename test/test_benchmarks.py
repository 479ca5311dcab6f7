"""The parts of the benchmarks that need neither a peer nor Nav2."""

import numpy as np
import pytest
from nav2_drive.worlds import WithPerson, WithStereoShadows
from orb_vocabulary import write_vocabulary

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.io.synthetic.sequence import CAMERA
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
