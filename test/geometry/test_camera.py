import numpy as np

from cbknn_slam_core import Camera


def test_binning_keeps_rays_in_place():
    camera = Camera(500, 510, 321.5, 238.2, 640, 480)
    centre_of_block = camera.backproject(np.array(31.0), np.array(61.0), np.array(2.0))
    np.testing.assert_allclose(camera.binned(3).project(centre_of_block)[:2], (10, 20))
