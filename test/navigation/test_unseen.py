"""Floor that is unknown, and too near to be seen on the way there."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from hazards import block, hall, mount_at, straight
from surveys import SMALL, Surveyed, area, base_at, cells_at, points_seen

from cbknn_slam_core import Camera
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED, UNKNOWN, Grid
from cbknn_slam_core.navigation.unseen import blind_radius, highest_in_view, unseen_ranges

AHEAD, LEFT, RIGHT = 180, 270, 90
ELSEWHERE = np.array([50.0, 0])


def radius_of(mount, camera=SMALL):
    return blind_radius(camera, mount, mount[2])


def floor_with(*patches, resolution=0.05):
    """Free from -3 to 3 m, but for patches of a value and a rectangle."""
    cells = np.full((round(6 / resolution),) * 2, FREE, np.int8)
    for value, *rectangle in patches:
        x0, x1, y0, y1 = np.rint((np.array(rectangle) + 3) / resolution).astype(int)
        cells[y0:y1, x0:x1] = value
    return Grid(cells, np.array([-3.0, -3, 0]), resolution)


def ranges(grid, base=None, start=ELSEWHERE):
    return unseen_ranges(grid, base_at(0) if base is None else base, np.array([0.15, 0]), 1, start)


@pytest.mark.parametrize("height, pitch", [(0.3, 0), (0.6, 15), (0.8, 0), (1.2, 35)])
def test_the_blind_radius_reaches_the_first_floor_in_view_however_the_camera_lies(height, pitch):
    mount = mount_at(height, pitch)
    nearest = points_seen(hall(), mount)[-1, 80, 0]
    assert radius_of(mount) == pytest.approx(nearest + 0.1, abs=0.04)
    fx, fy, cx, cy, width, rows = astuple(SMALL)
    rolled = base_at(0, yaw=90) @ mount @ se3.exp(np.r_[0, 0, 0, 0, 0, np.pi / 2])
    on_its_side = radius_of(rolled, Camera(fy, fx, cy, cx, rows, width))
    assert on_its_side == pytest.approx(radius_of(mount), abs=0.04)
    assert radius_of(mount_at(height, -40)) == 2.5


def test_the_blind_radius_covers_what_may_be_too_near_to_measure():
    assert radius_of(mount_at(0.2, 30)) == pytest.approx(0.85)


@pytest.mark.parametrize("height, pitch", [(0.5, 20), (1.2, 35)])
def test_an_overhang_is_marked_up_to_the_highest_place_in_view(height, pitch):
    mount = mount_at(height, pitch)
    highest = highest_in_view(SMALL, mount[2], 4)

    def marked(underside):
        scene = hall().with_boxes(block(4, 4.8, -0.5, 0.5, underside, underside + 0.2))
        grid = Surveyed(mount).drive(straight(-0.4, 3.6, mount), scene).grid()
        return OCCUPIED in cells_at(grid, area(3.8, 4.9, -0.3, 0.3))

    assert marked(highest - 0.15) and not marked(highest + 0.1)


@pytest.mark.parametrize("resolution", [0.02, 0.05, 0.2])
def test_near_unknown_floor_is_barred_and_far_is_not(resolution):
    grid = floor_with((UNKNOWN, -3, 3, 0.6, 3), (UNKNOWN, 1.2, 3, -3, 3), resolution=resolution)
    found = ranges(grid)
    assert found[LEFT] == pytest.approx(0.6, abs=resolution)
    assert found[AHEAD] == found[RIGHT] == np.inf
    assert ranges(grid, base_at(0, yaw=90))[AHEAD] == pytest.approx(0.45, abs=resolution)


def test_the_start_specks_and_what_lies_behind_a_wall_are_not_barred():
    unknown = floor_with((UNKNOWN, -3, 3, -3, 3))
    assert np.isinf(ranges(unknown, start=np.zeros(2))).all()
    assert ranges(unknown, base_at(0.5), np.zeros(2))[AHEAD] == pytest.approx(0.45, abs=0.05)
    assert np.isinf(ranges(floor_with((UNKNOWN, 0.5, 0.6, -0.05, 0.05)))).all()
    assert np.isinf(
        ranges(floor_with((UNKNOWN, -3, 3, 0.5, 3), (OCCUPIED, -3, 3, 0.45, 0.5)))
    ).all()


def test_off_the_grid_is_unknown():
    assert ranges(floor_with(), base_at(2.4))[AHEAD] == pytest.approx(0.45, abs=0.05)
    assert ranges(replace(floor_with(), origin=np.full(3, 1e4))).max() < 0.1


@pytest.mark.parametrize("height, pitch", [(0.2, 0), (0.3, 0), (0.6, 15), (0.8, 0), (1.2, 35)])
def test_a_robot_can_leave_its_start_straight_ahead_but_not_turn_off_blind(height, pitch):
    mount = mount_at(height, pitch)
    map, radius, beside = Surveyed(mount).stare(mount, hall(3)), radius_of(mount), []
    for T in straight(0, 2, mount):
        base = T @ se3.inverse(mount)
        found = unseen_ranges(map.look(T, hall(3)).grid(), base, mount[:2, 3], radius, np.zeros(2))
        assert np.isinf(found[AHEAD - 15 : AHEAD + 16]).all()
        beside.append(found[LEFT])
    assert min(beside) < radius
