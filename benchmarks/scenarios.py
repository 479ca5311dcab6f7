"""Hard cases, each a function that returns its figures. `robustness.py` runs them at full length,
and the tests run short forms."""

import resource
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from cbknn_slam_core import Camera, Config, Frame, Result, Slam, State
from cbknn_slam_core.evaluation.pose_error import compare
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.read_ahead import read_ahead
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_core.io.synthetic import path, rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.sequence import CAMERA, RATE, SyntheticSequence

Figures = dict[str, float]
STILL = path.pose((0.0, -0.3, 1.3), yaw=90, pitch=15)


def frames_of(sequence: Sequence, indices: range | None = None) -> Iterator[Frame]:
    for frame in read_ahead(sequence, range(len(sequence)) if indices is None else indices):
        if not isinstance(frame, Frame):
            raise frame
        yield frame


def posed(results: Iterable[Result]) -> Trajectory:
    found = [result for result in results if result.T_world_camera is not None]
    poses = np.reshape([result.T_world_camera for result in found], (-1, 4, 4))
    return Trajectory(np.array([result.stamp for result in found]), poses)


def ate_cm(estimate: Trajectory, truth: Trajectory | None) -> float:
    comparison = compare(estimate, truth)
    return 100 * comparison.ate if comparison else np.inf


def replay(
    camera: Camera, frames: Iterable[Frame], truth: Trajectory | None, config: Config
) -> Figures:
    with Slam(camera, config) as slam:
        results = [slam.process(frame) for frame in frames]
        slam.finish()
    final = slam.trajectories()
    return {
        "frames": len(results),
        "poses": len(final[0]),
        "online_poses": len(posed(results)),
        "segments": len(final),
        "ate_cm": ate_cm(final[0], truth),
        "online_ate_cm": ate_cm(posed(results), truth),
    }


def blanked(frames: Iterable[Frame], start: float, seconds: float) -> Iterator[Frame]:
    for frame in frames:
        hidden = 0 <= frame.stamp - start < seconds
        yield replace(frame, rgb=0 * frame.rgb, depth=0 * frame.depth) if hidden else frame


def localise(
    sequence: Sequence, mapped: range, later: range, config: Config, folder: Path
) -> Figures:
    """Errors are in the saved frame, as the mapped part's alignment with the truth defines it."""
    with Slam(sequence.camera, config) as slam:
        for frame in frames_of(sequence, mapped):
            slam.process(frame)
        slam.finish()
        slam.save(folder / "map.cbknn")
    saved = compare(slam.trajectories()[0], sequence.ground_truth)
    with Slam(sequence.camera, config) as slam:
        slam.load(folder / "map.cbknn")
        slam.localization_only = True
        found = posed(map(slam.process, frames_of(sequence, later)))
    paired = compare(found, sequence.ground_truth)
    assert saved and paired
    estimate = saved.T_truth_world @ se3.inverse(paired.T_truth_world) @ paired.estimate
    errors = se3.distance(se3.inverse(paired.truth) @ estimate)
    return {"frames": len(later), "localised": len(found), "worst_cm": 100 * errors.max()}


def _wander(results: list[Result]) -> Figures:
    poses = posed(results).poses
    moves = se3.inverse(poses[0]) @ poses
    return {
        "poses": len(poses),
        "moved_cm": 100 * se3.distance(moves).max(),
        "turned_deg": np.degrees(se3.angle(moves).max()),
    }


def still_camera(frames: int, config: Config, camera: Camera = CAMERA) -> Figures:
    sequence = SyntheticSequence(rooms.demo_room(), path.still(STILL), frames, camera=camera)
    with Slam(camera, config) as slam:
        stream = map(slam.process, frames_of(sequence))
        results = list(islice(stream, frames // 2))
        half = slam.statistics()
        results += stream
    end = slam.statistics()
    return _wander(results) | {
        "keyframes_half_way": half.keyframes,
        "keyframes": end.keyframes,
        "gaussians_half_way": half.gaussians,
        "gaussians": end.gaussians,
    }


def crossing_box(speed: float, config: Config, camera: Camera = CAMERA) -> Figures:
    """A textured box, a third of the image wide and its whole height, passes a metre away."""
    box = Box((-1.4, 0.7, 0), (-0.99, 0.9, 2.2), seed=3, velocity=(speed, 0, 0))
    room, frames = rooms.demo_room(), int((2.4 / speed + 1) * RATE)
    sequence = SyntheticSequence(room.with_boxes(box), path.still(STILL), frames, camera=camera)
    with Slam(camera, config) as slam:
        slam.start_at(STILL)
        results = [slam.process(frame) for frame in frames_of(sequence)]
        slam.finish()
    floating = room.distance(slam.gaussians().means.numpy()) > 0.15
    error = slam.render(STILL).color.numpy() - room.view(camera, STILL).rgb / 255
    figures = {
        "frames": frames,
        "stray_gaussians": floating.sum(),
        "color_error": np.abs(error).mean(),
    }
    return _wander(results) | figures


def blank_wall(frames: int, config: Config, camera: Camera = CAMERA) -> Figures:
    route = path.through([(0, 0.5, 0, 1, 0, 0), (frames / RATE, 0.5, 0.4 * frames / RATE, 1, 0, 0)])
    sequence = SyntheticSequence(rooms.blank_wall(), route, frames, camera=camera)
    truth = sequence.ground_truth.poses
    with Slam(camera, config) as slam:
        slam.start_at(truth[0])
        results = [slam.process(frame) for frame in frames_of(sequence)]
    errors = se3.log(se3.inverse(posed(results).poses) @ truth)
    deviations = np.sqrt(
        [np.diag(result.covariance) for result in results if result.covariance is not None]
    )
    return {
        "frames": frames,
        "degraded": sum(result.state == State.DEGRADED for result in results),
        "worst_error_in_deviations": np.abs(errors / deviations).max(),
        "sideways_deviation_m": deviations[-1, 0],
        "toward_wall_deviation_m": deviations[-1, 2],
    }


def loop(
    speed: float,
    config: Config,
    camera: Camera = CAMERA,
    look_alike: bool = False,
    depth_error: float = 0.03,
) -> Figures:
    """A lap of 21 m and a tenth more. Depth that reads too long on one side makes it drift."""
    route, lap = rooms.building_loop(speed=speed)
    scene = rooms.building(look_alike=look_alike)
    sequence = SyntheticSequence(scene, route, int(1.1 * lap * RATE), camera=camera)
    truth, skew = (
        sequence.ground_truth,
        np.linspace(1, 1 + depth_error, camera.width, dtype=np.float32),
    )
    with Slam(camera, config) as slam:
        slam.start_at(truth.poses[0])
        results = [slam.process(replace(f, depth=f.depth * skew)) for f in frames_of(sequence)]
        slam.finish()
    final = slam.trajectories()[0]
    online_errors = se3.distance(se3.inverse(truth.poses) @ posed(results).poses)
    final_errors = se3.distance(se3.inverse(truth.poses) @ final.poses)
    means = slam.gaussians().means.numpy()
    _, _, seen = camera.project(points := se3.transform(se3.inverse(truth.poses[0]), means))
    first_view = seen & (points[:, 2] < 4)
    return {
        "frames": len(results),
        "poses": len(final),
        "loops": slam.statistics().loops,
        "error_before_closing_cm": 100 * online_errors[len(results) * 2 // 3 :].max(),
        "error_back_at_start_cm": 100 * final_errors[int(lap * RATE)],
        "end_error_cm": 100 * final_errors[-1],
        "ate_cm": ate_cm(final, truth),
        "share_doubled": np.mean(np.abs(scene.distance(means[first_view])) > 0.1),
    }


def long_run(
    frames: int, parts: int, room_count: int, config: Config, camera: Camera = CAMERA
) -> Iterator[Figures]:
    """Round a building, part by part. Time is the processor's, less the ray casting."""
    sequence = SyntheticSequence(
        rooms.building(room_count), rooms.building_loop(room_count)[0], frames, camera=camera
    )
    with Slam(camera, config) as slam:
        for part in np.array_split(np.arange(frames), parts):
            start, casting, poses = time.process_time(), 0.0, 0
            for index in part.tolist():
                casting -= time.thread_time()
                frame = sequence.read(index)
                casting += time.thread_time()
                poses += slam.process(frame).T_world_camera is not None
            counts = slam.statistics()
            yield {
                "frame": part[-1] + 1,
                "share_posed": poses / len(part),
                "cpu_ms_a_frame": 1000 * (time.process_time() - start - casting) / len(part),
                "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 977,
                "map_mb": counts.map_bytes / 1e6,
                "keyframes": counts.keyframes,
                "gaussians": counts.gaussians,
            }
    yield {"ate_cm": ate_cm(slam.trajectories()[0], sequence.ground_truth)}
