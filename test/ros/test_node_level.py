"""A bare camera on its side, which starts before a wall and then turns to the room."""

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid
from ros_driver import Driver, steps
from ros_rig import LATCHED, pose_of

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.navigation.grid import FREE, UNKNOWN

ON_ITS_SIDE = se3.exp(np.r_[0, 0, 0, 0, 0, np.pi / 2])
WALK = steps((0, -1.2, -1.1, 1.5, 180, 0), (60, -0.6, -0.7, 1.5, 60, 25)) @ ON_ITS_SIDE


def test_the_map_turns_level_and_gets_a_grid_while_odometry_stays(new_rig):
    rig = new_rig()
    driver = Driver(rig.start(schedule="lockstep", map_period=0.1))
    grids = rig.listen("map", OccupancyGrid, LATCHED)
    driver.hold(WALK[0])
    rig.says("not levelled", lambda: driver.send(WALK[0]))
    rig.until(lambda: grids, lambda: driver.send(WALK[0]), pause=0.1)
    assert set(grids[-1].data) == {UNKNOWN}

    driver.travel(WALK)
    last = driver.hold(WALK[-1])
    assert (pose_of(last) @ T_LINK_OPTICAL)[2, :3] == pytest.approx(WALK[-1][2, :3], abs=0.03)
    rig.until(lambda: rig.look_up("map", "camera_link", last.header.stamp) is not None)
    by_tf = rig.look_up("map", "camera_link", last.header.stamp)
    assert by_tf == pytest.approx(pose_of(last), abs=0.03)
    odometry = np.array([pose_of(message) for message in rig.odometry])
    assert np.degrees(se3.angle(se3.inverse(odometry[:-1]) @ odometry[1:])).max() < 15

    rig.until(lambda: FREE in grids[-1].data and abs(grids[-1].info.origin.position.z + 1.5) < 0.05)
    rig.until(
        lambda: "not levelled" not in rig.status().message, lambda: driver.send(WALK[-1]), 0.1
    )
