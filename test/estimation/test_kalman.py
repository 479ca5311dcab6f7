import numpy as np
import pytest

from cbknn_slam_core.estimation.kalman import Belief, Measurement
from cbknn_slam_core.estimation.sensors import models


@pytest.mark.parametrize("rows", [0, 1, 6])
def test_an_update_adds_information(rows):
    random = np.random.default_rng(rows).normal
    root, H = random(size=(9, 9)), random(size=(rows, 9))
    prior = Belief(random(size=9), root @ root.T + np.eye(9))
    measurement = Measurement(H, random(size=rows), 0.5 * np.eye(rows))
    posterior, distance = prior.given(measurement)
    covariance = np.linalg.inv(np.linalg.inv(prior.covariance) + 2 * H.T @ H)
    innovation = measurement.value - H @ prior.mean
    np.testing.assert_allclose(posterior.covariance, covariance, atol=1e-9)
    np.testing.assert_allclose(posterior.mean, prior.mean + 2 * covariance @ H.T @ innovation)
    spread = H @ prior.covariance @ H.T + measurement.covariance
    assert distance == pytest.approx(innovation @ np.linalg.solve(spread, innovation))


def test_a_measurement_of_another_size_is_refused():
    with pytest.raises(ValueError, match="size"):
        Belief(np.zeros(3), np.eye(3)).given(Measurement(np.eye(2), np.zeros(2), np.eye(2)))


@pytest.mark.parametrize(("slip", "bounded"), [(0.28, True), (0.08, False)])
def test_a_robot_that_is_held_up_is_slower_than_its_wheels(slip, bounded):
    belief = Belief(np.zeros(models.SIZE), np.diag(models.FIRST_DEVIATIONS**2))
    belief.mean[6] = 0.5
    step = models.Step(0.1, (np.eye(4), np.eye(4)), 0.03 * np.eye(6)[0], None, True)
    speed = models.stuck(belief, step, np.array([slip, 0, 0])).mean[6]
    assert speed < 0.1 if bounded else speed == 0.5


@pytest.mark.parametrize("rolled", [0, 1e-15, 2e-4])
def test_a_robot_that_is_carried_is_not_held_to_its_resting_wheels(rolled):
    belief = Belief(np.zeros(models.SIZE), np.diag(models.FIRST_DEVIATIONS**2))
    belief.mean[6] = 0.5
    step = models.Step(0.1, (np.eye(4), np.eye(4)), rolled * np.eye(6)[0], None, True)
    for slip in (-0.5, 0.5):
        assert models.stuck(belief, step, np.array([slip, 0, 0])).covariance[6, 6] > 0.2**2
