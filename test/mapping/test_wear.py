"""A map keeps its look, and still follows the scene; benchmarks/wear.py has the long forms."""

from dataclasses import replace

import numpy as np
import pytest
import wear
from scenarios import STILL
from small_runs import config

from cbknn_slam_core import Frame, Slam
from cbknn_slam_core.io.synthetic import path, rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_core.mapping import thresholds

TINY, ROOM = CAMERA.binned(4), rooms.demo_room()


def view(scene=ROOM, T_world_camera=STILL):
    seen = scene.view(TINY, T_world_camera)
    return Frame(0, seen.rgb, seen.depth)


class Parked:
    def __init__(self, slam):
        self.slam, self._stamp, self._random = slam, 0.0, np.random.default_rng(0)
        slam.start_at(STILL)

    def watch(self, frame, jobs):
        for _ in range(jobs):
            self._stamp += wear.STILL_PERIOD
            self.slam.process(wear.noisy(frame, self._stamp, self._random))
        return self.slam.gaussians().packed()


@pytest.fixture
def parked():
    with Slam(TINY, config(threads=1)) as slam:
        yield Parked(slam)


def test_a_parked_camera_leaves_the_map_alone(parked):
    rested = parked.watch(view(), thresholds.JOBS_TO_REST + 5)
    np.testing.assert_array_equal(parked.watch(view(), 30), rested)
    dimmer = replace(view(), rgb=view().rgb // 2)
    np.testing.assert_array_equal(parked.watch(dimmer, 5), rested)
    assert wear.psnr(parked.slam, STILL, view()) > 35


def test_shapes_settle_even_if_the_camera_never_rests(parked, monkeypatch):
    monkeypatch.setattr(thresholds, "JOBS_TO_REST", np.inf)
    settled = parked.watch(view(), thresholds.LIFE + 20)
    score, later = wear.psnr(parked.slam, STILL, view()), parked.watch(view(), 60)
    before, after = ({*map(tuple, each[:6].T.tolist())} for each in (settled, later))
    assert len(before & after) > 0.95 * len(before | after)
    assert wear.psnr(parked.slam, STILL, view()) > score - 1


def test_a_box_and_a_poster_enter_a_map_at_rest_and_outlast_the_last_pass(parked):
    parked.watch(view(), thresholds.JOBS_TO_REST + 5)
    boxed = view(ROOM.with_boxes(Box((-0.2, 0.7, 0), (0.1, 0.9, 1.1), seed=3)))
    parked.watch(boxed, thresholds.JOBS_TO_REST + 5)
    poster = replace(boxed, rgb=boxed.rgb.copy())
    poster.rgb[4:20, 4:24] = 200, 30, 30
    parked.watch(poster, thresholds.JOBS_TO_REST + 5)
    parked.slam.finish()
    rgb, depth = parked.slam.render(STILL).rgbd()
    assert np.abs(depth - boxed.depth)[boxed.depth < view().depth - 0.2].mean() < 0.1
    assert np.abs(rgb[6:18, 6:22] - np.array([200, 30, 30])).mean() < 12


def test_a_patrol_neither_wears_nor_grows_the_map():
    poses = [path.pose((0.02 * n, -0.3, 1.3), yaw=80 + 4 * n, pitch=15) for n in range(8)]
    figures = wear.patrol(TINY, [view(ROOM, pose) for pose in poses], 20, config(threads=1))
    assert figures["last_psnr_db"] > figures["best_psnr_db"] - 1
    assert figures["gaussians"] < 1.03 * figures["gaussians_half_way"]


@pytest.mark.parametrize(
    "spoil",
    [np.zeros_like, lambda rgb: rgb // 2, lambda rgb: (6.0 * rgb).clip(0, 255).astype(np.uint8)],
    ids=["dark", "dim", "dazzled"],
)
def test_bad_light_leaves_the_colours(spoil):
    assert wear.bad_light(TINY, spoil, 8, config(threads=1))["brightness"] == pytest.approx(1, 0.03)


def test_what_was_mapped_in_the_dark_gets_its_colour_with_the_light(parked):
    parked.watch(replace(view(), rgb=0 * view().rgb), thresholds.JOBS_TO_REST + 5)
    parked.watch(view(), 30)
    drawn, seen = parked.slam.render(STILL).color.numpy(), view().rgb / 255
    assert np.abs(drawn * seen.mean((0, 1)) / drawn.mean((0, 1)) - seen).mean() < 0.02
