"""No confident wrong pose, and no damaged map; benchmarks/robustness.py has the long forms."""

from dataclasses import replace

import numpy as np
import pytest
import surveys
import trust_scenarios
from robot_scenarios import run, without
from scenarios import frames_of
from small_runs import SMALL, config, demo, demo_frames

from cbknn_slam_core import Frame, Slam, State
from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic import path, rooms, sites
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.drive import Drive
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_core.io.synthetic.sequence import SyntheticSequence, with_noise
from cbknn_slam_core.mapping.keyframe_context import Agreement
from cbknn_slam_core.mapping.placement import Placement
from cbknn_slam_core.recognition.verifier import PoseBelief

QUICK = config(**{"mapping.steps": 1, "mapping.final_steps": 0})


@pytest.mark.parametrize("case", ["covered", "covered, with odometry", "localising"])
def test_no_pose_is_in_the_twin_room(case):
    figures = trust_scenarios.twin_room(case, QUICK, SMALL, rate=7.5)
    assert figures["in_the_wrong_place"] == 0
    assert figures["share_posed"] > (0.4 if case == "covered" else 0.99)


def test_the_twin_room_would_fool_a_verifier_that_ignored_the_uncertainty(monkeypatch):
    monkeypatch.setattr(PoseBelief, "allows", lambda *_: True)
    assert trust_scenarios.twin_room("covered", QUICK, SMALL, rate=7.5)["in_the_wrong_place"] > 20


def test_identical_aisles_stay_apart_through_darkness():
    figures = trust_scenarios.aisles(1, QUICK, SMALL)
    assert figures["share_posed"] == 1 and figures["worst_cm"] < 25


def test_a_robot_that_was_carried_off_is_found_and_its_map_is_unharmed():
    figures = trust_scenarios.carried(QUICK, SMALL)
    assert figures["seconds_to_find"] < 3 and figures["wrong_while_tracking"] == 0
    assert figures["stray_share"] < 0.03


@pytest.mark.parametrize("joins", [False, True])
def test_a_false_loop_is_taken_back(joins):
    figures = trust_scenarios.false_loop(True, QUICK, SMALL, joins)
    assert figures["false_loops_closed"] == figures["switched_off"] == 1 and figures["end_cm"] < 5
    assert figures["ate_cm"] < 3 and figures["stray_share"] < 0.03


@pytest.mark.parametrize(
    ("joins", "seconds", "finishes"), [(False, 0, False), (True, 0, True), (True, 3, False)]
)
def test_a_false_loop_is_taken_back_after_a_save_and_a_load(joins, seconds, finishes):
    figures = trust_scenarios.false_loop(True, QUICK, SMALL, joins, seconds, finishes)
    assert figures["false_loops_closed"] == figures["switched_off"] == 1 and figures["end_cm"] < 5
    assert figures["worst_keyframe_cm"] < 5 and figures["stray_share"] < 0.03


def test_a_true_loop_that_was_saved_open_is_proven_the_next_day(tmp_path):
    scene, route = sites.corridor_building(), sites.corridor_loop()
    robot = Robot(speed=1, turn_rate=90)
    drive = Drive(scene, route, replace(robot, slip=((9, 10),)), dark=((8, 12),), camera=SMALL)
    frames = without("R_gyro_camera", "acceleration")(list(frames_of(drive)))
    first = run(SMALL, frames, drive.ground_truth, QUICK).slam
    assert [loop.on for loop in first.snapshot().loops] == [True]
    first.save(tmp_path / "map")
    drive = Drive(scene, route, robot, camera=SMALL, seed=2)
    second = run(
        SMALL, frames_of(drive), drive.ground_truth, QUICK, lambda x: x.load(tmp_path / "map")
    )
    assert second.slam.snapshot().loops == () and second.figures()["worst_cm"] < 5


def test_a_false_alarm_of_being_carried_off_does_not_cost_the_loop(monkeypatch):
    """The map contradicts every view of the last five seconds, until the loop is closed."""
    robot = Robot(speed=1, turn_rate=90, slip=((9, 10),))
    scene, route = sites.corridor_building(), sites.corridor_loop()
    drive = Drive(scene, route, robot, dark=((8, 12),), camera=SMALL)
    frames = without("R_gyro_camera", "acceleration")(list(frames_of(drive)))
    alarm, align = frames[-1].stamp - 5, Placement._align

    def contradicted(placement, context, aligner):
        if context.job.deskewed.stamp < alarm or placement._map.loops:
            return align(placement, context, aligner)
        placement._trust.interrupt()
        return Agreement.CONTRADICTED

    monkeypatch.setattr(Placement, "_align", contradicted)
    figures = run(SMALL, frames, drive.ground_truth, QUICK).figures()
    assert figures["loops"] == 1 and figures["ate_cm"] < figures["online_ate_cm"] / 2


@pytest.fixture(scope="module")
def yesterday(tmp_path_factory):
    saved = tmp_path_factory.mktemp("maps") / "map.cbknn"
    trust_scenarios.map_before_the_move(saved, QUICK, SMALL)
    return saved


@pytest.mark.parametrize(
    ("shift", "localises"), [((0, 0), False), ((0, 0.6), False), ((-0.3, 0), True)]
)
def test_a_robot_that_wakes_before_shelves_is_unsure_until_the_room_has_spoken(
    yesterday, shift, localises
):
    figures = trust_scenarios.moved_shelves(yesterday, shift, QUICK, SMALL, localises=localises)
    assert not figures["first_tracking"] and figures["first_sigma_cm"] > 75
    assert figures["share_tracking"] > 0.3 and figures["misled"] == 0
    assert figures["end_cm"] < 2 and figures["last_sigma_cm"] < 5
    assert figures["worst_keyframe_cm"] < 2


def test_moved_shelves_do_not_drag_a_sound_pose(yesterday):
    figures = trust_scenarios.moved_shelves(yesterday, (0, 0.2), QUICK, SMALL, facing=False)
    assert figures["first_sigma_cm"] < 5 and figures["worst_cm"] < 3


def test_a_person_who_fills_half_the_view_is_not_followed_and_leaves_no_ghost():
    for figures in trust_scenarios.person(demo_frames()[:190:2], SMALL, 10, QUICK).values():
        assert figures["share_posed"] == 1 and figures["worst_cm"] < 10
        assert figures["worst_tracking_cm"] < 2
        assert figures["ghost_share"] < 0.02


@pytest.mark.parametrize("appears", [-1.0, 3.0])
def test_a_robot_does_not_follow_the_person_ahead_in_a_bare_corridor(appears):
    """They step in, or have stood there all along, and walk off at the robot's own speed."""
    y, speed, sets_off = sites.CORRIDOR_Y, 0.6, 3.0
    standing = Box((1.7, y - 0.25, 0), (2.0, y + 0.25, 1.7), lifetime=(appears, sets_off))
    low, high = (np.subtract(x, (speed * sets_off, 0, 0)) for x in (standing.low, standing.high))
    walking = Box(tuple(low), tuple(high), velocity=(speed, 0, 0), lifetime=(sets_off, 99))
    scene = sites.corridor_building().with_boxes(standing, walking)
    drive = Drive(scene, [(-0.9, y), (3.5, y)], Robot(speed=speed), camera=SMALL)
    outcome = run(SMALL, frames_of(drive), drive.ground_truth, QUICK)
    assert outcome.figures()["worst_cm"] < 15
    x, across, z = outcome.slam.gaussians().means.numpy().T
    assert np.mean((x > 2.5) & (x < 5) & (np.abs(across - y) < 0.4) & (z > 0.2) & (z < 1.7)) < 0.01


@pytest.mark.parametrize("box_frames", [2, 30])
def test_a_cut_to_a_near_wall_is_not_taken_for_a_box_that_was_in_view(box_frames):
    room, here = rooms.demo_room(), path.pose((-1.3, 0.1, 0.5), pitch=12)
    views = [room.view(SMALL, here)] * 15
    views += [room.with_boxes(Box((-0.3, -0.2, 0), (0, 0.2, 1.7))).view(SMALL, here)] * box_frames
    wall = room.view(SMALL, path.pose((1.7, -1.3, 0.5), pitch=12))
    with Slam(SMALL, QUICK) as slam:
        for n, view in enumerate(views):
            slam.process(Frame(n / 30, view.rgb, view.depth))
        slam.localization_only, start = True, len(views) / 30
        states = [
            slam.process(Frame(start + n / 10, wall.rgb, wall.depth)).state for n in range(40)
        ]
    assert State.TRACKING not in states and states[-1] == State.LOST


@pytest.mark.parametrize("box_frames", [1, 10])
def test_a_strip_of_floor_under_a_wall_that_seems_to_move_keeps_no_pose(box_frames):
    here, box = path.pose((-1.3, 0.1, 0.5), pitch=12), Box((-0.3, -0.2, 0), (0, 0.2, 1.7))
    views = [surveys.room().view(SMALL, here)] * 15
    views += [surveys.room().with_boxes(box).view(SMALL, here)] * box_frames
    wall = surveys.room().view(SMALL, path.pose((-1.7, -1.1, 0.5), yaw=180, pitch=12))
    with Slam(SMALL, QUICK) as slam:
        for n, view in enumerate([*views, *[wall] * 70]):
            slam.localization_only = view is wall
            state = slam.process(Frame(n / 30, view.rgb, view.depth)).state
    assert state == State.LOST


def test_what_has_stopped_for_good_enters_the_map():
    box = Box((-0.3, 0.6, 0), (0.3, 0.9, 1.6), seed=3, lifetime=(1, 99))
    pose = path.pose((0.0, -0.3, 1.3), yaw=90, pitch=15)
    sequence = SyntheticSequence(
        rooms.demo_room().with_boxes(box), path.still(pose), 90, camera=SMALL
    )
    outcome = run(SMALL, frames_of(sequence), sequence.ground_truth, QUICK)
    assert outcome.distances.max() < 0.02
    assert outcome.slam.render(pose).depth[60, 80] == pytest.approx(0.93, abs=0.05)


@pytest.mark.parametrize("diverging", [False, True])
def test_a_pose_that_the_map_does_not_confirm_leaves_it_alone(monkeypatch, diverging):
    frames, predict, fine = demo_frames()[:40], Placement.predict, Aligner.fine

    def run_off(aligner, image, references, start, prior=None):
        """Only the tracker gives a prior."""
        turned = start @ np.diag([-1.0, 1, -1, 1])
        return fine(aligner, image, references, start if prior else turned, prior)

    with Slam(SMALL, QUICK) as slam:
        slam.start_at(demo().ground_truth.poses[0])
        for frame in frames:
            slam.process(frame)
        slam.finish()
        before, shift = slam.gaussians().packed(), np.eye(4)
        shift[:3, 3] = 0.3, 0, 0.5
        monkeypatch.setattr(Placement, "predict", lambda *x: predict(*x) @ shift)
        monkeypatch.setattr(Aligner, "fine", run_off if diverging else fine)
        for frame in demo_frames()[40:48]:
            slam.process(frame)
        monkeypatch.undo()
        assert np.array_equal(slam.gaussians().packed(), before)


def test_repeated_stamps_do_no_harm():
    """The images have a shutter to undo, which takes the true velocity."""
    frames = [
        replace(frame, depth_stamp=frame.stamp + 0.02, depth=demo().scene.view(SMALL, pose).depth)
        for frame, pose in zip(
            demo_frames()[:90],
            path.handheld(path.through(rooms._DEMO_WAYPOINTS))(np.arange(90) / 30 + 0.02),
            strict=True,
        )
    ]
    truth = Trajectory(demo().ground_truth.stamps[:90], demo().ground_truth.poses[:90])
    clean, repeated = (
        run(SMALL, x, truth, QUICK) for x in (frames, trust_scenarios.with_repeated_stamps(frames))
    )
    assert repeated.distances.max() < clean.distances.max() + 0.003
    speeds = [[np.linalg.norm(r.velocity) for r in x.results[3:]] for x in (clean, repeated)]
    np.testing.assert_allclose(*speeds, atol=0.1)


@pytest.mark.parametrize(
    ("camera", "settings", "inherits"),
    [
        (SMALL, {}, True),
        (replace(SMALL, fx=130.5), {}, False),
        (SMALL, {"tracking.rolling_shutter": False}, False),
    ],
)
def test_a_maps_shutter_timing_serves_only_its_own_camera(camera, settings, inherits, tmp_path):
    timing, truth = np.array([0.03, 0.03, -0.01]), demo().ground_truth
    slam = run(SMALL, demo_frames()[:20], truth, QUICK).slam

    def with_timing(map):
        for id, keyframe in map.keyframes.items():
            map.keyframes[id] = replace(keyframe, shutter=replace(keyframe.shutter, timing=timing))

    slam._mapper.read(with_timing)
    slam._mapper._publish()
    slam.save(tmp_path / "map")
    with Slam(camera, QUICK.updated(settings)) as slam:
        slam.load(tmp_path / "map")
        slam.localization_only = True
        for frame in demo_frames()[:15]:
            slam.process(frame)
        np.testing.assert_array_equal(slam._front_end._tracker._timing, inherits * timing)


def test_a_person_before_the_real_desk(data_dir):
    """They come in on the side that the camera turns to, where it has seen no free space."""
    sequence = open_input(data_dir / "rgbd_dataset_freiburg1_desk")
    frames = list(frames_of(sequence, range(380)))
    for figures in trust_scenarios.person(frames, sequence.camera, 150, config()).values():
        assert figures["worst_tracking_cm"] < 5 and figures["end_cm"] < 2
        assert figures["share_posed"] > 0.9 and figures["ghost_share"] < 0.02


def test_a_crate_set_before_a_parked_camera_is_part_of_the_room_from_then_on():
    """It is missing from the tracker's keyframe, and strains every alignment."""
    pose, random = path.pose((1.0, -0.9, 0.8), yaw=350, pitch=12), np.random.default_rng(0)
    room = rooms.demo_room()
    before = room.view(SMALL, pose)
    after = room.with_boxes(Box((2.0, -1.3, 0), (2.3, -0.9, 0.7), seed=3)).view(SMALL, pose)
    crate, shown = after.depth < before.depth - 0.1, []
    with Slam(SMALL, QUICK) as slam:
        for n, view in enumerate([before] * 10 + [after] * 150):
            slam.process(Frame(n / 30, *with_noise(view, random)[:2]))
            if n >= 70 and n % 10 == 0:
                slam.blocks()  # which waits for the mapper
                glance = slam.snapshot().surveys[0].glances[-1]
                shown.append((glance.millimetres[crate] > 0).mean())
    assert min(shown) > 0.9
