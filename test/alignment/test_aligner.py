from dataclasses import replace

import numpy as np
import pytest
from small_views import CAMERA, START, picture

from cbknn_slam_core import Camera, Config
from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.observability import Observability
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.thresholds import CORRELATED_PIXELS
from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.backend.transfers import upload
from cbknn_slam_core.geometry import se3


@pytest.mark.parametrize("sense", [{}, {"color": False}, {"depth": False}])
def test_alignment_recovers_a_motion_under_another_exposure(backend, sense):
    motion = se3.exp(np.array([0.04, -0.02, 0.03, 0.015, -0.03, 0.02]))
    moved = picture(START @ motion, backend.device)
    moved = replace(
        moved, color=upload((to_host(moved.color) * 0.7 + 10).astype(np.uint8), backend.device)
    )
    reference = Pyramid.of_image(backend, picture(START, backend.device)).as_reference(backend)
    aligner, image = Aligner(backend, Config().tracking), Pyramid.of_image(backend, moved)
    fit = aligner.coarse(image, [Reference(reference, START)], START, noise=aligner.noise(**sense))
    error = se3.inverse(START @ motion) @ fit.T_world_camera
    assert se3.distance(error) < 0.01 and se3.angle(error) < 0.004
    assert fit.stats[0].recognised


def test_an_alignment_whose_sums_overflow_shows_nothing(backend):
    image = picture(START, backend.device)
    planes = [*(1e30 * to_host(image.color)), depth := to_host(image.depth), np.ones_like(depth)]
    render = upload(np.array(planes, np.float32), backend.device)
    references = [Reference(Pyramid.of_render(backend, render, CAMERA), START)]
    aligner = Aligner(backend, Config().tracking)
    fit = aligner.fine(Pyramid.of_image(backend, image), references, START)
    assert not fit.stats[0].tracked and fit.observability.free.shape == (6, 6)
    np.testing.assert_allclose(fit.held_to(START), START)


def test_a_fine_level_is_sampled_and_weighs_as_much_as_all_its_pixels(backend):
    """The focal lengths lie either side of that from which a level is thinned."""
    fits = []
    for focal in (180.9, 181.1):
        image = picture(START, backend.device, Camera(focal, focal, 98, 74, 197, 149))
        pyramid = Pyramid.of_image(backend, image).as_reference(backend)
        aligner = Aligner(backend, Config().tracking)
        fits.append(aligner.solve(pyramid, [Reference(pyramid)], np.eye(4), [(0, 0)]))
    whole, sampled = (fit.stats[0] for fit in fits)
    assert whole.pixels == 197 * 149 and sampled.pixels == pytest.approx(whole.pixels / 2, abs=16)
    assert sampled.inliers / sampled.pixels == pytest.approx(whole.inliers / whole.pixels, abs=0.02)
    np.testing.assert_allclose(*(np.diag(fit.information) for fit in fits), rtol=0.15)


@pytest.mark.parametrize("rank", [0, 3, 6])
def test_observability_parts_the_measured_directions_from_the_free(rank):
    axes = np.linalg.qr(np.random.default_rng(rank).normal(size=(6, 6)))[0]
    signal, noise = 1e7 * axes[:, :rank] @ axes[:, :rank].T, 1e5 * np.eye(6)
    seen = Observability.of(signal + noise, noise, signal + noise, depth=1.0)
    np.testing.assert_allclose(seen.keep, signal / 1e7, atol=1e-9)
    np.testing.assert_allclose(seen.free @ seen.free.T, np.eye(6) - signal / 1e7, atol=1e-9)
    variances = np.linalg.eigvalsh(seen.covariance)[:rank]
    np.testing.assert_allclose(variances, CORRELATED_PIXELS / 1e7, rtol=0.05)
