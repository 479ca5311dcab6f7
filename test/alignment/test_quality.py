"""The verdicts on an alignment, and its degeneracy analysis."""

from dataclasses import replace

import numpy as np
import pytest
from small_runs import SMALL

from cbknn_slam_core import Config
from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.alignment.quality import AlignmentStats
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.sequence import as_stereo_camera

PERFECT = AlignmentStats(1000, 1000, 900, 900, 880, 0, 9.0, 10.0, 10.0)
BLANK = replace(PERFECT, cross_gradient=0.0, reference_gradient=0.01, image_gradient=0.01)
NO_DEPTH = replace(PERFECT, compared=0, inliers=0)


@pytest.mark.parametrize(
    ("stats", "verdicts"),
    [
        (PERFECT, {"tracked", "confirmed", "recognised"}),
        (replace(PERFECT, cross_gradient=5.5), {"tracked", "confirmed"}),
        (replace(PERFECT, seen_through=200, inliers=680), {"tracked", "confirmed"}),
        (BLANK, {"tracked", "confirmed"}),
        (replace(PERFECT, cross_gradient=4.0), {"tracked"}),
        (replace(PERFECT, inliers=450), {"tracked"}),
        (replace(PERFECT, in_view=90, compared=90, inliers=88), {"tracked"}),
        (replace(BLANK, inliers=700), {"tracked"}),
        (NO_DEPTH, {"tracked"}),
        (replace(NO_DEPTH, in_view=200), set()),
        (replace(PERFECT, cross_gradient=3.0), set()),
        (replace(PERFECT, in_view=100, compared=100, inliers=5), set()),
        (replace(PERFECT, cross_gradient=1.0), {"refuted"}),
        (replace(BLANK, inliers=200), {"refuted"}),
    ],
)
def test_verdicts(stats, verdicts):
    names = "tracked", "confirmed", "recognised", "refuted"
    assert {name for name in names if getattr(stats, name)} == verdicts


def observed(backend, scene, T, seed=0):
    device, rng = backend.device, np.random.default_rng(seed)
    moved = T @ se3.exp(np.array([0.01, 0, 0.02, 0, 0.01, 0]))
    views = (as_stereo_camera(scene.view(SMALL, each), rng) for each in (T, moved))
    reference, image = (
        Pyramid.of_image(backend, Image.of(SMALL, view.rgb, view.depth, device)) for view in views
    )
    fit = Aligner(backend, Config().tracking).fine(
        image, [Reference(reference.as_reference(backend), T)], moved
    )
    return fit.observability, se3.log(se3.inverse(moved) @ fit.T_world_camera)


def test_noise_on_a_blank_wall_is_not_taken_for_shape(backend):
    observability, _ = observed(backend, rooms.blank_wall(), pose((0, 0, 1)))
    deviations = np.sqrt(np.diag(observability.covariance))
    assert len(observability.rows) == 3
    assert deviations[:2].min() > 0.5 and deviations[2] < 0.05


def test_a_furnished_room_fixes_every_direction_within_its_covariance(backend):
    observability, error = observed(backend, rooms.demo_room(), pose((0, -0.3, 1.3), 90, 15))
    assert observability.complete
    assert error @ np.linalg.solve(observability.covariance, error) < 6
    assert np.sqrt(np.diag(observability.covariance)).max() < 0.02


def test_a_masked_pixel_has_no_say(backend):
    device, T = backend.device, pose((0, -0.3, 1.3), 90, 15)
    view, other = (rooms.demo_room().view(SMALL, T @ se3.exp(np.eye(6)[0] * x)) for x in (0, 0.02))
    rgb, depth = view.rgb.copy(), view.depth.copy()
    rgb[:, :100], depth[:, :100] = other.rgb[:, :100], -1
    reference, image = (
        Pyramid.of_image(backend, Image.of(SMALL, *pair, device))
        for pair in (view[:2], (rgb, depth))
    )
    fit = Aligner(backend, Config().tracking).fine(
        image, [Reference(reference.as_reference(backend))], np.eye(4)
    )
    assert se3.distance(fit.T_world_camera) < 1e-3
