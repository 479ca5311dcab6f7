import numpy as np
import pytest

from cbknn_slam_core.estimation.sensors.faults import SensorMonitor


def test_brief_disagreements_do_not_add_up_to_a_slip():
    monitor, step = SensorMonitor("odometry", ("distances",)), 0.04 * np.eye(6)[2]

    def drive(slipping):
        monitor.outvote()
        for n in range(30):
            monitor.record(0.1, step * (2 if n < slipping else 1), step)

    for _ in range(10):
        drive(1)
    assert monitor.slipped_seconds == pytest.approx(0.1)
    drive(8)
    assert monitor.slipped_seconds == pytest.approx(0.8)
