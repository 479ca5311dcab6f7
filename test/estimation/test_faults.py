"""When a sensor is blamed."""

import numpy as np
import pytest

from cbknn_slam_core import Config
from cbknn_slam_core.estimation.sensors.models import SIZE
from cbknn_slam_core.estimation.sensors.suite import ODOMETRY, Sensors

STEP = 0.04 * np.eye(6)[2]


def drive(sensors, seconds, overstated=1):
    for _ in range(round(10 * seconds)):
        sensors.monitors[ODOMETRY].record(0.1, overstated * STEP, STEP, overstated == 1)


def faults(sensors):
    return sensors.report(np.zeros(SIZE), np.ones(SIZE)).faults


def test_brief_disagreements_do_not_add_up_to_a_slip():
    sensors = Sensors(Config())
    drive(sensors, 3)
    for _ in range(10):
        sensors.note((), {ODOMETRY: 0.1}, (), 0.1)
    assert not faults(sensors)
    sensors.note((), {ODOMETRY: 0.8}, (), 0.1)
    assert [fault[:18] for fault in faults(sensors)] == ["the wheels slipped"]


@pytest.mark.parametrize(("seconds", "blamed"), [(4.5, False), (8, True)])
def test_odometry_that_misses_the_way_is_faulty_only_if_that_outlasts_being_carried(
    seconds, blamed
):
    sensors = Sensors(Config())
    drive(sensors, seconds, overstated=0.1)
    assert sensors.monitors[ODOMETRY].broken == blamed
    assert any("give them in metres" in fault for fault in faults(sensors)) == blamed
