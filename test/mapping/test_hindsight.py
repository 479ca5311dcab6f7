"""What has gone is left out of the depth that the mesh is made of."""

import numpy as np
import pytest
from hazards import block, hall, mount_at, straight
from surveys import Surveyed, on_a_shiny_floor, points_seen, room

from cbknn_slam_core.mapping.editing.hindsight import lasting_depths

WITH_SOFA = hall().with_boxes(block(3, 4, -0.8, 0.8, 0, 0.8))


def kept_shares(map, scene, chosen):
    """Of the first keyframe's depth: at the chosen points, and at the others."""
    measured, kept = map.map.keyframes[0].image.depth > 0, lasting_depths(map.map)[0] > 0
    inside = chosen(*points_seen(scene, map.map.graph.poses[0]).transpose(2, 0, 1))
    return kept[measured & inside].mean(), kept[measured & ~inside].mean()


def on_the_sofa(x, y, z):
    return (x < 4.01) & (np.abs(y) < 0.81) & (z > 0.2)


@pytest.mark.parametrize("height, pitch", [(0.6, 15), (1.2, 25)])
def test_what_later_views_saw_through_is_left_out_even_if_they_came_the_other_way(height, pitch):
    mount = mount_at(height, pitch)
    map = Surveyed(mount).drive(straight(0.5, 1.5, mount), WITH_SOFA)
    assert min(kept_shares(map, WITH_SOFA, on_the_sofa)) > 0.99
    sofa, rest = kept_shares(map.drive(straight(6, 4, mount), hall()), WITH_SOFA, on_the_sofa)
    assert sofa < 0.05 and rest > 0.9


def test_neither_earlier_views_nor_a_single_later_one_remove_anything():
    mount = mount_at(0.6, 15)
    here = straight(1, 2, mount)[0]
    map = Surveyed(mount).stare(here, hall()).stare(here, WITH_SOFA).look(here, hall())
    np.testing.assert_array_equal(lasting_depths(map.map)[1], map.map.keyframes[1].image.depth)


def test_reflections_do_not_remove_a_polished_floor():
    mount = mount_at(0.6, 15)
    poses = straight(-1.5, -0.5, mount)
    map = Surveyed(mount).look(poses[0]).drive(poses, depth=lambda T: on_a_shiny_floor(T, 0.5))
    assert kept_shares(map, room(), lambda x, y, z: z < 0.01)[0] > 0.98
