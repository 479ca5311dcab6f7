"""Parameters that are set while the node runs."""

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from ros_driver import OPTICAL, Driver
from ros_rig import LATCHED

from cbknn_slam_core.io.synthetic.path import pose

MOUNT, HERE = pose((0, 0, 0.5), pitch=12), pose((0, 0, 0.5), yaw=90, pitch=12)


@pytest.fixture(scope="module")
def rig(new_shared_rig):
    rig = new_shared_rig()
    rig.mount("base_link", OPTICAL, MOUNT)
    return rig.start(base_frame="base_link", map_period=0.1, grid__max_hieght=0.5)


@pytest.fixture(scope="module")
def driver(rig):
    return Driver(rig)


def refusal(rig, name, value):
    """None if the value was taken."""
    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    [result] = rig.call("cbknn_slam/set_parameters", request, SetParameters).results
    return None if result.successful else result.reason


def value_of(rig, name):
    reply = rig.call(
        "cbknn_slam/get_parameters", GetParameters.Request(names=[name]), GetParameters
    )
    return parameter_value_to_python(reply.values[0]) if reply.values else None


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("localization_only", True, "there is no map"),
        ("grid.min_height", 2.0, "less than grid.max_height"),
        ("grid.resolution", 5, "grid.resolution"),
        ("depth.max", float("nan"), "depth.max"),
        ("depth.max", "4", "must be a number"),
        ("depth.max", True, "must be a number"),
        ("base_frame", "chassis", "read-only"),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(rig, name, value, reason):
    before = value_of(rig, name)
    assert reason in refusal(rig, name, value)
    assert value_of(rig, name) == before


def test_a_misspelt_parameter_does_not_seem_to_be_in_force(rig):
    assert value_of(rig, "grid.max_hieght") is None


def test_the_grid_follows_its_parameters_without_a_new_frame(rig, driver):
    grids = rig.listen("map", OccupancyGrid, LATCHED)
    driver.hold(HERE)
    rig.until(lambda: grids and 100 in grids[-1].data, lambda: driver.travel([HERE]))
    assert refusal(rig, "grid.resolution", 0.1) is None
    rig.until(lambda: np.isclose(grids[-1].info.resolution, 0.1) and 100 in grids[-1].data)
    known = np.sum(np.array(grids[-1].data) >= 0)
    assert refusal(rig, "grid.max_range", 1) is None
    rig.until(lambda: np.sum(np.array(grids[-1].data) >= 0) < known / 2)
    assert (value_of(rig, "grid.resolution"), value_of(rig, "grid.max_range")) == (0.1, 1)


def test_the_mode_is_one_and_the_same_by_service_and_by_parameter(rig, driver):
    driver.hold(HERE)
    rig.until(lambda: rig.call("slam/localization_only", True).success)
    assert value_of(rig, "localization_only") is True
    rig.until(lambda: rig.value("mode") == "localisation")
    assert refusal(rig, "localization_only", False) is None
    rig.until(lambda: rig.value("mode") == "mapping")


def test_the_depth_limits_hold_from_the_next_frame(rig, driver):
    assert refusal(rig, "depth.max", 0.25) is None
    rig.says("nothing in view is within 0.05 to 0.25 m", lambda: driver.send(HERE))
