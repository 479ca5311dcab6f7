"""The random days are physically possible, and are scored as the manual says."""

from functools import cache

import numpy as np
import pytest
from random_days.day import draw
from random_days.machine import BODIES
from random_days.scoring import Outcome
from random_days.script import HZ, Z

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.sequence import FIRST_STAMP


@cache
def days():
    return [draw(seed)[-1] for seed in range(40)]


def with_event(kind):
    """Wheeled robots with both sensors, each with the stamps of an event of that kind."""
    found = [
        (day, FIRST_STAMP + event.start, FIRST_STAMP + event.end)
        for day in days()
        for event in day.script.events
        if event.kind == kind and day.machine.wheeled
        if day.machine.has_odometry and day.machine.has_imu
    ]
    assert found
    return found


def test_every_body_and_kind_of_event_comes_up():
    assert {day.machine.body for day in days()} == set(BODIES)
    kinds = {event.kind for day in days() for event in day.script.events}
    assert kinds == {"passers-by", "leader", "slip", "bump", "carried", "darkness", "door", "lift"}


def test_a_seed_gives_the_same_day_again():
    first, again = days()[3].read(50), draw(3)[-1].read(50)
    np.testing.assert_equal(vars(first), vars(again))


def test_no_camera_passes_through_the_building_or_jumps():
    for day in days():
        positions = day.ground_truth.poses[:, :3, 3]
        assert day.scene.distance(positions[::5]).min() > 0.05
        assert np.linalg.norm(np.diff(positions, axis=0), axis=1).max() * day.machine.rate < 2.5


def test_the_wheels_miss_being_carried():
    for day, start, end in with_event("carried"):
        truth, wheels = (
            se3.distance(se3.inverse(each.near(start)) @ each.near(end))
            for each in (day.ground_truth, day.sensors.odometry)
        )
        assert wheels < 0.01 and truth > 0.1


def test_the_accelerometer_feels_a_lift():
    for day, start, end in with_event("lift"):
        stamps, felt = day.sensors.imu[:, 0], np.linalg.norm(day.sensors.imu[:, 4:], axis=1)
        riding = felt[(start + 1 < stamps) & (stamps < end - 1)]
        rise = np.cumsum(np.cumsum(riding - riding.mean())) / HZ**2
        assert rise[-1] == pytest.approx(day.script.places[-1, Z], abs=0.3)


def test_only_a_confident_and_wrong_frame_is_misled():
    errors = np.array([0.5, 0.5, 0.5, 0.09, np.nan])
    sigmas = np.array([0.1, 0.1, 0.2, 0.01, np.nan])
    tracking = np.array([True, False, True, True, False])
    outcome = Outcome(np.arange(5), errors, sigmas, tracking, np.ones(5, bool))
    assert outcome.misled.tolist() == [True, False, False, False, False]
    assert outcome.covered.tolist() == [False, False, True, False]
