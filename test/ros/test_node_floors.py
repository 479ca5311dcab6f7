"""The node's grid on a ramp and on a polished floor, with a mount but no odometry."""

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid
from ros_driver import OPTICAL, Driver
from surveys import SMALL, area, base_at, base_on_the_ramp, on_a_shiny_floor, room_with_a_ramp

from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED


def driven(rig, mount, bases, prepare):
    """The grid, and a function from points of the room to its cells."""
    rig.mount("base_link", OPTICAL, mount)
    driver = Driver(rig.start(base_frame="base_link", schedule="lockstep"))
    driver.camera = SMALL
    prepare(driver)
    driver.hold(bases[0] @ mount)
    driver.travel([*bases, *bases[-1:] * 6] @ mount)
    grid = rig.latched("map", OccupancyGrid)
    info, cells = grid.info, np.reshape(grid.data, (grid.info.height, -1))

    def cells_at(points):
        in_map = (points - bases[0][:2, 3]) @ bases[0][:2, :2]
        corner = info.origin.position.x, info.origin.position.y
        x, y = np.floor((in_map - corner) / info.resolution).astype(int).T
        return cells[y, x]

    return grid, cells_at


def test_a_ramp_that_was_driven_is_free(new_rig):
    bases = [base_on_the_ramp(x) for x in np.linspace(-2, 2.6, 90)]
    mount, scene = pose((0.2, 0, 0.6), pitch=15), room_with_a_ramp()
    _, cells_at = driven(new_rig(), mount, bases, lambda driver: setattr(driver, "scene", scene))
    assert np.mean(cells_at(area(-0.5, 2.6, -0.25, 0.25)) == FREE) > 0.98


def test_reflections_neither_lower_the_floor_nor_erase_the_box(new_rig):
    def polish(driver):
        driver.view = lambda T: (driver.scene.view(SMALL, T).rgb, on_a_shiny_floor(T, 0.15))

    bases = [base_at(x, yaw=min(25 * x - 15, 0)) for x in np.linspace(-1.2, 0.6, 45)]
    grid, cells_at = driven(new_rig(), pose((0.2, 0, 0.6), pitch=25), bases, polish)
    assert grid.info.origin.position.z == pytest.approx(0, abs=0.05)
    assert np.mean(cells_at(area(1.225, 1.5, -1.075, -0.8)) == OCCUPIED) > 0.5
