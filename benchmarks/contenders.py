"""The systems that compare.py runs. All read their frames through the same decoder."""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from commands import CBKNN_SLAM, LIMITED_TO_AVX2, Cost, timed
from orb_vocabulary import write_vocabulary

from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli import results
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.evaluation.pose_error import pose_metrics
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.files.trajectory_file import read_trajectory
from cbknn_slam_core.io.read_ahead import read_ahead

Numbered = tuple[int, Frame | InputError]


@dataclass
class Outcome:
    name: str
    ate_cm: float | None
    poses: int
    fps: float
    peak_mb: float
    stage_seconds: dict[str, float]
    latencies: list[float] = field(default_factory=list)
    """Seconds from handing over each frame until the next can be taken."""
    dropped: int = 0
    processor_seconds: float | None = None


class Feeder:
    """Times the work on each frame. If paced, it plays a camera of which the newest frame wins."""

    def __init__(self, paced: bool = False) -> None:
        self.latencies: list[float] = []
        self.dropped = 0
        self._paced = paced

    def __call__(self, frames: Iterable[Numbered], total: int = 0) -> Iterator[tuple[int, Frame]]:
        usable = ((index, frame) for index, frame in frames if isinstance(frame, Frame))
        for numbered in self._pace(usable) if self._paced else usable:
            start = time.perf_counter()
            yield numbered
            self.latencies.append(time.perf_counter() - start)

    def _pace(self, frames: Iterable[tuple[int, Frame]]) -> Iterator[tuple[int, Frame]]:
        offset = None
        for (index, frame), following in pairwise(chain(frames, [None])):
            if offset is None:
                offset = frame.stamp - time.perf_counter()
            now = time.perf_counter() + offset
            if following and following[1].stamp <= now:
                self.dropped += 1
            else:
                time.sleep(max(0, frame.stamp - now))
                yield index, frame


def our_slam(arguments: argparse.Namespace, schedule: str) -> Outcome:
    from cbknn_slam_core.runner import Run
    from cbknn_slam_core.slam import Slam

    sequence, feeder = flags.open_sequence(arguments), Feeder(paced=schedule == "live")
    config = flags.chosen_config(arguments, sequence.synthetic).updated({"schedule": schedule})
    with Slam(sequence.camera, config) as slam:
        run = Run(slam, sequence, flags.chosen_frames(arguments, sequence))
        run.track(feeder)
        outcome = _outcome(schedule, run.score().metrics, len(run.online))
    outcome.latencies, outcome.dropped = feeder.latencies, feeder.dropped
    return outcome


def whole_command(run_flags: list[str], avx2: bool = False) -> Outcome:
    """`cbknn-slam run`, from the start of Python until every file is written."""
    with tempfile.TemporaryDirectory() as folder:
        command = LIMITED_TO_AVX2 if avx2 else CBKNN_SLAM
        cost = timed(*command, "run", "--out", folder, *run_flags)
        metrics = json.loads(Path(folder, results.METRICS).read_text(encoding="utf-8"))
        poses = len(read_trajectory(Path(folder, results.ONLINE_TRAJECTORY)))
    outcome = _outcome("with AVX2" if avx2 else "whole command", metrics, poses)
    return _costing(outcome, cost, metrics["frames"])


def orb_slam(arguments: argparse.Namespace, run_flags: list[str], in_turn: bool = False) -> Outcome:
    """Its whole command too. Only the poses of its last map count."""
    sequence = flags.open_sequence(arguments)
    indices = flags.chosen_frames(arguments, sequence)
    with tempfile.TemporaryDirectory() as folder:
        vocabulary, file = arguments.vocabulary, Path(folder, "trajectory.txt")
        if vocabulary is None:
            vocabulary = Path(folder, "vocabulary.txt")
            write_vocabulary(vocabulary, read_ahead(sequence, indices[:: len(indices) // 150 + 1]))
        script = Path(__file__).with_name("orb_slam.py")
        cost = timed(sys.executable, script, vocabulary, file, *["--in-turn"] * in_turn, *run_flags)
        trajectory = read_trajectory(file)
    ate = pose_metrics(trajectory, sequence.ground_truth).get("ate_rmse_cm")
    name = "ORB-SLAM3, reading in turn" if in_turn else "ORB-SLAM3"
    return _costing(Outcome(name, ate, len(trajectory), 0, 0, {}), cost, len(indices))


def _costing(outcome: Outcome, cost: Cost, frames: int) -> Outcome:
    outcome.fps, outcome.peak_mb = frames / cost.seconds, cost.peak_mb
    outcome.processor_seconds = cost.processor_seconds
    return outcome


def _outcome(name: str, metrics: dict, poses: int) -> Outcome:
    width, height = metrics["working_resolution"]
    return Outcome(
        f"{name}, {metrics['device']} {width}x{height}",
        metrics.get("ate_rmse_cm"),
        poses,
        metrics["fps"],
        metrics["peak_memory_mb"],
        metrics["stage_seconds"],
    )


def open3d_slam(arguments: argparse.Namespace) -> Outcome:
    sequence, feeder = flags.open_sequence(arguments), Feeder()
    indices = flags.chosen_frames(arguments, sequence)
    peer = DenseSlam(sequence.camera, arguments.peer_range)
    start = time.perf_counter()
    for _, frame in feeder(enumerate(read_ahead(sequence, indices))):
        peer.process(frame)
    seconds = time.perf_counter() - start
    trajectory = Trajectory(np.array(peer.stamps), np.array(peer.poses))
    return Outcome(
        f"Open3D, 1 cm TSDF, to {arguments.peer_range:g} m",
        pose_metrics(trajectory, sequence.ground_truth).get("ate_rmse_cm"),
        len(trajectory),
        len(feeder.latencies) / seconds,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        dict(peer.stage_seconds),
        feeder.latencies,
    )


class DenseSlam:
    """Open3D's frame-to-model SLAM on the CPU, with its default tracking and truncation."""

    VOXEL = 0.01
    UNITS_PER_METRE = 5000

    def __init__(self, camera: Camera, depth_max: float) -> None:
        import open3d

        open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
        slam, cpu = open3d.t.pipelines.slam, open3d.core.Device("CPU:0")
        self._tensor, self._image = open3d.core.Tensor, open3d.t.geometry.Image
        self._model = slam.Model(self.VOXEL, device=cpu)
        self._seen, self._predicted = (
            slam.Frame(camera.height, camera.width, self._tensor(camera.matrix), cpu)
            for _ in range(2)
        )
        self._depth = {"depth_scale": self.UNITS_PER_METRE, "depth_max": depth_max}
        self.stamps: list[float] = []
        self.poses: list[np.ndarray] = []
        self.stage_seconds: Counter[str] = Counter()

    def process(self, frame: Frame) -> None:
        depth = np.clip(np.rint(frame.depth * self.UNITS_PER_METRE), 0, 2**16 - 1).astype(np.uint16)
        for name, pixels in (("depth", depth), ("color", frame.rgb)):
            self._seen.set_data_from_image(name, self._image(self._tensor(pixels)))
        try:
            with self._timed("tracking"):
                T_world_camera = self._track() if self.poses else np.eye(4)
            self._model.update_frame_pose(len(self.poses), self._tensor(T_world_camera))
            with self._timed("integration"):
                self._model.integrate(self._seen, **self._depth)
            with self._timed("ray casting"):
                self._model.synthesize_model_frame(self._predicted, **self._depth)
        except RuntimeError:  # how Open3D says that it is lost; the frame gets no pose
            return
        self.stamps.append(frame.stamp)
        self.poses.append(T_world_camera)

    def _track(self) -> np.ndarray:
        step = self._model.track_frame_to_model(self._seen, self._predicted, **self._depth)
        return self.poses[-1] @ step.transformation.numpy()

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.stage_seconds[stage] += time.perf_counter() - start
