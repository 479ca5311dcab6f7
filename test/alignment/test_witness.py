from dataclasses import replace

import numpy as np
from small_views import CAMERA

from cbknn_slam_core.alignment.witness import Witness
from cbknn_slam_core.geometry import se3

SIZE = CAMERA.height, CAMERA.width
WALL = Witness(CAMERA, np.eye(4), np.full((*SIZE, 2), 3, np.float32))


def test_what_stands_before_a_wall_intrudes_wherever_the_camera_has_gone():
    texels, thing = np.full((*SIZE, 2), 2, np.float32), np.zeros(SIZE, bool)
    now = Witness(CAMERA, se3.exp(np.array([0.1, 0, 1, 0, 0, 0])), texels)
    assert now.intruders([WALL]) is None
    texels[20:30, 30:45, 1], thing[20:30, 30:45] = 1, True
    texels[5, 5, 1], texels[40:, :, 1] = 1, 0
    np.testing.assert_array_equal(now.intruders([WALL]), thing)


def test_a_view_that_is_also_seen_through_shows_no_intruder():
    texels = WALL.texels.copy()
    texels[:, :20, 1], texels[:, -20:, 1] = 2, 4
    assert replace(WALL, texels=texels).intruders([WALL]) is None
