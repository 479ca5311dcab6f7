"""A floor-length mirror is an obstacle with nothing behind it, and an opening is none."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hazards import block, hall, mount_at
from mirrored import Mirrored, robot
from surveys import Surveyed, area, base_at, cells_at

from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import paint, rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.furniture import EAST, WEST, placed
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED
from cbknn_slam_core.navigation.occupancy import OccupancyMapper

MOUNTS = [(0.2, 0), (0.3, 0), (0.6, 15), (0.8, 0), (1.2, 35)]


@cache
def furnished(door=WEST):
    """Its east wall is at x = 2.9."""
    return Scene(rooms.furnished(1, [door]))


def way(start, end, mount):
    x, y = np.subtract(end, start)
    places = np.linspace(start, end, round(np.hypot(x, y) / 0.15) + 1)
    return [base_at(*place, yaw=np.degrees(np.arctan2(y, x))) @ mount for place in places]


def turn(place, mount):
    return [base_at(*place, yaw=yaw) @ mount for yaw in range(0, 360, 20)]


def on_the_wall(scene, width, mount):
    return Mirrored(scene, (2.89, -width / 2), (2.89, width / 2), mount)


def cells_behind(grid, mirror, depths):
    """As seen from the west. Past the ends of a mirror that stands askew, real floor shows."""
    glass = mirror.points(np.arange(0.025, mirror.width, 0.05), np.zeros(1))
    return cells_at(grid, np.vstack([glass + np.array([depth, 0]) for depth in depths]))


def assert_blocked(grid, mirror):
    assert np.mean(cells_behind(grid, mirror, np.zeros(1)) == OCCUPIED) >= 0.95
    assert np.mean(cells_behind(grid, mirror, np.arange(0.1, 0.8, 0.05)) == FREE) <= 0.05


@pytest.mark.parametrize("height, pitch", MOUNTS)
@pytest.mark.parametrize("width", [0.6, 1.6])
def test_in_a_bare_room_the_robots_own_image_gives_a_mirror_away(height, pitch, width):
    mount = mount_at(height, pitch)
    mirror = on_the_wall(hall(ends=2.9), width, mount)
    grid = Surveyed(mount).drive(way((-0.2, 0.1), (2.1, 0), mount), mirror).grid()
    assert_blocked(grid, mirror)
    assert (cells_at(grid, area(2.2, 2.6, -0.2, 0.2)) == FREE).all()


@pytest.mark.parametrize("height, pitch", MOUNTS[:4])
def test_the_reflected_room_gives_away_a_mirror_that_is_passed(height, pitch):
    mount = mount_at(height, pitch)
    mirror = on_the_wall(furnished(), 1.2, mount)
    poses = turn((1.3, -1.2), mount) + way((1.3, -1.2), (1.5, 0.2), mount)
    assert_blocked(Surveyed(mount).drive(poses, mirror, keep_every=2).grid(), mirror)


def test_a_hand_held_camera_finds_a_mirror():
    mount = mount_at(1.2, 15)
    mirror = on_the_wall(furnished(), 1.2, mount)
    assert_blocked(Surveyed().drive(turn((1.3, -0.3), mount), mirror, keep_every=1).grid(), mirror)


@pytest.mark.parametrize("degrees", [-30, 20])
def test_a_mirror_that_stands_in_a_frame_at_an_angle(degrees):
    mount, angle = mount_at(0.6, 15), np.radians(degrees)
    ends = np.array([1.9, 0]) + np.outer([-0.5, 0.5], [-np.sin(angle), np.cos(angle)])
    posts = (block(x - 0.025, x + 0.025, y - 0.025, y + 0.025, 0, 2) for x, y in ends)
    mirror = Mirrored(furnished().with_boxes(*posts), *ends, mount)
    poses = turn((0, 0), mount) + way((0, 0), (1, 0), mount)
    assert_blocked(Surveyed(mount).drive(poses, mirror, keep_every=2).grid(), mirror)


def test_a_mirror_follows_a_correction_and_goes_when_its_door_is_opened():
    mount, mapper = mount_at(0.6, 15), OccupancyMapper(GridConfig())
    mirror = Mirrored(furnished(EAST), (2.9, -0.6), (2.9, 0.6), mount)
    map = Surveyed(mount)
    for n, T in enumerate(way((0, 0), (1.8, 0), mount)):
        grid = mapper.update(map.look(T, mirror, kept=n % 3 == 0).map.snapshot)
    assert_blocked(grid, mirror)
    poses = map.map.graph.poses
    map.map.graph.poses = se3.exp(np.r_[0.5, np.zeros(5)]) @ poses
    moved = mapper.update(map.map.snapshot)
    assert_blocked(moved, Mirrored(furnished(EAST), (3.4, -0.6), (3.4, 0.6)))
    assert (cells_at(moved, area(2.8, 3.1, -0.3, 0.3)) == FREE).all()
    map.map.graph.poses = poses
    beyond = furnished(EAST).with_boxes(*placed(rooms.furnished(2, [WEST]), 6, 0))
    opened = mapper.update(map.drive(way((1.2, 0), (1.8, 0), mount), beyond).map.snapshot)
    assert (cells_at(opened, area(2.7, 3.5, -0.3, 0.3)) == FREE).all()


def test_a_real_room_behind_a_mirror_stays_free():
    mount = mount_at(0.6, 15)
    mirror = on_the_wall(hall().with_boxes(block(2.9, 3, -2, 2, 0, 2.6)), 1.2, mount)
    poses = way((6, 0), (4.5, 0), mount) + way((0, 0), (2, 0), mount)
    grid = Surveyed(mount).drive(poses, mirror).grid()
    assert (cells_behind(grid, mirror, np.zeros(1)) == OCCUPIED).all()
    assert (cells_at(grid, area(3.2, 4.5, -0.3, 0.3)) == FREE).all()


@pytest.mark.parametrize("height, pitch", MOUNTS[1::2])
def test_the_doorway_to_an_exact_mirror_image_of_the_room_stays_open(height, pitch):
    mount, twin = mount_at(height, pitch), Mirrored(furnished(EAST), (2.95, -0.6), (2.95, 0.6))
    poses = turn((0.8, 0), mount) + way((0.8, 0), (1.7, 0), mount)
    grid = Surveyed(mount).drive(poses, twin, keep_every=2).grid()
    assert OCCUPIED not in cells_at(grid, area(2.6, 3.3, -0.4, 0.4))


def corridor(side):
    """With a chequered floor of squares so many metres wide, and like doors on both sides."""

    def chequers(rng, width, height):
        squares = np.indices((height, width)) // round(side * paint.TEXELS_PER_METRE)
        return np.where(squares.sum(0)[..., None] % 2, 70, (220, 215, 200)).astype(np.uint8)

    floor, *walls = hall(0.9, 9, 9).boxes
    brown = paint.plain((120, 80, 50))
    places = ((x, y) for x in range(-1, 8, 2) for y in (-0.9, 0.87))
    doors = (Box((x, y, 0), (x + 0.9, y + 0.03, 2), brown) for x, y in places)
    return Scene([replace(floor, paint=chequers), *walls, *doors])


@pytest.mark.parametrize("height, pitch, side", [(0.3, 0, 0.3), (0.6, 15, 0.15), (1.2, 35, 0.6)])
def test_a_corridor_that_repeats_itself_stays_open(height, pitch, side):
    mount = mount_at(height, pitch)
    poses = turn((0, 0), mount) + way((0, 0), (1.5, 0), mount)
    grid = Surveyed(mount).drive(poses, corridor(side), keep_every=2).grid()
    assert OCCUPIED not in cells_at(grid, area(-1.5, 6, -0.5, 0.5))


@pytest.mark.parametrize("speed", [0, 0.6, 1, 1.4])
def test_another_robot_that_came_the_other_way_leaves_no_mirror(speed):
    """`speed` is a share of our own. At the same one it passes for our image while it is there."""
    mount, mapper, empty = mount_at(0.3, 0), OccupancyMapper(GridConfig()), hall(0.9)
    map, poses = Surveyed(mount), way((0, 0), (1.5, 0), mount)
    for n, T in enumerate(poses):
        other = placed(robot(mount).boxes, 5 - speed * T[0, 3], 0, 2)
        mapper.update(map.look(T, empty.with_boxes(*other), kept=n % 3 == 0).map.snapshot)
    grid = mapper.update(map.drive(poses[-1:] * 4, empty).map.snapshot)
    assert OCCUPIED not in cells_at(grid, area(1.5, 5, 0.35, 0.7))
