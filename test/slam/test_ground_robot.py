"""Short drives with a very small camera; benchmarks/robustness.py has the long forms."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from robot_scenarios import CAMERA_ALONE, DAMAGES, localising, misplaced, run, without
from scenarios import frames_of
from small_runs import SMALL, config

from cbknn_slam_core import InputError, Slam, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.synthetic import furniture, paint, rooms, sites
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.drive import Drive
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.mapping.mapper import Mapper

TINY = SMALL.binned(2)
FAST = Robot(speed=0.6)
GREY = 200, 205, 200
QUICK = config(**{"mapping.steps": 1, "mapping.final_steps": 0})


@functools.cache
def in_the_room():
    drive = Drive(sites.corridor_building(), [(0, 0), (2.4, 0), 90, -120], FAST, camera=TINY)
    return drive, list(frames_of(drive))


@functools.cache
def damaged(name):
    drive, frames = in_the_room()
    damage = CAMERA_ALONE if name == "camera alone" else DAMAGES[name][0] if name else without()
    return run(TINY, damage(frames), drive.ground_truth, QUICK)


@functools.cache
def round_the_corridor():
    """Dark in the turn into the corridor."""
    robot = Robot(speed=1.0, turn_rate=90, slip=((2, 3),))
    route = sites.corridor_loop()
    drive = Drive(sites.corridor_building(), route, robot, dark=((11.5, 13.5),), camera=SMALL)
    return drive, list(frames_of(drive))


@pytest.mark.parametrize("lacks", [(), ("R_gyro_camera", "acceleration")])
def test_a_loop_with_a_bare_corridor_darkness_and_slipping_wheels(lacks):
    drive, frames = round_the_corridor()
    outcome = run(SMALL, without(*lacks)(frames), drive.ground_truth, QUICK)
    figures, sigmas = outcome.figures(), outcome.sigmas
    assert figures["share_posed"] == 1 and list(outcome.slam.trajectories()) == [0]
    assert figures["online_ate_cm"] < 8 and figures["ate_cm"] < 5
    assert figures["worst_height_cm"] < 2
    assert figures["within_3_sigma"] > 0.95
    assert figures["rms_sigma_cm"] < 3 * figures["rms_error_cm"] + 3
    assert figures["loops"] >= 1 and sigmas[0] < sigmas[-1] < sigmas.max() / 2
    assert not outcome.tracking[round(11.6 * 15) : round(13.5 * 15)].any()
    assert 0.7 < outcome.slam.sensors().errors["odometry_outvoted_s"] < 2
    assert [fault[:18] for fault in outcome.slam.sensors().faults] == ["the wheels slipped"]


def test_the_accelerometer_notices_a_slip_in_the_dark():
    robot = replace(FAST, slip=((3, 4.5),))
    drive = Drive(rooms.building(), [(-1, 0), (2.5, 0)], robot, dark=((2.5, 5),), camera=TINY)
    frames = list(frames_of(drive))
    with_imu, wheels_only = (
        run(TINY, x, drive.ground_truth, QUICK) for x in (frames, without("acceleration")(frames))
    )
    assert with_imu.distances[74] < 0.08 and wheels_only.distances[74] > 0.4
    assert with_imu.figures()["within_3_sigma"] == 1


@pytest.mark.parametrize("seconds", [0.3, 1])
def test_without_an_imu_the_wheels_count_again_once_they_grip(seconds):
    robot = Robot(speed=0.3, slip=((2, 2 + seconds),))
    drive = Drive(rooms.building(), [(0, 0), (1.6, 0)], robot, camera=SMALL)
    frames = without("R_gyro_camera", "acceleration")(list(frames_of(drive)))
    errors = run(SMALL, frames, drive.ground_truth, QUICK).slam.sensors().errors
    assert errors["odometry_outvoted_s"] == pytest.approx(seconds, abs=0.25)


def test_a_straight_way_teaches_nothing_about_the_scale_of_turns():
    drive = Drive(rooms.building(), [(-2, 0), (2.5, 0)], FAST, camera=TINY)
    errors = run(TINY, frames_of(drive), drive.ground_truth, QUICK).slam.sensors().errors
    assert abs(errors["odometry_turn_scale_percent"]) < 5


def test_the_covariance_covers_a_first_heading_from_a_mount_that_is_turned():
    drive = Drive(rooms.building(), [(-2, 0), (2.5, 0)], FAST, camera=TINY)
    turn = se3.exp(np.radians(3) * np.eye(6)[5])
    error = se3.inverse(FAST.T_base_camera) @ turn @ FAST.T_base_camera
    with Slam(TINY, QUICK) as slam:
        for frame in frames_of(drive):
            mount, odometry = frame.T_base_camera @ error, frame.T_odom_camera @ error
            result = slam.process(replace(frame, T_base_camera=mount, T_odom_camera=odometry))
    truth = se3.inverse(drive.T_world_start) @ drive.ground_truth.poses[-1]
    sigma = np.sqrt(np.linalg.eigvalsh(result.covariance[:3, :3])[-1])
    assert 0.15 < se3.distance(se3.inverse(truth) @ result.T_world_camera) < 2 * sigma


def test_the_sensors_errors_are_estimated():
    report = damaged("").slam.sensors()
    assert set(report.used) == {"camera", "odometry", "gyro", "gravity", "ground"}
    assert report.faults == ()
    assert report.errors["odometry_scale_percent"] == pytest.approx(2, abs=1)
    assert report.errors["odometry_turn_scale_percent"] == pytest.approx(1, abs=1)
    assert report.errors["gyro_bias_deg_per_s"] == pytest.approx(0.21, abs=0.08)
    assert report.errors["mount_deg"] < 0.7


@pytest.mark.parametrize("name", DAMAGES)
def test_a_faulty_sensor_is_named_once_and_does_no_harm(name):
    outcome, words = damaged(name), DAMAGES[name][1]
    figures, alone = outcome.figures(), damaged("camera alone").figures()
    assert figures["share_posed"] == 1
    assert figures["ate_cm"] < alone["ate_cm"] + 0.2
    faults = outcome.slam.sensors().faults
    assert len(faults) == bool(words) and all(words in fault for fault in faults)


def test_a_late_gyro_does_not_outvote_wheels_and_wall_in_the_first_turn():
    drive = Drive(sites.corridor_building(), sites.corridor_loop(), camera=SMALL)
    frames = DAMAGES["gyro late"][0](list(frames_of(drive, range(300))))
    truth = Trajectory(drive.ground_truth.stamps[:300], drive.ground_truth.poses[:300])
    assert run(SMALL, frames, truth, QUICK).distances.max() < 0.1


def test_the_floor_does_not_tell_where_along_a_blank_wall_the_robot_is():
    floor = Box((-9, -9, -0.1), (9, 9, 0), paint.plain((180, 180, 180)))
    wall = Box((3, -9, 0), (3.1, 9, 3), paint.plain((220, 220, 210)))
    drive = Drive(Scene([floor, wall]), [(0, 0), (2.2, 0)], camera=SMALL)
    frames, planar = CAMERA_ALONE(list(frames_of(drive))), QUICK.updated({"planar": True})
    sigmas = run(SMALL, frames, drive.ground_truth, planar).sigmas
    assert (sigmas > 0.98 * np.maximum.accumulate(sigmas)).all()


def test_planar_holds_the_height_without_odometry():
    drive, frames = in_the_room()
    skew = np.linspace(1, 1.05, TINY.height, dtype=np.float32)[:, None]
    bare = without("T_odom_camera", "R_gyro_camera", "acceleration")(frames)
    bent = [replace(frame, depth=frame.depth * skew) for frame in bare]
    free, planar = (
        run(TINY, bent, drive.ground_truth, QUICK.updated({"planar": on})) for on in (False, True)
    )
    assert "ground" not in free.slam.sensors().used
    assert planar.figures()["worst_height_cm"] < 1.5 < free.figures()["worst_height_cm"]


def bare_room():
    walls = furniture.shell(5, 6, GREY, doors=())
    return Scene([replace(box, paint=paint.plain(GREY)) for box in walls])


@pytest.mark.parametrize(("y", "turn"), [(0.0, 90), (-0.3, -90)])
def test_without_odometry_the_pose_does_not_slide_along_a_blank_wall(y, turn):
    drive = Drive(bare_room(), [(-1, y), (1.7, y), turn], camera=SMALL)
    frames = without("T_odom_camera", "R_gyro_camera", "acceleration")(list(frames_of(drive)))
    outcome = run(SMALL, frames, drive.ground_truth, QUICK.updated({"planar": True}))
    assert outcome.distances.max() < 0.25


def test_a_robot_that_wakes_in_a_bare_room_is_not_placed_in_the_opposite_corner(tmp_path):
    mapped = Drive(bare_room(), [(0, 0), (0.3, 0.3), 20], FAST)
    slam = run(mapped.camera, frames_of(mapped), mapped.ground_truth, QUICK).slam
    slam.save(path := tmp_path / "map.cbknn")
    opposite = Drive(bare_room(), [(0, 0), (-0.3, -0.3), 20], FAST, seed=1)
    woken = run(mapped.camera, frames_of(opposite), opposite.ground_truth, QUICK, localising(path))
    assert np.isnan(woken.distances).all()


def on_a_surface(height, xs, wheeled):
    """Along the demo room, with the base at `height(x)`. Wheels know only how far they rolled."""
    slabs = [
        Box((x, -0.5, 0), (x + 0.06, 0.4, height(x + 0.03)), seed=1)
        for x in np.arange(-0.9, 2.4, 0.06)
    ]
    scene, mount = rooms.demo_room().with_boxes(*slabs[: wheeled * len(slabs)]), FAST.T_base_camera
    pitch = -np.arctan((height(xs + 0.2) - height(xs - 0.2)) / 0.4)
    bases = se3.exp(np.outer(pitch, np.eye(6)[4]))
    bases[:, 0, 3], bases[:, 2, 3] = xs, height(xs)
    rolled = np.r_[0, np.cumsum(np.hypot(np.diff(xs), np.diff(height(xs))))]
    odometry = se3.exp(np.outer(rolled, np.eye(6)[0])) if wheeled else bases
    truth, still = Trajectory(1000 + np.arange(len(xs)) / 15, bases @ mount), in_the_room()[1][0]
    frames = [
        replace(
            still,
            stamp=stamp,
            **dict(zip(("rgb", "depth"), scene.view(SMALL, T), strict=False)),
            T_odom_camera=wheels @ mount,
            R_gyro_camera=None,
            acceleration=None,
        )
        for stamp, T, wheels in zip(truth.stamps, truth.poses, odometry, strict=True)
    ]
    return run(SMALL, frames, truth, QUICK)


@pytest.mark.parametrize("wheeled", [True, False])
def test_a_ramp_is_climbed_and_only_wheels_are_held_to_the_floor(wheeled):
    outcome = on_a_surface(
        lambda x: np.clip((x + 1) / 12, 0, 0.15), np.linspace(-2, 1.6, 100), wheeled
    )
    assert outcome.figures()["worst_height_cm"] < 2.5
    assert outcome.slam.keyframe_trajectory().poses[-1, 2, 3] > 0.4
    level_again = se3.inverse(outcome.truth.poses[-1]) @ outcome.results[-1].T_world_camera
    assert np.degrees(se3.angle(level_again)) < 1
    floors = [x.floor for x in outcome.slam._mapper.read(lambda map: map.graph.attitudes).values()]
    assert floors[0] == 0 and (floors[-1] not in (None, 0) if wheeled else floors[-1] is None)


def test_a_mount_alone_starts_the_map_at_the_base():
    with Slam(TINY, QUICK) as slam:
        result = slam.process(in_the_room()[1][0])
    np.testing.assert_allclose(result.T_world_camera, FAST.T_base_camera)
    assert slam.levelled


@pytest.fixture(scope="module")
def mapped_eastward(tmp_path_factory):
    route = [(-1.8, -0.1), 50, -100, 50, (1.6, -0.1), 60, -120]
    drive = Drive(rooms.demo_room(), route, replace(FAST, turn_rate=90), camera=SMALL)
    outcome = run(SMALL, frames_of(drive), drive.ground_truth, QUICK)
    outcome.slam.save(path := tmp_path_factory.mktemp("maps") / "map.cbknn")
    return path, outcome.slam


def test_a_hint_gives_a_pose_at_once_which_the_walls_correct(mapped_eastward):
    route = [(0.9, -0.9), (0.9, 0.1), -40, 80]
    drive = Drive(rooms.demo_room(), route, FAST, dark=((0, 0.6),), camera=SMALL)
    hint = misplaced(drive.ground_truth.poses[0])
    outcome = run(
        SMALL, frames_of(drive), drive.ground_truth, QUICK, localising(mapped_eastward[0], hint)
    )
    first = outcome.results[0]
    np.testing.assert_allclose(first.T_world_camera, hint, atol=1e-9)
    assert first.state == State.DEGRADED and outcome.sigmas[0] > 0.4
    figures = outcome.figures()
    assert figures["share_posed"] == 1 and figures["within_3_sigma"] == 1
    assert figures["end_cm"] < 5 and outcome.sigmas[-1] < 0.1


def test_a_hints_covariance_is_used_and_checked(mapped_eastward):
    frame = replace(in_the_room()[1][0], depth=np.zeros((60, 80), np.float32))
    with Slam(TINY, QUICK) as slam:
        slam.load(mapped_eastward[0])
        with pytest.raises(InputError, match="covariance"):
            slam.hint(FAST.T_base_camera, np.full((6, 6), np.nan))
        slam.hint(FAST.T_base_camera, np.diag([4.0, 0, 0, 0, 0, 0]))
        assert np.sqrt(slam.process(frame).covariance[0, 0]) == pytest.approx(2, abs=0.01)


def test_the_floor_is_saved_with_the_map(mapped_eastward):
    path, original = mapped_eastward
    with Slam(SMALL, QUICK) as slam:
        slam.load(path)
        ours, theirs = (s._mapper.read(lambda map: map.graph.attitudes) for s in (slam, original))
    assert len(ours) > 5
    np.testing.assert_equal(*({k: vars(v) for k, v in x.items()} for x in (ours, theirs)))


def test_the_last_keyframe_before_dead_reckoning_reaches_the_mapper(monkeypatch):
    """The camera goes dark just after a keyframe, and sees again once the robot has turned."""
    drive, frames = in_the_room()
    jobs, process = [], Mapper.process
    monkeypatch.setattr(Mapper, "process", lambda *args: jobs.append(args[1]) or process(*args))
    chosen, truth = [], drive.ground_truth
    with Slam(TINY, QUICK) as slam:
        for frame in frames:
            turn = se3.angle(se3.inverse(truth.poses[0]) @ truth.near(frame.stamp))
            if len(chosen) == 8 and turn < np.radians(85):
                frame = replace(frame, rgb=0 * frame.rgb, depth=0 * frame.depth)
            if slam.process(frame).keyframe:
                chosen.append(frame.stamp)
        slam.finish()
    assert chosen[8] - chosen[7] > 2
    assert [job.frame.stamp for job in jobs if not job.still] == chosen
    assert slam.statistics().dropped_keyframes == 0
