from dataclasses import replace

import numpy as np
import pytest
from small_views import CAMERA, START, picture

from cbknn_slam_core import Config
from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import Pyramid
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
