import numpy as np
import pytest

from cbknn_slam_core.estimation.inertial import ImuIntegrator, up_direction
from cbknn_slam_core.geometry import se3


def turning(stamps, acceleration=(0, 0, 9.8)):
    return np.array([(stamp, 0, 0, 2 * stamp, *acceleration) for stamp in stamps])


def readings(samples, stamps):
    integrator = ImuIntegrator()
    return [integrator.advance(samples, stamp) for stamp in stamps]


def test_the_gyro_is_integrated_between_frames():
    first, _, last = readings(turning(np.arange(0, 1.2, 0.005)), (0.101, 0.5, 1.003))
    expected = se3.exp(np.array([0, 0, 0, 0, 0, 1.003**2 - 0.101**2]))
    assert first.attitude.T @ last.attitude == pytest.approx(expected[:3, :3], abs=1e-5)


def test_the_acceleration_is_the_mean_since_the_last_frame():
    samples = turning(np.arange(0, 1, 0.01))
    samples[:, 4] = samples[:, 0]
    assert [each.acceleration[0] for each in readings(samples, (0.2, 0.6))] == pytest.approx(
        [0.2, 0.4]
    )


def test_a_gap_gives_no_reading():
    found = readings(
        turning(np.r_[0:0.3:0.01, 0.6:1:0.01]), (-1, 0.1, 0.2, 0.45, 0.48, 0.7, 0.8, 2)
    )
    assert [index for index, each in enumerate(found) if each.attitude is not None] == [2, 6]


def test_an_accelerometer_without_a_gyro_is_still_read():
    samples = turning(np.arange(0, 1, 0.01))
    samples[:, 1:4] = np.nan
    attitude, acceleration = readings(samples, (0.2, 0.3))[1]
    assert attitude is None
    assert acceleration == pytest.approx([0, 0, 9.8])


def test_only_a_plausible_acceleration_is_gravity():
    stamps = np.arange(0, 1, 0.01)
    assert up_direction(turning(stamps), 0.9) == pytest.approx([0, 0, 9.8])
    assert up_direction(turning(stamps), 5) is None
    assert up_direction(turning(stamps, (0, 0.1, 0.2)), 0.9) is None  # gravity was removed


def test_samples_that_share_a_stamp_change_nothing():
    stamps = np.arange(0, 1, 0.01)
    once, twice = (readings(turning(x), (0.2, 0.3))[1] for x in (stamps, stamps.repeat(2)))
    assert twice.attitude == pytest.approx(once.attitude)
    assert twice.acceleration == pytest.approx(once.acceleration)
