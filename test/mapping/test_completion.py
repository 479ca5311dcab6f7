"""The last pass: what returns no depth gets its look, and floaters go."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from small_runs import config

from cbknn_slam_core import Frame, Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import path, rooms
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_core.map.storage.saved_map import opened
from cbknn_slam_core.mapping.editing.changes import without_passers
from cbknn_slam_core.mapping.editing.completion import clear_floaters
from cbknn_slam_core.mapping.editing.densify import spheres

TINY, ROOM = CAMERA.binned(3), rooms.demo_room()
POSES = [path.pose((0.04 * n - 0.5, -0.3, 1.3), yaw=80 + n, pitch=15) for n in range(26)]
MIDDLE = POSES[12]


def beyond_reach(pose):
    """A view whose sensor returns nothing above a height of 1.2 m, and that part's mask."""
    view, (v, u) = ROOM.view(TINY, pose), np.mgrid[: TINY.height, : TINY.width]
    points = TINY.backproject(u.ravel(), v.ravel(), view.depth.ravel())
    high = se3.transform(pose, points)[:, 2].reshape(u.shape) > 1.2
    return Frame(0, view.rgb, view.depth * ~high), high


@functools.cache
def mapped():
    with Slam(TINY, config(**{"mapping.keep_overlap": 0.95})) as slam:
        slam.start_at(POSES[0])
        for n, pose in enumerate(POSES):
            slam.process(replace(beyond_reach(pose)[0], stamp=n / 10))
        slam.finish()
    return slam


@pytest.fixture
def saved(tmp_path):
    mapped().save(tmp_path / "map")
    with opened(tmp_path / "map", config()) as map:
        yield map


def test_a_surface_without_depth_is_drawn_and_hangs_before_nothing():
    (frame, high), (rgb, depth) = beyond_reach(MIDDLE), mapped().render(MIDDLE).rgbd()
    assert high.mean() > 0.15
    assert np.abs(rgb / 255 - frame.rgb / 255)[high].mean() < 0.06
    assert np.mean((depth < 0.8 * ROOM.view(TINY, MIDDLE).depth)[~high]) < 0.01


def test_guesses_are_saved_and_kept_from_the_tracker_and_the_cloud(saved):
    np.testing.assert_array_equal(saved.gaussians().packed(), mapped().gaussians().packed())
    assert saved.gaussians().means[:, 2].max() > 1.6
    assert saved.gaussians(guesses=False).means[:, 2].max() < 1.35
    high = beyond_reach(MIDDLE)[1]
    assert saved.render(saved.snapshot.ids(), MIDDLE, TINY)[4][high].mean() < 0.3


@pytest.mark.parametrize("outdated", [False, True])
def test_a_floater_goes_unless_it_came_after_the_keyframes(saved, outdated):
    for id, keyframe in saved.keyframes.items():
        saved.keyframes[id] = replace(keyframe, outdated=outdated)
    clear_floaters(saved, saved.store)
    count, (u, v, z) = len(saved.store), np.array([[TINY.cx], [1.5 * TINY.cy], [0.5]])
    saved.store.append(0, spheres(TINY, u, v, z, 2, 0.5))
    clear_floaters(saved, saved.store)
    assert len(saved.store) == count + outdated


def test_refinement_masks_a_passer_by_and_nothing_else(saved):
    image = saved.keyframes[0].image
    render = saved.render(saved.snapshot.ids(), saved.graph.poses[0], TINY)
    assert (without_passers(image, render).depth >= 0).all()
    image.depth[40:, 30:60] = 0.5
    depth = without_passers(image, render).depth
    assert (depth[44:76, 34:56] < 0).all() and (depth[:, 72:] >= 0).all()
