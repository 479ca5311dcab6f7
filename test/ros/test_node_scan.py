"""`slam/scan`, placed in the base's frame as Nav2 would place it."""

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid
from ros_driver import OPTICAL, Driver, room
from ros_rig import LATCHED, stamp_of
from sensor_msgs.msg import LaserScan
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_ros.messages import matrix_of

MOUNT = pose((0.2, 0.1, 0.5), pitch=12)
HERE = pose((-1.3, 0.1, 0.5), pitch=12)
"""The base is at x = -1.5."""


def test_a_person_is_in_the_scan_also_while_tracking_is_lost(new_rig):
    rig = new_rig()
    rig.mount("base_link", OPTICAL, MOUNT)
    driver = Driver(rig.start(base_frame="base_link"))
    scans, placements = (
        rig.listen("slam/scan", LaserScan),
        rig.listen("/tf_static", TFMessage, LATCHED),
    )

    def nearest_ahead(T_world_camera):
        start = driver.stamp
        rig.until(
            lambda: scans and stamp_of(scans[-1]) > start + 0.01,
            lambda: driver.send(T_world_camera),
        )
        scan = scans[-1]
        [placement] = rig.until(
            lambda: [
                t
                for m in placements
                for t in m.transforms
                if t.child_frame_id == scan.header.frame_id
            ]
        )
        assert placement.header.frame_id == "base_link"
        ranges = np.array(scan.ranges)
        angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
        assert angles[-1] == pytest.approx(scan.angle_max, abs=1e-4)
        hit = (ranges >= scan.range_min) & (ranges < scan.range_max)
        rays = np.c_[np.cos(angles), np.sin(angles), 0 * angles][hit]
        x, y, z = se3.transform(matrix_of(placement.transform), rays * ranges[hit, None]).T
        assert (z > 0.1).all()
        return x[np.abs(y) < 0.2].min(initial=np.inf)

    driver.hold(HERE)
    assert nearest_ahead(HERE) > 3.5
    driver.scene = room().with_boxes(Box((-0.3, -0.2, 0), (0, 0.2, 1.7)))
    assert nearest_ahead(HERE) == pytest.approx(1.2, abs=0.04)

    elsewhere = pose((-1.7, -1.1, 0.5), yaw=180, pitch=12)
    localise = "slam/localization_only", SetBool.Request(data=True), SetBool
    rig.until(lambda: rig.call(*localise).success, lambda: driver.send(HERE))
    rig.until(lambda: "lost" in rig.fresh_status(lambda: driver.send(elsewhere)).message)
    assert nearest_ahead(elsewhere) == pytest.approx(1.0, abs=0.06)
    [warning] = [line for line in rig.log().splitlines() if "miss overhangs" in line]
    assert "grid.max_height is 1.50 m" in warning and "tilt the camera up" in warning


def test_floor_that_was_never_in_view_is_barred_beside_the_robot(new_rig):
    rig = new_rig()
    rig.mount("base_link", OPTICAL, MOUNT)
    driver = Driver(rig.start(base_frame="base_link", schedule="lockstep", map_period=0.1))
    scans, _ = rig.listen("slam/unseen", LaserScan), rig.listen("map", OccupancyGrid, LATCHED)
    driver.hold(HERE)
    rig.until(lambda: scans, lambda: driver.send(HERE))
    assert np.isinf(scans[-1].ranges).all()

    way = [pose((x, 0.1, 0.5), pitch=12) for x in np.linspace(-1.3, -0.6, 25)]
    driver.travel(way)
    arrived = driver.stamp
    rig.until(lambda: stamp_of(scans[-1]) > arrived, lambda: driver.send(way[-1]))
    ranges = np.array(scans[-1].ranges)
    assert scans[-1].header.frame_id == "base_link_scan"
    assert np.isinf(ranges[170:190]).all() and np.isinf(ranges[:20]).all()
    assert 0.4 < ranges[80:120].min() < 1
