"""The grid on floors that are shiny, sloping, or not where the mount says."""

import numpy as np
import pytest
from surveys import (
    Surveyed,
    area,
    base_at,
    base_on_the_ramp,
    cells_at,
    depth_of,
    on_a_shiny_floor,
    points_seen,
    reflected,
    room,
    room_with_a_ramp,
)

from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED

BOX = area(1.225, 1.5, -1.075, -0.8)
LANE = area(-0.4, 2.3, -0.3, 0.3)
TOWARD_THE_BOX = [base_at(x, yaw=min(25 * x - 15, 0)) for x in np.arange(-1.2, 0.7, 0.15)]


@pytest.mark.parametrize("share, on_robot", [(0.15, True), (0.5, True), (0.15, False)])
def test_reflections_neither_lower_the_floor_nor_erase_the_box(share, on_robot):
    mount = pose((0.2, 0, 0.6), pitch=25)
    map = Surveyed(mount if on_robot else None)
    grid = map.drive(TOWARD_THE_BOX @ mount, depth=lambda T: on_a_shiny_floor(T, share)).grid()
    assert grid.origin[2] == pytest.approx(0, abs=0.03)
    assert np.mean(cells_at(grid, BOX) == OCCUPIED) > 0.8
    assert OCCUPIED not in cells_at(grid, LANE)
    dull = Surveyed(mount if on_robot else None).drive(TOWARD_THE_BOX @ mount).grid()
    assert np.sum(cells_at(grid, LANE) == FREE) > (1 - share / 2) * np.sum(
        cells_at(dull, LANE) == FREE
    )


@pytest.mark.parametrize("mount", [pose((0.2, 0, 0.6), pitch=15), pose((0.1, 0, 0.3))])
@pytest.mark.parametrize("wheeled", [True, False])
def test_a_ramp_is_free_from_wall_to_wall_and_a_box_at_its_top_is_not(mount, wheeled):
    scene = room_with_a_ramp().with_boxes(Box((4.6, -0.2, 0.2), (4.9, 0.2, 0.35)))
    poses = [base_on_the_ramp(x) @ mount for x in np.arange(-2, 2.6, 0.15)]
    grid = Surveyed(mount, wheeled).drive(poses, scene).grid()
    assert np.mean(cells_at(grid, area(-0.8, 4.4, -0.3, 0.25)) == FREE) > 0.99
    assert OCCUPIED in cells_at(grid, area(4.55, 4.7, 0, 0.01))


@pytest.mark.parametrize("seed", [0, 10, 20, 30, 40, 110])
def test_three_metres_ahead_a_ramp_is_free_before_it_is_driven(seed):
    mount = pose((0.2, 0, 0.6), pitch=15)
    map, ramp = Surveyed(mount, seed=seed), area(-0.5, 1.4, -0.3, 0.25)
    grid = map.drive([base_at(-2) @ mount] * 3, room_with_a_ramp()).grid()
    assert OCCUPIED not in cells_at(grid, ramp)
    assert (cells_at(grid, area(-0.5, 1.025, -0.3, 0.25)) == FREE).all()
    assert np.mean(cells_at(grid, ramp) == FREE) > 0.99  # so flat a ray may return no depth
    grid = map.drive([base_at(-2) @ mount] * 6, room_with_a_ramp()).grid()
    assert (cells_at(grid, ramp) == FREE).all()


def test_the_side_of_a_ramp_is_an_obstacle():
    mount = pose((0.2, 0, 0.6), pitch=20)
    grid = Surveyed(mount).stare(base_at(0.6, -1.9, yaw=75) @ mount, room_with_a_ramp()).grid()
    assert all(OCCUPIED in cells_at(grid, area(x, x + 0.01, -0.575, -0.4)) for x in (0.85, 1, 1.1))


@pytest.mark.parametrize("axle", [0, 0.15])
@pytest.mark.parametrize("degrees", [-3, 3])
@pytest.mark.parametrize("height, pitch", [(0.25, 0), (0.6, 15), (1.3, 35)])
def test_a_base_at_its_axle_and_a_mount_stated_wrong(axle, degrees, height, pitch):
    real, stated = pose((0, 0, height), 0, pitch), pose((0, 0, height - axle), 0, pitch + degrees)
    grid = Surveyed(stated).drive(TOWARD_THE_BOX @ real).grid()
    assert grid.origin[2] == pytest.approx(0, abs=0.03)
    assert np.mean(cells_at(grid, area(1.175, 1.25, -1.075, -0.8)) == OCCUPIED) >= 0.5
    assert OCCUPIED not in cells_at(grid, LANE)


def test_a_hand_held_map_that_drifts_in_height_and_pitch_keeps_its_floor():
    here = pose((-2, 0, 0.6), pitch=15)
    map = Surveyed().look(here).look(here)
    map.look(pose((-2, 0, 0.64), pitch=13.5), depth=depth_of(room(), here))
    assert (cells_at(map.grid(), area(-1, 1.5, -0.3, 0.3)) == FREE).all()


def test_a_table_is_not_the_floor_of_a_robot():
    mount, table = pose((0, 0, 1.2), pitch=40), Box((-0.5, -2, 0), (2.4, 2, 0.7))
    grid = Surveyed(mount).stare(base_at(-0.6) @ mount, room().with_boxes(table)).grid()
    assert cells_at(grid, [(0.2, 0)]) == OCCUPIED


def test_a_drone_frees_nothing_under_it():
    mount = pose((0, 0, 0), pitch=35)
    poses = [base_at(x, -0.95, 1.2) @ mount for x in np.arange(-1.5, 1.6, 0.15)]
    grid = Surveyed(mount, wheeled=False).drive(poses).grid()
    assert grid.origin[2] == pytest.approx(0, abs=0.03)
    assert np.mean(cells_at(grid, BOX) == OCCUPIED) > 0.8


def test_a_wall_mirror_stays_blocked_if_its_frame_rises_into_the_band():
    """Depth shows a mirror as an opening. Rays through the glass must not clear the frame."""
    mount, mirror = pose((0, 0, 0.8), pitch=10), np.diag([-1.0, 1, 1, 1])
    mirror[0, 3] = -4.9
    front = Scene([box for box in room().boxes if box.high[0] > -2.4])

    def with_the_mirror(T):
        x, y, z = points_seen(room(), T).transpose(2, 0, 1)
        glass = (x < -2.44) & (np.abs(y + 1) < 0.6) & (z > 0.12) & (z < 2)
        return np.where(glass, reflected(front, T, mirror), depth_of(room(), T))

    poses = [base_at(x, -1, yaw=180) @ mount for x in np.arange(0.5, -1.3, -0.15)]
    grid = Surveyed(mount).drive(poses, depth=with_the_mirror).grid()
    across = [area(-2.625, -2.35, y, y + 0.01) for y in np.arange(-1.5, -0.5, 0.05)]
    assert np.mean([OCCUPIED in cells_at(grid, line) for line in across]) > 0.9
