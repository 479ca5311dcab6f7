import numpy as np
import pytest
from small_views import START, picture

from cbknn_slam_core import Frame
from cbknn_slam_core.alignment.pyramid import Pyramid, working_images
from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.config import DepthConfig


def test_binning_keeps_the_near_side_of_an_edge_and_drops_bad_depth():
    depth = np.array([[1, 1.02, 1, 3, np.nan, np.inf, 9], [1, 1.02, 3, 3, -1, 50, 9]], np.float32)
    rgb = np.arange(42, dtype=np.uint8).reshape(2, 7, 3)
    small_rgb, small = working_images(Frame(0, rgb, depth), 2, DepthConfig())
    np.testing.assert_allclose(small, [[1.01, 1, 0]], rtol=1e-6)
    np.testing.assert_array_equal(small_rgb, rgb[:, :6].reshape(2, 3, 2, 3).mean((0, 2))[None])


def test_pyramid(backend):
    image = picture(START, backend.device)
    pyramid, grey = Pyramid.of_image(backend, image), image.rgb @ [0.299, 0.587, 0.114] / 255
    np.testing.assert_allclose(
        pyramid.texels(0), np.dstack([grey, to_host(image.depth)]), atol=1e-5
    )
    halved = grey[:58, :80].reshape(29, 2, 40, 2).mean((1, 3))
    np.testing.assert_allclose(pyramid.texels(1)[..., 0], halved, atol=1e-5)


@pytest.mark.parametrize("factor", [1, 2, 3, 5])
def test_binning_does_not_depend_on_where_a_row_ends(factor):
    blocks = np.random.default_rng(0).uniform(1, 3, (5, 37)).astype(np.float32)
    depth = np.pad(blocks.repeat(factor, 0).repeat(factor, 1), (0, factor - 1))
    frame = Frame(0, np.zeros((*depth.shape, 3), np.uint8), depth)
    np.testing.assert_allclose(working_images(frame, factor, DepthConfig())[1], blocks, rtol=1e-6)
