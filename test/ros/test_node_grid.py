"""A robot maps the synthetic room, which has a ceiling, a doorway and a 15 cm box."""

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid, Path
from ros_driver import OPTICAL, Driver, room, steps
from ros_rig import LATCHED, measured

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED, UNKNOWN

START = (-0.3, -0.5)
# A full turn, then up to the box until it is under the camera's view.
TOUR = steps((0, *START, 0.8, 0, 12), (90, *START, 0.8, 345, 12), (125, 1.0, -0.9, 0.8, 350, 12))
DOORWAY = np.mgrid[2.4:2.8:0.05, -0.45:0.46:0.05].reshape(2, -1).T
BOX = np.mgrid[1.225:1.5:0.05, -1.075:-0.8:0.05].reshape(2, -1).T
CRATE = Box((2.0, -1.3, 0), (2.3, -0.9, 0.7), seed=3)
CRATE_FRONT = np.mgrid[1.925:2.1:0.05, -1.225:-0.95:0.05].reshape(2, -1).T


def cells_at(grid, points):
    """`points` are in the room's frame."""
    corner = np.add(START, (grid.info.origin.position.x, grid.info.origin.position.y))
    x, y = np.floor((np.asarray(points)[:, :2] - corner) / grid.info.resolution).astype(int).T
    return np.array(grid.data).reshape(grid.info.height, grid.info.width)[y, x]


def one_per_cell(points):
    return points[np.unique(np.floor(points[:, :2] / 0.05), axis=0, return_index=True)[1]]


@pytest.fixture(scope="module")
def driver(new_shared_rig):
    rig = new_shared_rig()
    rig.mount("base_link", OPTICAL, pose((0, 0, 0.8), pitch=12))
    # In lockstep, the same keyframes are kept on any machine.
    driver = Driver(rig.start(base_frame="base_link", schedule="lockstep", map_period=0.1))
    driver.hold(TOUR[0])
    driver.travel([*TOUR, *[TOUR[-1]] * 5])
    return driver


@pytest.fixture(scope="module")
def grid(driver):
    return driver.rig.latched("map", OccupancyGrid)


@pytest.fixture(scope="module")
def seen():
    """The true points that the tour had in view."""
    camera, points = CAMERA.binned(2), []
    v, u = np.mgrid[: camera.height, : camera.width].reshape(2, -1)
    for T in TOUR[::5]:
        z = room().view(camera, T).depth.ravel()
        points.append(se3.transform(T, camera.backproject(u, v, z))[(z > 0) & (z < 3.8)])
    return np.concatenate(points)


def test_seen_walls_are_occupied(grid, seen):
    x, y, z = np.abs(seen).T
    walls = one_per_cell(seen[((x > 2.499) | (y > 1.999)) & (z > 0.15) & (z < 1.4)])
    assert len(walls) > 150
    # The walls lie on the border between two cells, so either may hold them.
    shifts = [(0.025, 0, 0), (-0.025, 0, 0), (0, 0.025, 0), (0, -0.025, 0)]
    occupied = np.any([cells_at(grid, walls + shift) == OCCUPIED for shift in shifts], axis=0)
    assert measured("share of seen walls occupied", occupied.mean()) >= 0.95


def test_seen_floor_is_free_under_the_ceiling(grid, seen):
    floor = one_per_cell(seen[seen[:, 2] < 0.02])
    # Floor under a table, or in the same cell as a wall, is rightly not free.
    gaps = [room().distance(floor + np.array([0, 0, z])) for z in np.arange(0.09, 1.5, 0.1)]
    floor = floor[np.min(gaps, axis=0) > 0.071]
    assert len(floor) > 2000
    assert measured("share of seen floor free", (cells_at(grid, floor) == FREE).mean()) >= 0.95
    assert grid.info.origin.position.z == pytest.approx(0, abs=0.03)


def test_the_doorway_is_open_and_the_box_stays(grid):
    assert (cells_at(grid, DOORWAY) == FREE).all()
    assert measured("share of the box occupied", (cells_at(grid, BOX) == OCCUPIED).mean()) > 0.8
    assert cells_at(grid, [(-2.9, 0)]) == UNKNOWN


def test_the_grid_names_its_newest_keyframe(driver, grid):
    newest = driver.rig.latched("slam/path", Path).poses[-1]
    assert grid.info.map_load_time == newest.header.stamp


def test_a_standing_robot_sees_a_crate_come_and_go(driver, grid):
    rig, send = driver.rig, lambda: driver.travel([TOUR[-1]])
    assert OCCUPIED not in cells_at(grid, CRATE_FRONT)

    # Nobody listens while it comes, and the grid from before must not reach the next listener.
    driver.scene = room().with_boxes(CRATE)
    driver.travel([TOUR[-1]] * 60)  # for over a second it counts as something that passes
    assert OCCUPIED in cells_at(rig.latched("map", OccupancyGrid), CRATE_FRONT)

    grids, driver.scene = rig.listen("map", OccupancyGrid, LATCHED), room()
    rig.until(lambda: grids and OCCUPIED not in cells_at(grids[-1], CRATE_FRONT), send)
    assert (cells_at(grids[-1], BOX) == OCCUPIED).mean() > 0.8
