"""The whole system on short synthetic runs; benchmarks/robustness.py has the long forms."""

import functools
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
import scenarios
from scenarios import ate_cm, posed
from small_runs import SMALL, config, demo, demo_frames, error_cm, run

from cbknn_slam_core import Camera, Config, Frame, InputError, Slam, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic import path, rooms
from cbknn_slam_core.io.synthetic.sequence import SyntheticSequence
from cbknn_slam_core.mapping import mapper, polish, worker
from cbknn_slam_core.mapping.editing import editor


@functools.cache
def short_run(**settings):
    return run(demo_frames()[:60], **settings)


def test_maps_the_room():
    slam, results = short_run()
    assert {result.state for result in results} == {State.TRACKING}
    assert error_cm(results).max() < 1.5
    assert ate_cm(slam.trajectories()[0], demo().ground_truth) < 0.4
    assert np.mean(np.abs(demo().scene.distance(slam.gaussians().means.numpy())) < 0.05) > 0.95
    view, frame = slam.render(results[25].T_world_camera), demo_frames()[25]
    assert np.abs(view.color.numpy() - frame.rgb / 255).mean() < 0.04


def test_covariance_covers_the_error_without_being_useless():
    _, results = short_run()
    errors = se3.log(se3.inverse(posed(results).poses) @ demo().ground_truth.poses[:60])
    deviations = np.sqrt([np.diag(result.covariance) for result in results])
    assert (np.abs(errors) < 3 * deviations).all()
    assert deviations.max() < 0.03


def test_lockstep_repeats_exactly_whatever_the_thread_count():
    (one, _), (three, _) = short_run(threads=1), short_run(threads=3)
    np.testing.assert_array_equal(one.trajectories()[0].poses, three.trajectories()[0].poses)
    np.testing.assert_array_equal(one.gaussians().packed(), three.gaussians().packed())


def test_cbknn_is_in_the_loop():
    plain, _ = short_run(**{"smoothing.position": False, "smoothing.color": False})
    assert not np.allclose(
        plain.trajectories()[0].poses, short_run()[0].trajectories()[0].poses, atol=1e-6
    )


def test_live_never_waits_for_a_stuck_mapper(monkeypatch):
    go, process = threading.Event(), mapper.Mapper.process
    monkeypatch.setattr(mapper.Mapper, "process", lambda *args: go.wait(60) and process(*args))
    with Slam(SMALL, config(schedule="live")) as slam:
        slam.start_at(demo().ground_truth.poses[0])
        results = [slam.process(frame) for frame in demo_frames()[:60]]
        assert slam.statistics().keyframes == len(slam.snapshot().keyframes) == 0
        chosen = sum(result.keyframe for result in results[:-1])
        assert slam.statistics().dropped_keyframes == chosen - worker.MAX_BACKLOG > 0
        go.set()
        slam.finish()
    assert error_cm(results).max() < 3
    assert slam.statistics().gaussians > 1000


def test_no_keyframe_counts_as_dropped_while_localising(monkeypatch, tmp_path):
    short_run()[0].save(tmp_path / "map")
    go, process = threading.Event(), mapper.Mapper.process
    monkeypatch.setattr(mapper.Mapper, "process", lambda *args: go.wait(60) and process(*args))
    with Slam(SMALL, config(schedule="live")) as slam:
        slam.load(tmp_path / "map")
        slam.localization_only = True
        there_and_back = enumerate([*demo_frames()[:60], *demo_frames()[58::-1]])
        chosen = sum(slam.process(replace(f, stamp=n / 30)).keyframe for n, f in there_and_back)
        go.set()
    assert chosen > worker.MAX_BACKLOG + 1
    assert slam.statistics().dropped_keyframes == 0


@pytest.mark.parametrize("promised", [False, True])
def test_keyframes_are_trained_at_once_unless_a_last_pass_is_promised(monkeypatch, promised):
    steps, train = [], editor.train
    monkeypatch.setattr(editor, "train", lambda *x, **y: steps.append(1) or train(*x, **y))
    with Slam(SMALL, Config(device="cpu")) as slam:
        if promised:
            slam.expect_finish()
        for frame in demo_frames()[:5]:
            slam.process(frame)
    assert bool(steps) != promised


def test_an_interrupted_last_pass_ends_early(monkeypatch):
    steps, train, main = [], polish.train, threading.get_ident()

    def interrupting(*arguments, **options):
        steps.append(1)
        if len(steps) == 3:
            signal.pthread_kill(main, signal.SIGINT)
        return train(*arguments, **options)

    monkeypatch.setattr(polish, "train", interrupting)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    settings = config(**{"mapping.final_steps": 10_000})
    with pytest.raises(KeyboardInterrupt), Slam(SMALL, settings) as slam:
        for frame in demo_frames()[:5]:
            slam.process(frame)
        slam.finish()
    signal.signal(signal.SIGINT, usual)
    assert len(steps) < 10_000


def test_a_failing_mapper_stops_the_run_and_leaves_a_map_to_save(monkeypatch, tmp_path):
    with Slam(SMALL, config()) as slam:
        for frame in demo_frames()[:10]:
            slam.process(frame)
        monkeypatch.setattr(editor, "seeds", lambda *_: (_ for _ in ()).throw(MemoryError("full")))
        with pytest.raises(MemoryError):
            for frame in demo_frames()[10:40]:
                slam.process(frame)
        slam.save(tmp_path / "map")
        slam.load(tmp_path / "map")
        assert slam.statistics().gaussians > 1000


def test_the_caller_may_reuse_its_buffers():
    first = demo_frames()[0]
    rgb, depth = first.rgb.copy(), first.depth.copy()

    def refilled():
        for frame in demo_frames()[:60]:
            rgb[:], depth[:] = frame.rgb, frame.depth
            yield Frame(frame.stamp, rgb, depth)

    ours, theirs = run(refilled())[0].submaps(), short_run()[0].submaps()
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(a.full_frame()[1], b.full_frame()[1])
        np.testing.assert_array_equal(a.T_world_keyframe, b.T_world_keyframe)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rgb": np.zeros((5, 5, 3), np.uint8)}, "colour"),
        ({"depth": np.ones((120, 160), np.uint16)}, "float metres"),
        ({"stamp": np.nan}, "stamps"),
        ({"depth_stamp": 0.0}, "stamps"),
        ({"T_odom_camera": 2 * np.eye(4)}, "rotation"),
    ],
)
def test_a_bad_frame_is_refused_and_harms_nothing(change, cause):
    with Slam(SMALL, config()) as slam:
        slam.process(demo_frames()[0])
        with pytest.raises(InputError, match=cause):
            slam.process(replace(demo_frames()[1], **change))
        assert slam.process(demo_frames()[2]).state == State.TRACKING


def test_an_image_too_small_to_track_is_refused():
    with pytest.raises(InputError, match="too small"):
        Slam(Camera(10, 10, 4, 4, 8, 8))


def noise_like(frame, seed):
    rng = np.random.default_rng(seed)
    depth = rng.uniform(0.5, 4, frame.depth.shape).astype(np.float32)
    return replace(frame, rgb=rng.integers(0, 256, frame.rgb.shape, np.uint8), depth=depth)


def dark(frame, index):
    noise = np.random.default_rng(index).normal(6, 4, frame.rgb.shape)
    return replace(frame, rgb=(frame.rgb / 60 + noise).clip(0).astype(np.uint8))


def holed(frame, index):
    depth = frame.depth.copy()
    depth[:, 40:110], depth[::7], depth[:9] = np.nan, 0, np.inf
    return replace(frame, depth=depth)


HARDSHIPS = {
    "exposure jumps": lambda f, i: replace(
        f, rgb=(f.rgb * [0.4, 1.5][i // 8 % 2]).clip(0, 255).astype(np.uint8)
    ),
    "dark": dark,
    "depth holes": holed,
    "no depth": lambda f, i: replace(f, depth=0 * f.depth) if i < 30 else f,
}


@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_survives(hardship):
    frames = [
        HARDSHIPS[hardship](f, i) if 20 <= i < 50 else f for i, f in enumerate(demo_frames()[:70])
    ]
    _, results = run(frames)
    assert len(posed(results)) == 70
    assert error_cm(results).max() < 3


def test_dropped_frames_are_harmless():
    kept = np.cumsum(np.random.default_rng(0).choice([1, 1, 3, 12], 25))
    _, results = run([demo_frames()[0], *(demo_frames()[i] for i in kept)])
    assert len(posed(results)) == 26
    assert error_cm(results).max() < 3


def test_frames_of_noise_get_no_pose_and_never_enter_the_map():
    frames = [noise_like(f, i) if 30 <= i < 36 else f for i, f in enumerate(demo_frames()[:60])]
    slam, results = run(frames)
    assert [i for i, result in enumerate(results) if result.state == State.LOST] == [*range(30, 36)]
    assert all(result.T_world_camera is None for result in results[30:36])
    assert np.mean(demo().scene.distance(slam.gaussians().means.numpy()) > 0.2) < 0.01


def test_a_junk_first_frame_does_not_become_the_map():
    _, results = run([noise_like(demo_frames()[0], 0), *demo_frames()[1:30]])
    assert all(result.state == State.TRACKING for result in results[1:])


def test_a_segment_starts_in_unmapped_space_and_joins_later():
    frames = demo_frames()[:40] + demo_frames()[240::2]
    slam, results = run(frames)
    apart = [r for r in results if r.T_world_camera is None and r.state == State.DEGRADED]
    assert len(apart) > 10 and all(result.T_odom_camera is not None for result in apart)
    assert results[-1].state == State.TRACKING
    assert error_cm(results).max() < 4
    assert list(slam.trajectories()) == [0]
    assert len(slam.trajectories()[0]) == sum(result.state != State.LOST for result in results)
    assert ate_cm(slam.trajectories()[0], demo().ground_truth) < 1.5
    odometry = np.array([r.T_odom_camera for r in results if r.T_odom_camera is not None])
    assert se3.distance(se3.inverse(odometry[:-1]) @ odometry[1:]).max() < 0.06


def test_a_segment_that_never_joins_stays_out_of_the_map():
    slam, results = run(demo_frames()[:30] + demo_frames()[160:200])
    # The search takes a second, of which the cut counts for 0.35.
    assert {segment: len(poses) for segment, poses in slam.trajectories().items()} == {0: 30, 1: 20}
    assert len(posed(results)) == 30
    assert np.mean(demo().scene.distance(slam.gaussians().means.numpy()) > 0.2) < 0.01


def test_time_running_back_relocalises_in_the_same_map():
    slam, results = run(demo_frames()[:60] * 2)
    assert len(posed(results)) == 120
    assert error_cm(results).max() < 1.5
    assert slam.statistics().gaussians < 1.2 * short_run()[0].statistics().gaussians


def test_a_still_camera_neither_drifts_nor_grows_the_map():
    figures = scenarios.still_camera(200, config(), SMALL)
    assert figures["moved_cm"] < 1 and figures["turned_deg"] < 0.5
    assert figures["keyframes"] == 1
    assert figures["gaussians"] < 1.02 * figures["gaussians_half_way"]


def test_a_crossing_box_moves_nothing_and_leaves_no_trace():
    figures = scenarios.crossing_box(0.7, config(), SMALL)
    assert figures["poses"] == figures["frames"] and figures["moved_cm"] < 2
    assert figures["stray_gaussians"] == 0 and figures["color_error"] < 0.02


def test_a_blank_wall_is_degraded_with_a_covariance_to_match():
    figures = scenarios.blank_wall(45, config(), SMALL)
    assert figures["degraded"] == 45 and figures["worst_error_in_deviations"] < 3
    assert figures["sideways_deviation_m"] > 20 * figures["toward_wall_deviation_m"]


def test_external_odometry_carries_the_pose_along_a_blank_wall():
    route = path.through([(0, 0.5, 0, 1, 0, 0), (1.5, 0.5, 0.6, 1, 0, 0)])
    sequence = SyntheticSequence(rooms.blank_wall(), route, 45, camera=SMALL)
    truth, elsewhere = sequence.ground_truth.poses, se3.exp(np.arange(6.0))
    with Slam(SMALL, config()) as slam:
        slam.start_at(truth[0])
        for index, pose in enumerate(truth):
            result = slam.process(replace(sequence.read(index), T_odom_camera=elsewhere @ pose))
    assert se3.distance(se3.inverse(truth[-1]) @ result.T_world_camera) < 0.02


def test_a_drifting_loop_closes_and_look_alike_rooms_stay_apart():
    figures = scenarios.loop(1.8, config(), SMALL, look_alike=True, depth_error=0.04)
    assert figures["poses"] == figures["frames"]
    assert figures["error_before_closing_cm"] > 10
    assert figures["end_error_cm"] < 0.2 * figures["error_before_closing_cm"]
    assert figures["ate_cm"] < 10 and figures["share_doubled"] < 0.005


def test_a_small_budget_thins_the_map_and_tracking_holds(tmp_path):
    sequence = SyntheticSequence(
        rooms.building(8), rooms.building_loop(8, 2.0)[0], 330, camera=SMALL
    )
    with Slam(SMALL, config(**{"mapping.memory_budget": 8})) as slam:
        results, sizes = [], []
        for frame in scenarios.frames_of(sequence):
            results.append(slam.process(frame))
            sizes.append(slam.statistics().map_bytes)
        slam.finish()
        before = slam.statistics()
        slam.save(tmp_path / "map")
        slam.load(tmp_path / "map")
        assert slam.statistics().gaussians == before.gaussians
    assert before.over_budget and max(sizes) <= 8e6
    assert len(posed(results)) == 330 and ate_cm(posed(results), sequence.ground_truth) < 10


def test_real_desk(data_dir):
    sequence = open_input(data_dir / "rgbd_dataset_freiburg1_desk")
    frames = scenarios.frames_of(sequence, range(0, len(sequence), 3))
    figures = scenarios.replay(sequence.camera, frames, sequence.ground_truth, Config())
    assert figures["online_poses"] >= 190
    assert figures["ate_cm"] <= 1.85 and figures["online_ate_cm"] <= 2.3


def test_when_real_depth_ends_a_pose_is_right_or_absent(data_dir):
    sequence = open_input(data_dir / "rgbd_dataset_freiburg1_desk")
    frames = enumerate(scenarios.frames_of(sequence, range(80)))
    failing = (replace(frame, depth=0 * frame.depth) if n >= 20 else frame for n, frame in frames)
    figures = scenarios.replay(sequence.camera, failing, sequence.ground_truth, Config())
    assert figures["online_poses"] > 30 and figures["online_ate_cm"] < 2


def test_settings_left_to_the_back_end_suit_it_and_given_ones_stay():
    cpu, card = (Config().suited_to(device) for device in ("cpu", "cuda"))
    assert (cpu.working_width, cpu.mapping.steps) == (320, 1)
    assert Config().suited_to("cpu", finishing=True).mapping.steps == 0
    assert Config(schedule="live").suited_to("cpu").mapping.steps == 2
    assert (card.working_width, card.mapping.steps) == (640, 6)
    given = Config().updated({"working_width": 100, "mapping.steps": 0})
    assert given.suited_to("cuda") == given
