from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from small_views import CAMERA, ROOM, START, picture

from cbknn_slam_core import Camera, Config
from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.alignment.shutter import (
    ShutterCalibration,
    ShutterMotion,
    deskew,
    deskew_levels,
)
from cbknn_slam_core.backend.arrays import CPU, to_host
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.geometry import se3


def test_deskewing_shifts_each_row_by_its_time(backend):
    image = picture(START, backend.device)
    image = replace(image, depth=0 * image.depth + 2)
    deskewed = deskew(
        backend, image, ShutterMotion(np.array([3.0, 0, 0, 0, 0, 0]), np.array([0.03, 0, 0]))
    )
    v, u = np.mgrid[:59, :81]
    source = u - CAMERA.fx * 3 / 2 * 0.03 * ((v + 0.5) / 59 - 0.5)
    expected = map_coordinates(
        image.rgb[..., 1].astype(float), [v, source], order=1, mode="nearest"
    )
    assert np.abs(deskewed.rgb[..., 1] - expected).max() <= 0.51
    np.testing.assert_allclose(to_host(deskewed.depth)[:, 2:-2], 2, atol=1e-5)


def test_a_pyramid_is_deskewed_as_its_image_is(backend):
    image = picture(START, backend.device)
    shutter = ShutterMotion(np.array([1.0, 0, 0.5, 0.3, -1, 0]), np.array([0.03, 0.02, -0.01]))
    taken = Pyramid.of_image(backend, image)
    expected = Pyramid.of_image(backend, deskew(backend, image, shutter))
    same_size, halved = (deskew_levels(backend, taken, level, shutter) for level in (0, 1))
    np.testing.assert_allclose(same_size.texels(0), expected.texels(0), atol=0.51 / 255)
    assert halved.cameras == expected.cameras[1:]
    before, after = (np.abs(x - expected.texels(1)) for x in (taken.texels(1), halved.texels(0)))
    assert (np.median(after, axis=(0, 1)) < 0.5 * np.median(before, axis=(0, 1))).all()


@pytest.mark.parametrize("timing", [(0, 0, 0), (0.025, 0.025, -0.012), (0.03, 0, 0)])
def test_shutter_timing_is_found(timing):
    camera, rng = Camera(130.0, 130.0, 79.5, 59.5, 160, 120), np.random.default_rng(0)
    backend = Backend(CPU)
    aligner = Aligner(backend, Config().tracking)
    estimator = ShutterCalibration(aligner)

    def rolling(velocity):
        rgb, depth = np.zeros((120, 160, 3), np.uint8), np.zeros((120, 160), np.float32)
        for top in range(0, 120, 15):
            rows, row = slice(top, top + 15), (top + 7.5) / 120 - 0.5
            strip = replace(camera, cy=camera.cy - top, height=15)
            rgb[rows] = ROOM.view(strip, START @ se3.exp(velocity * timing[0] * row)).rgb
            depth[rows] = ROOM.view(
                strip, START @ se3.exp(velocity * (timing[1] * row + timing[2]))
            ).depth
        return Image.of(camera, rgb, depth, backend.device), velocity

    frames = [rolling(rng.normal(0, 0.5, 6)) for _ in range(4)]
    for a, b in [(0, 1), (1, 2), (2, 3), (3, 0)] * 6:
        shutters = [ShutterMotion(frames[i][1], estimator.timing) for i in (a, b)]
        ours, other = (
            Pyramid.of_image(backend, deskew(backend, frames[i][0], shutter)).as_reference(backend)
            for i, shutter in zip((a, b), shutters, strict=True)
        )
        fit = aligner.fine(ours, [Reference(other)], np.eye(4))
        estimator.begin_observing(ours, shutters[0], other, shutters[1], fit)()
    np.testing.assert_allclose(estimator.timing, timing, atol=0.006)
