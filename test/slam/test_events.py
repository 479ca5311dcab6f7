"""Single events of the random days. Each is drawn with several seeds, which vary its size and
speed, the building, and the robot's mount and errors."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from random_days import events
from random_days.building import Building, beyond
from random_days.day import Day, draw
from random_days.machine import Machine
from random_days.scoring import live_through
from random_days.script import Script, eased
from robot_scenarios import run
from scenarios import frames_of
from small_runs import SMALL, config

from cbknn_slam_core import Frame
from cbknn_slam_core.alignment.surfaces import Surfaces
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.synthetic import paint, path, rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.scene import Scene

QUICK = config(**{"mapping.steps": 1, "mapping.final_steps": 0})
SEEDS = range(3)


def day_with(event, seed, body="differential"):
    """A robot with wheels and an IMU turns round, and heads for a doorway."""
    rng = np.random.default_rng(seed)
    building, machine = Building(rng), Machine(rng)
    machine.body, machine.wheeled, machine.rate = body, True, 10
    machine.has_odometry = machine.has_imu = True
    machine.camera = SMALL
    inner = event is not events.lift
    room, side = next(
        (room, side)
        for room in building.rooms
        for side in range(4)
        if (beyond(room, side) in building.rooms) == inner
    )
    building.open(room, side)
    script, doorway = (
        Script((*building.centre(room), 0.5), 0.6, 1.2, 0.6),
        building.doorway(room, side),
    )
    script.wait(1)
    script.turn(np.pi)
    script.face(doorway)
    event(script, doorway, rng)
    script.move(building.centre(beyond(room, side) if inner else room))
    storeys = enumerate(script.storeys)
    boxes = [box for n, height in storeys for box in building.boxes(n, height, 0)]
    return Day(Scene(boxes), machine, script, seed)


def cut_short(seed, seconds):
    days = draw(seed)
    truth, count = days[-1].ground_truth, seconds * days[-1].machine.rate
    days[-1].ground_truth = Trajectory(truth.stamps[:count], truth.poses[:count])
    return days


def nothing(script, goal, rng):
    pass


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "event",
    [events.leader, events.door, events.passers_by, events.slip, events.carried],
)
def test_the_pose_stays_right(event, seed, tmp_path):
    outcome = live_through([day_with(event, seed)], tmp_path, QUICK)
    assert not outcome.misled.any() and outcome.covered.mean() > 0.95
    assert outcome.errors[-1] < 0.15 and outcome.sigmas[-1] < 0.3


@pytest.mark.parametrize("seed", SEEDS)
def test_wheels_that_spin_after_a_bump_are_found_out(seed, tmp_path):
    """What the robot has hit may blind it, and then the accelerometer alone carries the pose."""
    day = day_with(events.bump, seed)
    outcome = live_through([day], tmp_path, QUICK)
    spun = (
        np.abs(day.script.rolled[:, 0]).sum() - np.hypot(*np.diff(day.script.places[:, :2].T)).sum()
    )
    assert not outcome.misled.any() and outcome.covered.mean() > 0.95
    assert outcome.errors[-1] < spun / 3


@pytest.mark.parametrize("seed", SEEDS)
def test_another_storey_is_not_taken_for_the_first(seed, tmp_path):
    outcome = live_through([day_with(events.lift, seed)], tmp_path, QUICK)
    assert not outcome.misled.any() and not outcome.tracking[-10:].any()
    assert outcome.tracking[:30].mean() > 0.5


def test_a_gentle_lift_is_not_taken_for_a_knock(tmp_path):
    outcome = live_through(draw(6013), tmp_path, QUICK)
    assert not outcome.misled.any() and not outcome.tracking[-10:].any()


@pytest.mark.parametrize("seed", SEEDS)
def test_skid_steering_is_learnt_and_is_no_fault(seed):
    day = day_with(nothing, seed, "skid-steer")
    outcome = run(SMALL, frames_of(day), day.ground_truth, QUICK)
    report = outcome.slam.sensors()
    assert "odometry" in report.used and not report.faults
    assert 15 < report.errors["odometry_turn_scale_percent"] < 75
    assert outcome.distances.max() < 0.15


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1004, id="a corner of yesterday's map has a look-alike"),
        pytest.param(1007, id="a legged robot sways through its first turn"),
        pytest.param(1060, id="a slow mover"),
        pytest.param(1096, id="held still while carried"),
        pytest.param(4021, id="carried, with no IMU"),
    ],
)
def test_a_whole_day_is_not_misled(seed, tmp_path):
    outcome = live_through(draw(seed), tmp_path, QUICK)
    assert not outcome.misled.any() and outcome.covered.mean() > 0.95
    assert outcome.tracking[outcome.quiet].mean() > 0.5


@pytest.mark.parametrize(
    ("seed", "seconds"),
    [
        pytest.param(4081, 17, id="the faces of one mover outnumber the wheels and the IMU"),
        pytest.param(4087, 15, id="a door that is all the camera sees begins to swing"),
        pytest.param(6036, 31, id="such a door moves too slowly to show in its own fit"),
        pytest.param(7025, 34, id="what it runs into has no depth just before the bump"),
        pytest.param(7032, 19, id="the map's fit follows a mover that the IMU has outvoted"),
    ],
)
def test_a_scene_that_fools_the_camera_does_not_mislead(seed, seconds, tmp_path):
    outcome = live_through(cut_short(seed, seconds), tmp_path)
    assert not outcome.misled.any() and len(outcome.covered) > 0.9 * len(outcome.times)
    assert outcome.covered[-1]


def test_a_robot_that_wakes_before_a_plain_twin_of_a_mapped_piece_is_not_placed_there(tmp_path):
    assert np.isnan(live_through(cut_short(4027, 4), tmp_path).errors).all()


def test_a_base_that_stands_up_does_not_tilt_the_map():
    mount, times = path.pose((0.3, 0, 0.2), pitch=10), np.arange(40) / 10
    bases = np.tile(np.eye(4), (len(times), 1, 1))
    bases[:, 2, 3] = 0.25 * eased(times, 0.5, 3)
    views = (rooms.demo_room().view(SMALL, base @ mount) for base in bases)
    frames = [
        Frame(time, view.rgb, view.depth, T_base_camera=mount, T_odom_camera=mount)
        for time, view in zip(times, views, strict=True)
    ]
    outcome = run(SMALL, frames, Trajectory(times, bases @ mount), QUICK)
    assert outcome.distances[-1] < 0.02


def test_without_odometry_the_floor_outweighs_two_carts_that_keep_pace():
    mount, times = path.pose((0.1, 0, 0.6), pitch=25), np.arange(50) / 10
    bases = se3.exp(np.outer(0.4 * times, np.eye(6)[0]))
    floor, frames = Box((-1, -3, -0.1), (8, 3, 0), paint.planks), []
    for time, base in zip(times, bases, strict=True):
        x = 0.4 * max(time - 1.5, 0)
        carts = [
            Box((x, y, 0), (x + 3.1, y + 0.1, 1.2), paint.patchwork, seed)
            for seed, y in ((2, -0.85), (4, 0.75))
        ]
        view = Scene([floor, *carts]).view(SMALL, base @ mount)
        frames.append(Frame(time, view.rgb, view.depth, T_base_camera=mount))
    assert run(SMALL, frames, Trajectory(times, bases @ mount), QUICK).distances[-1] < 0.1


def test_one_pitched_sample_of_odometry_leaves_the_base_on_the_ground():
    day = day_with(nothing, 0)
    frames = list(frames_of(day))
    pitch = se3.exp(np.radians(0.25) * np.eye(6)[3])
    frames[5] = replace(frames[5], T_odom_camera=frames[5].T_odom_camera @ pitch)
    snapshot = run(SMALL, frames, day.ground_truth, QUICK).slam.snapshot()
    assert snapshot.attitudes[max(snapshot.ids())].foot is not None


def test_no_frame_waits_for_the_garbage_collector():
    day = day_with(events.passers_by, 0)
    gc.collect()
    gc.disable()
    try:
        run(SMALL, frames_of(day), day.ground_truth, QUICK)
        assert sum(type(each) is Surfaces for each in gc.get_objects()) < 20
    finally:
        gc.enable()
