from dataclasses import astuple

import numpy as np
import pytest
from surveys import (
    SMALL,
    base_at,
    base_on_the_ramp,
    depth_of,
    on_a_shiny_floor,
    room,
    room_with_a_ramp,
)

from cbknn_slam_core import Camera, Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.navigation.scan import Scanner

MOUNT = pose((0.2, 0, 0.5), pitch=12)
AHEAD = slice(176, 185)
START = base_at(-1.7)
"""The doorway is ahead, and the camera at x = -1.5."""


def scan(depth, mount=MOUNT, camera=SMALL):
    return Scanner(mount).ranges(depth, camera, mount, Config())


@pytest.mark.parametrize("height", [0.12, 1.7])
@pytest.mark.parametrize("distance", [0.9, 2.0, 3.0])
def test_a_low_box_or_a_person_is_at_its_range(distance, height):
    thing = Box((distance - 1.5, -0.25, 0), (distance - 1.2, 0.25, height))
    ranges = scan(depth_of(room().with_boxes(thing), START @ MOUNT))
    np.testing.assert_allclose(ranges[AHEAD], distance, atol=0.02 + 0.012 * distance**2)


def test_clear_is_infinite_and_unseen_is_not_a_number():
    depth = depth_of(room(), START @ MOUNT)
    ranges = scan(depth)
    assert (ranges[AHEAD] == np.inf).all()
    assert np.isnan(ranges[:135]).all() and np.isnan(ranges[225:]).all()
    for unknown in (0, np.nan, np.inf, -1):
        assert np.isnan(scan(np.full_like(depth, unknown))).all()


def test_what_hangs_over_the_band_is_passed_and_what_hangs_into_it_is_not():
    mount = pose((0.2, 0, 1.0))
    for bottom, expected in ((1.6, np.inf), (1.35, 2.0)):
        scene = room().with_boxes(Box((0.5, -0.3, bottom), (0.8, 0.3, 2)))
        assert scan(depth_of(scene, START @ mount), mount)[180] == pytest.approx(expected, abs=0.06)


def test_speckle_is_no_obstacle_but_a_chair_leg_is():
    depth = depth_of(room().with_boxes(Box((0.5, -0.01, 0), (0.52, 0.01, 0.45))), START @ MOUNT)
    rng = np.random.default_rng(0)
    depth[rng.integers(120, size=30), rng.integers(160, size=30)] = rng.uniform(0.3, 1.5, 30)
    ranges = scan(depth)
    assert np.nanmin(ranges[AHEAD]) == pytest.approx(2, abs=0.06)
    assert np.nanmin(ranges[170:190]) > 1.9


@pytest.mark.parametrize("height, pitch", [(0.2, 0), (0.5, 12), (1.3, 30)])
@pytest.mark.parametrize("axle", [0, 0.12])
def test_the_floor_is_removed_under_a_mount_that_shakes_and_is_stated_wrong(height, pitch, axle):
    stated, rng = pose((0.2, 0, height - axle), pitch=pitch), np.random.default_rng(0)
    scanner = Scanner(stated)
    for seed in range(12):
        shake = se3.exp(np.radians(np.r_[0, 0, 0, rng.uniform(-1.5, 1.5, 3) * (1, 0, 1)]))
        depth = depth_of(room(), START @ pose((0.2, 0, height), 0, pitch + 2) @ shake, seed)
        assert scanner.ranges(depth, SMALL, stated, Config())[AHEAD].min() > 3.5


def test_a_ramp_is_no_obstacle_up_or_down():
    for turned in (np.eye(4), base_at(0, yaw=180)):
        scanner = Scanner(MOUNT)
        for x in np.arange(-1.5, 2.5, 0.25) if turned[0, 0] > 0 else np.arange(3.5, 0.5, -0.25):
            depth = depth_of(room_with_a_ramp(), base_on_the_ramp(x) @ turned @ MOUNT)
            assert scanner.ranges(depth, SMALL, MOUNT, Config())[AHEAD].min() > 2.5, x


def test_reflections_in_the_floor_are_no_obstacle():
    assert scan(on_a_shiny_floor(START @ MOUNT, 0.5))[AHEAD].min() > 3.5


@pytest.mark.parametrize("quarters", [1, 2])
def test_a_camera_on_its_side_or_upside_down_and_facing_left(quarters):
    upright = pose((0, 0.1, 0.5), yaw=90, pitch=12)
    depth = depth_of(
        room().with_boxes(Box((0, -0.3, 0), (0.3, 0.3, 0.2))), base_at(-1.6, yaw=-90) @ upright
    )
    rolled = upright @ se3.exp(np.r_[0, 0, 0, 0, 0, quarters * np.pi / 2])
    fx, fy, cx, cy, width, height = astuple(SMALL)
    camera = Camera(fy, fx, cy, cx, height, width) if quarters == 1 else SMALL
    ranges = scan(np.rot90(depth, quarters), rolled, camera)
    np.testing.assert_allclose(ranges[266:275], 1.5, atol=0.05)
