"""A block is left out only if it would add nothing to the render."""

import numpy as np
import pytest

from cbknn_slam_core import Camera
from cbknn_slam_core.backend.arrays import CPU
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.rendering.frustum import Extent, in_view
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer, padded
from cbknn_slam_core.rendering.types import MEANS, OPACITY, QUATS, SCALES

CAMERAS = {
    "usual": Camera(36.0, 36.0, 19.5, 14.5, 40, 30),
    "wide": Camera(9.0, 11.0, 19.5, 14.5, 40, 30),
    "narrow": Camera(300.0, 280.0, 19.5, 14.5, 40, 30),
    "off centre": Camera(36.0, 36.0, -12.0, 41.0, 40, 30),
}


def random_block(random, size):
    """Often a single Gaussian, whose box leaves no room for error."""
    count = random.choice([1, 5])
    gaussians = np.ones((14, count), np.float32)
    gaussians[MEANS] = random.normal(0, 0.3, (3, count))
    gaussians[SCALES] = size * np.exp(random.normal(0, 0.2, (3, count)))
    gaussians[QUATS] = random.normal(size=(4, count))
    return gaussians


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
@pytest.mark.parametrize("size", [1e-4, 0.02, 0.2])
def test_what_is_left_out_would_not_show(camera, size):
    random, rasterizer = np.random.default_rng(0), Rasterizer(Backend(CPU, near=0.02))
    blocks = [random_block(random, size) for _ in range(4000)]
    poses = np.array([se3.exp(random.normal(0, 2, 6)) for _ in blocks])
    seen = in_view([Extent.of(block) for block in blocks], poses, camera)
    others = [Block(padded(block)) for block, shown in zip(blocks, seen, strict=True) if not shown]
    assert len(others) > 0.4 * len(blocks) and seen.any()
    assert not rasterizer.forward(others, poses[~seen], camera).any()


def test_a_broken_gaussian_does_not_hide_its_block():
    gaussians = np.full((14, 2), 0.1, np.float32)
    gaussians[MEANS], gaussians[OPACITY] = [[0, np.nan], [0, 0], [2, 2]], 1
    assert in_view([Extent.of(gaussians)], np.eye(4)[None], CAMERAS["usual"]).all()
