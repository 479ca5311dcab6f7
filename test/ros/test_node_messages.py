"""The conversions that bypass a library for speed, against that library."""

from types import SimpleNamespace

import numpy as np
import pytest
from geometry_msgs.msg import Pose, Quaternion
from rclpy.serialization import serialize_message
from scipy.spatial.transform import Rotation

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.sensors.streams import imu_row
from cbknn_slam_ros.inputs.imu_input import read_serialised
from cbknn_slam_ros.messages import imu_message, matrix_of, pose_message
from cbknn_slam_ros.runtime import problems


@pytest.mark.parametrize("length", range(10))
def test_a_serialised_imu_reads_as_its_message(length):
    message = imu_message([1_700_000_000.25, 1, 2, 3, 4, 5, 6], "x" * length)
    message.linear_acceleration_covariance[0] = -(length % 2)
    frame, row = read_serialised(serialize_message(message))
    assert frame == b"x" * length
    np.testing.assert_array_equal(row, imu_row(message))
    assert np.isnan(row[4]) == length % 2


@pytest.mark.parametrize("q", [(0, 0, 0, 1), (0, 0, 0, -2), (0, 1, 0, 0), (1, -2, 3, -4)])
def test_quaternions_agree_with_scipy(q):
    pose = Pose(orientation=Quaternion(**dict(zip("xyzw", map(float, q), strict=True))))
    pose.position.y = 2.0
    T = se3.compose(Rotation.from_quat(q).as_matrix(), np.array([0, 2, 0]))
    np.testing.assert_allclose(matrix_of(pose), T, atol=1e-12)
    back = pose_message(T).orientation
    assert abs(np.dot([back.x, back.y, back.z, back.w], q)) == pytest.approx(np.linalg.norm(q))


def test_a_problem_that_comes_and_goes_is_logged_once_a_period(monkeypatch):
    clock, logged = SimpleNamespace(), []
    monkeypatch.setattr(problems, "time", SimpleNamespace(monotonic=lambda: clock.now))
    logger = SimpleNamespace(warning=lambda _: logged.append(clock.now))
    known = problems.Problems(SimpleNamespace(get_logger=lambda: logger))
    for clock.now in range(0, 200, 30):
        known.report("weak", log_period=120)
        assert [each.text for each in known.current()] == ["weak"]
    assert logged == [0, 120]
