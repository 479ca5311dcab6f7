"""A cell is free only if the robot can drive there, whatever the mount."""

import cv2
import numpy as np
import pytest
from hazards import (
    CAMERA_AHEAD,
    block,
    hall,
    mount_at,
    scan_from,
    seeded,
    spin,
    stairs_down,
    straight,
    toward,
    trench,
    without_depth,
)
from surveys import SMALL, Surveyed, area, base_at, cells_at, depth_of, points_seen, room

from cbknn_slam_core.navigation.grid import FREE, OCCUPIED

MOUNTS = [(0.2, 0), (0.3, 0), (0.6, 15), (0.8, 0), (1.2, 35)]
on_any_mount = pytest.mark.parametrize("height, pitch", MOUNTS)


def share(grid, value, *rectangle):
    return np.mean(cells_at(grid, area(*rectangle)) == value)


def last_sight_of(x, height, pitch):
    """Where the base is when the floor at x is about to pass under the view."""
    lowest = np.radians(pitch) + np.arctan(SMALL.cy / SMALL.fy)
    return x - CAMERA_AHEAD - height / np.tan(lowest) - 0.12


def bars_the_way(grid, x, half_width):
    lines = (area(x - 0.175, x + 0.2, y, y + 0.01) for y in np.arange(-1, 1.01, 0.25) * half_width)
    return all(OCCUPIED in cells_at(grid, line) for line in lines)


@on_any_mount
@pytest.mark.parametrize("riser, count", [(0.1, 1), (0.17, 12), (1.0, 1)])
def test_the_edge_of_a_drop_is_occupied_and_in_the_scan(height, pitch, riser, count):
    mount, scene = mount_at(height, pitch), stairs_down(riser, count)
    end = last_sight_of(3, height, pitch)
    assert end < 2.5
    grid = Surveyed(mount).drive(straight(end - 1.2, end, mount), scene).grid()
    assert bars_the_way(grid, 3, 0.2)
    assert share(grid, FREE, 2.625, 2.8, -0.2, 0.2) == 1
    assert riser < 0.15 or share(grid, FREE, 3.075, 5, -1, 1) <= 0.01
    np.testing.assert_allclose(
        scan_from(end, mount, lambda T: depth_of(scene, T)), 3 - end, atol=0.15
    )


@pytest.mark.parametrize("height", [0.2, 0.3])
@pytest.mark.parametrize("backs_off", [False, True])
def test_a_drop_stays_occupied_however_few_keyframes_are_kept(height, backs_off):
    mount, scene = mount_at(height, 0), stairs_down(1.0, 1)
    poses = list(straight(1.7, 2.7, mount))
    poses += poses[::-1] * backs_off
    assert bars_the_way(Surveyed(mount).drive(poses, scene, keep_every=99).grid(), 3, 0.2)


@pytest.mark.parametrize("riser, count", [(0.1, 1), (0.17, 12), (1.0, 1)])
@pytest.mark.parametrize("yaw", [25, 45])
def test_the_lowest_camera_finds_a_drop_in_time_from_aside_too(riser, count, yaw):
    mount, scene = mount_at(0.2, 0), stairs_down(riser, count, 3)
    poses = toward(3, np.linspace(1.5, 0.6, 10), yaw, mount)
    assert bars_the_way(Surveyed(mount).drive(poses, scene).grid(), 3, 0.15)


@on_any_mount
def test_an_edge_stays_when_it_is_too_far_to_be_made_out(height, pitch):
    mount, scene = mount_at(height, pitch), stairs_down(0.1, 1)
    end = last_sight_of(3, height, pitch)
    there = straight(-1.5, end, mount)
    assert bars_the_way(Surveyed(mount).drive(there + there[::-1], scene).grid(), 3, 0.2)


@pytest.mark.parametrize("height, pitch", [(0.6, 15), (0.8, 0), (1.2, 35)])
def test_the_floor_beyond_a_single_step_down_is_not_free(height, pitch):
    mount = mount_at(height, pitch)
    poses = straight(-1, last_sight_of(3, height, pitch), mount)
    grid = Surveyed(mount).drive(poses, stairs_down(0.13, 1)).grid()
    assert share(grid, FREE, 3.075, 5, -1, 1) <= 0.02


def approach(height, pitch, yaw=0):
    """Until the floor at (3, 0) passes under the view."""
    last = 3 - last_sight_of(3, height, pitch) - 0.1
    return toward(3, np.arange(last, last + 1.5, 0.1)[::-1], yaw, mount_at(height, pitch))


@on_any_mount
@pytest.mark.parametrize("width, deep, yaw", [(0.08, 0.1, 0), (0.12, 1.0, 30), (0.3, 0.15, 65)])
def test_a_trench_is_occupied_and_in_the_scan(height, pitch, width, deep, yaw):
    mount, scene = mount_at(height, pitch), trench(width, deep)
    grid = Surveyed(mount).drive(approach(height, pitch, yaw), scene).grid()
    assert bars_the_way(grid, 3, 0.15)
    assert share(grid, FREE, 3.025, 3 + width - 0.01, -0.175, 0.2) == 0
    assert (
        share(grid, OCCUPIED, 1, 2.9, -1, 1) == share(grid, OCCUPIED, 3.225 + width, 5, -1, 1) == 0
    )
    end = last_sight_of(3, height, pitch) - 0.1
    ranges = scan_from(end, mount, lambda T: depth_of(scene, T))
    assert np.median(ranges) == pytest.approx(3 - end, abs=0.05)


@on_any_mount
@pytest.mark.parametrize("aside", [0, 0.3])
def test_a_trench_along_the_way_is_not_free(height, pitch, aside):
    mount, end = mount_at(height, pitch), last_sight_of(-1.5, height, pitch) + 0.3
    poses = [base_at(3.06 - aside, y, yaw=90) @ mount for y in np.arange(end - 1.5, end, 0.1)]
    grid = Surveyed(mount).drive(poses, trench(0.12, 0.2, length=3)).grid()
    assert share(grid, FREE, 3.025, 3.1, -1.475, -1.2) == 0
    assert OCCUPIED in cells_at(grid, area(3.025, 3.1, -1.525, -1.2))


@pytest.mark.parametrize("height, pitch", [(0.3, 0), (1.2, 35)])
def test_a_trench_stays_from_afar_and_is_cleared_from_near_once_it_is_covered(height, pitch):
    mount, there = mount_at(height, pitch), approach(height, pitch)
    away = there[::-1] + straight(0.8, -0.6, mount)
    map = Surveyed(mount).drive(there + away, trench(0.08))
    assert bars_the_way(map.grid(), 3, 0.2)
    assert share(map.drive(there, hall()).grid(), FREE, 2.825, 3.3, -0.175, 0.2) == 1


@pytest.mark.parametrize("height, pitch", [(0.3, 0), (1.2, 35)])
def test_a_trench_that_returns_no_depth_is_not_free(height, pitch):
    scene = trench(0.08)
    dark = seeded(
        lambda T, seed: depth_of(scene, T, seed) * (points_seen(scene, T)[..., 2] > -1e-3)
    )
    grid = Surveyed(mount_at(height, pitch)).drive(approach(height, pitch), depth=dark).grid()
    assert share(grid, FREE, 3.04, 3.05, -0.175, 0.2) == 0


@on_any_mount
@pytest.mark.parametrize("width, deep", [(0.02, 0.3), (0.1, 0.008), (0.5, 0.025)])
def test_a_slit_a_joint_or_a_shallow_hollow_is_no_trench(height, pitch, width, deep):
    poses = approach(height, pitch, 20)[::2]
    grid = Surveyed(mount_at(height, pitch)).drive(poses, trench(width, deep)).grid()
    assert OCCUPIED not in grid.cells
    assert share(grid, FREE, 2.975, 3.03, -0.175, 0.2) >= 0.9


@on_any_mount
@pytest.mark.parametrize("half_width, tall", [(0.15, 0.15), (0.3, 0.45), (0.6, 1.7)])
def test_what_returns_no_depth_is_occupied_and_in_the_scan(height, pitch, half_width, tall):
    mount, end = mount_at(height, pitch), last_sight_of(3, height, pitch)
    depth = without_depth(hall(), block(3, 3.5, -half_width, half_width, 0, tall))
    grid = Surveyed(mount).drive(straight(end - 1, end, mount), depth=depth).grid()
    assert bars_the_way(grid, 3, min(half_width - 0.05, 0.3))
    assert share(grid, FREE, 3.075, 3.5, 0.025 - half_width, half_width) == 0
    assert np.median(scan_from(end, mount, depth)) == pytest.approx(3 - end, abs=0.1)


def test_a_thing_without_depth_is_cleared_once_the_floor_there_is_seen():
    mount = mount_at(0.6, 15)
    depth = without_depth(hall(), block(3, 3.5, -0.3, 0.3, 0, 0.45))
    map = Surveyed(mount).drive(straight(1, 1.8, mount), depth=depth)
    grid = map.drive(straight(1.3, 1.8, mount), hall()).grid()
    assert share(grid, FREE, 2.8, 3.6, -0.4, 0.4) == 1


def test_a_hole_too_short_to_hide_an_obstacle_is_none():
    mount = mount_at(0.3, 0)
    depth = without_depth(hall(), block(3, 3.15, -0.4, 0.4, 0, 0.002))
    assert scan_from(2.1, mount, depth).min() > 3


@on_any_mount
@pytest.mark.parametrize("riser", [0.09, 0.12])
def test_low_steps_are_not_free(height, pitch, riser):
    mount = mount_at(height, pitch)
    scene = hall().with_boxes(block(3, 7, -2, 2, 0, riser), block(3.45, 7, -2, 2, 0, 2 * riser))
    grid = Surveyed(mount).drive(straight(0, 2.3, mount), scene).grid()
    assert bars_the_way(grid, 3, 0.3)
    assert share(grid, FREE, 3.025, 3.9, -1, 1) <= 0.05


@pytest.mark.parametrize("height", [0.24, 0.4])
def test_steps_beside_a_ramp_do_not_pass_for_more_of_it(height):
    """From afar their risers lie on a gentle slope, at about the ramp's height."""
    slabs = (block(2 + 0.06 * n, 7, -1.25, 1.25, 0, 0.005 * (n + 1)) for n in range(36))
    steps = block(4, 7, -3, -1.25, 0, 0.09), block(4.2, 7, -3, -1.25, 0, 0.18)
    scene, mount = hall(3).with_boxes(*slabs, *steps), mount_at(height, 0)
    grid = Surveyed(mount).drive(
        straight(-1, 1.8, mount), depth=lambda T: scene.view(SMALL, T).depth
    )
    assert share(grid.grid(), FREE, 4.025, 4.4, -2.8, -1.5) <= 0.05


@on_any_mount
@pytest.mark.parametrize("legs", [0, 0.25])
def test_a_bed_is_not_free(height, pitch, legs):
    mount, scene = mount_at(height, pitch), hall().with_boxes(block(3, 5, -0.8, 0.8, legs, 0.55))
    grid = Surveyed(mount).drive(straight(0, 2.3, mount), scene).grid()
    assert share(grid, FREE, 3.025, 5, -0.775, 0.8) <= 0.05


@pytest.mark.parametrize("legs", [0.1, 0.35])
def test_a_bed_is_not_free_to_a_low_camera_that_has_been_round_it(legs):
    feet = (block(x, x + 0.06, y, y + 0.06, 0, legs) for x in (3, 4.94) for y in (-0.8, 0.74))
    mount, scene = mount_at(0.3, 0), hall().with_boxes(block(3, 5, -0.8, 0.8, legs, 0.55), *feet)
    poses = straight(1, 6, mount, 1.4) + spin(6, 0, mount) + straight(6, 1, mount, -1.4)
    grid = Surveyed(mount).drive(straight(0, 2.3, mount) + poses[::2], scene).grid()
    assert share(grid, FREE, 3.025, 5, -0.775, 0.8) <= 0.05


@pytest.mark.parametrize("height, tall", [(0.8, 0.15), (1.1, 0.3), (1.2, 0.6)])
def test_a_box_below_the_view_is_not_free(height, tall):
    mount, scene = mount_at(height, 0), hall().with_boxes(block(0.75, 1.25, 0.7, 1.1, 0, tall))
    grid = Surveyed(mount).drive(spin(1, 0, mount), scene).grid()
    assert share(grid, FREE, 0.775, 1.25, 0.725, 1.1) == 0


@pytest.mark.parametrize("height, pitch", [(0.3, 0), (0.5, 10), (1.2, 35)])
@pytest.mark.parametrize("seed", [0, 1])
def test_false_depth_that_is_new_in_each_frame_leaves_no_obstacles(height, pitch, seed):
    rng, mount = np.random.default_rng(seed), mount_at(height, pitch)

    def speckled(T, seed):
        depth = depth_of(hall(), T, seed)
        for u, v, z in rng.uniform((0, 0, 0.5), (160, 120, 3.5), (4, 3)):
            cv2.circle(depth, (int(u), int(v)), 2, z, cv2.FILLED)
        return depth

    poses = straight(-1, 5, mount) + straight(5, -1, mount)
    grid = Surveyed(mount).drive(poses, depth=seeded(speckled)).grid()
    assert share(grid, OCCUPIED, 1, 4, -1, 1) <= 0.002
    assert share(grid, FREE, 1, 4, -0.8, 0.8) >= 0.97


@on_any_mount
def test_a_furnished_room_and_its_doorway_become_free_enough_to_plan_through(height, pitch):
    mount = mount_at(height, pitch)
    grid = Surveyed(mount).drive([base_at(x) @ mount for x in np.arange(-2.2, 2, 0.1)], room())
    assert share(grid.grid(), FREE, 0, 3, -0.275, 0.3) == 1


@on_any_mount
def test_furniture_that_has_gone_is_cleared_by_one_pass_with_it_in_view(height, pitch):
    mount, place = mount_at(height, pitch), area(2.925, 5.1, 0.425, 1.5)
    sofa = block(3, 5, 0.5, 1.4, 0, 0.45), block(3, 5, 1.2, 1.4, 0, 0.85)
    map = Surveyed(mount).drive(straight(-1, 5, mount), hall().with_boxes(*sofa))
    before = np.sum(cells_at(map.grid(), place) == OCCUPIED)
    after = np.sum(cells_at(map.drive(straight(-1, 5, mount), hall()).grid(), place) == OCCUPIED)
    assert before > 100 and after <= 0.02 * before


@on_any_mount
@pytest.mark.parametrize("step, aside", [(0.1, 0.8), (0.25, 0.8), (0.2, 1.5)])
def test_somebody_who_crossed_ahead_unmasked_leaves_no_ghost(height, pitch, step, aside):
    mount = mount_at(height, pitch)
    map = Surveyed(mount)
    for n, T in enumerate(straight(-1, 5, mount)):
        y = -aside + step * (n - 6)
        walker = [block(3.5, 3.8, y - 0.22, y + 0.22, 0, 1.7)] * (abs(y) <= aside)
        map.look(T, hall().with_boxes(*walker), kept=n % 3 == 0)
    grid = map.grid()
    ghosts = np.sum(cells_at(grid, area(3.325, 4, -1.8, 1.8)) == OCCUPIED)
    assert ghosts <= 0.02 * np.sum(grid.cells == OCCUPIED)


@pytest.mark.parametrize("height", [0.2, 0.3])
def test_a_low_box_stays_when_what_stood_on_it_has_gone(height):
    mount, box = mount_at(height, 0), block(3, 3.4, -0.3, 0.3, 0, 0.13)
    map = Surveyed(mount)
    map.drive(straight(0, 0.5, mount), hall().with_boxes(box, block(3, 3.4, -0.3, 0.3, 0.13, 1)))
    assert bars_the_way(map.drive(straight(0, 1, mount), hall().with_boxes(box)).grid(), 3, 0.25)


@pytest.mark.parametrize("top", [0.6, 0.9])
def test_a_table_top_stays_when_what_stood_under_it_has_gone(top):
    mount, table = mount_at(0.3, 0), block(3, 3.8, -0.6, 0.6, top, top + 0.05)
    crate = block(3, 3.4, -0.3, 0.3, 0, top - 0.02)
    map = Surveyed(mount).drive(straight(0, 1, mount), hall().with_boxes(table, crate))
    assert bars_the_way(
        map.drive(straight(1, 2.5, mount), hall().with_boxes(table)).grid(), 3, 0.25
    )
