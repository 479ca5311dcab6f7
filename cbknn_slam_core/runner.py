"""A recording taken through the system from end to end, and scored.

with Slam(sequence.camera, config) as slam:
    run = Run(slam, sequence)
    run.track()
    print(run.score().metrics)
"""

import resource
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from cbknn_slam_core.alignment.calibration.check import CalibrationCheck
from cbknn_slam_core.alignment.pyramid import working_images
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.evaluation.every_pixel import score_every_pixel, spread
from cbknn_slam_core.evaluation.image_quality import (
    Example,
    ImageMetric,
    score_views,
    scored_indices,
)
from cbknn_slam_core.evaluation.pose_error import pose_metrics
from cbknn_slam_core.frame import Frame, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.read_ahead import read_ahead
from cbknn_slam_core.io.sensors.start import starting_pose
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_core.rendering.types import View
from cbknn_slam_core.slam import Slam

_KEPT_VIEW_BYTES = 128 * 2**20
_ADVICE = (
    "record aligned depth, or add the depth camera's intrinsics (intrinsic_depth.txt in a folder)",
    "calibrate the camera, or try --intrinsics {}",
)
Watcher = Callable[[Iterable[Any], int], Iterable[Any]]


@dataclass(frozen=True)
class Score:
    metrics: dict[str, Any]
    """The content of metrics.json."""
    examples: list[Example]


class Run:
    """`slam` is new, or has a map loaded; `indices` are the frames to use, by default all.

    `T_map_base` is about where the base is in that map, at the first frame that can be read.
    """

    def __init__(
        self,
        slam: Slam,
        sequence: Sequence,
        indices: range | None = None,
        T_map_base: np.ndarray | None = None,
    ) -> None:
        self.slam, self.sequence, self._T_map_base = slam, sequence, T_map_base
        self.indices = range(len(sequence)) if indices is None else indices
        self.states: list[tuple[float, State]] = []
        self._covariances = np.full((len(self.indices), 2, 3, 3), np.nan)
        self._index_by_stamp: dict[float, int] = {}
        self.pose: np.ndarray | None = None
        """The latest in the map frame. Any thread may read it."""
        self.skipped = 0
        self.first_skip_reason = ""
        self._needs_first_pose = slam.statistics().keyframes == 0 or not slam.levelled
        self._T_level_start = slam.T_level_start
        self._online_stamps: list[float] = []
        self._online_poses = np.empty((len(self.indices), 4, 4))
        scored = scored_indices(len(self.indices), slam.config.scored_views)
        self._scored = {self.indices[n] for n in scored}
        self._views: dict[int, Frame | None] = {}
        self._calibration = CalibrationCheck(sequence.camera)
        self._seconds, self.complete = 0.0, False

    @property
    def online(self) -> Trajectory:
        """Each map-frame pose as it was first given, but turned level along with the map."""
        count = len(self._online_stamps)
        return Trajectory(np.array(self._online_stamps), self._online_poses[:count])

    @property
    def deviations(self) -> list[tuple[float, float] | None]:
        """For each state, the pose's largest standard deviation in metres and in radians."""
        blocks = self._covariances[: len(self.states)]
        largest = np.sqrt(np.linalg.eigvalsh(np.nan_to_num(blocks))[..., -1]).tolist()
        known = ~np.isnan(blocks[:, 0, 0, 0])
        return [tuple(pair) if has else None for pair, has in zip(largest, known, strict=True)]

    @property
    def lost(self) -> int:
        return sum(state == State.LOST for _, state in self.states)

    def track(self, watch: Watcher = lambda frames, _: frames) -> None:
        """`watch(frames, total)` passes the frames on; it may show progress, or end early."""
        start = time.perf_counter()
        self.slam.expect_finish()
        try:
            with closing(read_ahead(self.sequence, self.indices)) as frames:
                numbered = zip(self.indices, frames, strict=True)
                for index, frame in watch(numbered, len(self.indices)):
                    self._process(index, frame)
            self._finish()
            self.complete = len(self.states) + self.skipped == len(self.indices)
        finally:
            self._seconds = time.perf_counter() - start

    def score(self, lpips: ImageMetric | None = None, stop: Event | None = None) -> Score:
        """The only place where ground truth is used. Once another thread sets `stop`, it ends
        with CancelledError."""

        def draw(pose: np.ndarray, camera: Camera | None = None) -> View:
            if stop and stop.is_set():
                raise CancelledError
            return self.slam.draw(pose, camera)

        trajectories = self.slam.trajectories()
        trained = self.slam.trained_stamps()
        quality = score_views(self._scored_views(), trajectories[0], draw, trained, lpips)
        metrics = {
            **pose_metrics(trajectories[0], self.sequence.ground_truth, self.online),
            **quality.metrics,
            **score_every_pixel(
                self._full_views(trajectories[0]), partial(draw, camera=self.sequence.camera)
            ),
            **self._frame_counts(trajectories),
            **self._costs(),
            "input": self.sequence.name,
            "sensors": self._sensors(),
            "notes": self.sequence.notes,
            "settings": self.slam.config.flat(),
        }
        return Score(metrics, quality.examples)

    def _process(self, index: int, frame: Frame | InputError) -> None:
        if isinstance(frame, InputError):
            self.skipped += 1
            self.first_skip_reason = self.first_skip_reason or str(frame)
            return
        if self._needs_first_pose:
            self._start_at(frame)
        if self._T_map_base is not None and not self.states:
            mount = self._mount_at(frame)
            self.slam.hint(self._T_map_base @ (T_LINK_OPTICAL if mount is None else mount))
        result = self.slam.process(frame)
        self._follow_level()
        self._calibration.add(frame, result)
        self._needs_first_pose &= result.state == State.LOST
        self._index_by_stamp[frame.stamp] = index
        if result.T_world_camera is not None and (both := result.covariance) is not None:
            self._covariances[len(self.states)] = both[:3, :3], both[3:, 3:]
        self.states.append((frame.stamp, result.state))
        if result.T_world_camera is not None:
            self.pose = self._online_poses[len(self._online_stamps)] = result.T_world_camera
            self._online_stamps.append(frame.stamp)
        if index in self._scored:
            self._views[index] = self._working_view(frame) if self._has_room() else None

    def _start_at(self, frame: Frame) -> None:
        up, mount = self.sequence.sensors.up(frame.stamp), self._mount_at(frame)
        planar = self.slam.config.planar
        self.slam.start_at(*starting_pose(frame, self.sequence.camera, up, planar, mount))

    def _follow_level(self) -> None:
        if (turned := self.slam.T_level_start) is not self._T_level_start:
            given = self._online_poses[: len(self._online_stamps)]
            given[:] = turned @ se3.inverse(self._T_level_start) @ given
            self._T_level_start = turned

    def _mount_at(self, frame: Frame) -> np.ndarray | None:
        mount = self.sequence.sensors.mount
        return mount.near(frame.stamp) if mount else None

    def _finish(self) -> None:
        """The last pass often leaves a core idle. That core does what needs no final map."""
        with ThreadPoolExecutor(1, "results") as aside:
            aside.submit(self._prepare_results)
            self.slam.finish()
        self._follow_level()

    def _prepare_results(self) -> None:
        """Each of these is kept once made. If one fails, it fails again where it is needed."""
        _ = self._calibration_faults
        if not self.slam.localization_only:
            for keyframe in self.slam.snapshot().keyframes.values():
                _ = keyframe.compressed

    @cached_property
    def _calibration_faults(self) -> list[str]:
        return self._calibration.faults(*_ADVICE)

    def _sensors(self) -> dict[str, Any]:
        report = self.slam.sensors()
        return {
            "used": list(report.used),
            "errors": {name: float(value) for name, value in report.errors.items()},
            "faults": [
                *self._calibration_faults,
                *self.sequence.sensors.faults,
                *report.faults,
            ],
        }

    def _has_room(self) -> bool:
        """Views are kept for scoring while they are small; the others are decoded again."""
        camera = self.slam.working_camera
        return len(self._views) * camera.width * camera.height * (3 + 4) < _KEPT_VIEW_BYTES

    def _working_view(self, frame: Frame) -> Frame:
        return Frame(frame.stamp, *working_images(frame, self.slam.binning, self.slam.config.depth))

    def _scored_views(self) -> Iterator[Frame]:
        camera = self.slam.working_camera  # which shrinks if the CPU takes over from a card
        size = camera.height, camera.width
        kept = {i: view for i, view in self._views.items() if view and view.depth.shape == size}
        yield from kept.values()
        others = [index for index in self._views if index not in kept]
        for frame in read_ahead(self.sequence, others):
            if not isinstance(frame, InputError):
                yield self._working_view(frame)

    def _full_views(self, trajectory: Trajectory) -> Iterator[tuple[Frame, np.ndarray]]:
        chosen = list(spread(len(trajectory)))
        indices = [self._index_by_stamp[stamp] for stamp in trajectory.stamps[chosen]]
        views = zip(read_ahead(self.sequence, indices), trajectory.poses[chosen], strict=True)
        return ((frame, pose) for frame, pose in views if isinstance(frame, Frame))

    def _frame_counts(self, trajectories: dict[int, Trajectory]) -> dict[str, Any]:
        unjoined = [each for segment, each in trajectories.items() if segment]
        return {
            "frames": len(self.states),
            "lost_frames": self.lost,
            "degraded_frames": sum(state == State.DEGRADED for _, state in self.states),
            "skipped_frames": self.skipped,
            "unjoined_frames": sum(map(len, unjoined)),
            "unjoined_segments": len(unjoined),
            "complete": self.complete,
        }

    def _costs(self) -> dict[str, Any]:
        statistics, camera, working = (
            self.slam.statistics(),
            self.slam.camera,
            self.slam.working_camera,
        )
        return {
            "device": self.slam.device.type,
            "resolution": [camera.width, camera.height],
            "working_resolution": [working.width, working.height],
            "seconds": self._seconds,
            "fps": len(self.states) / self._seconds,
            "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
            "gaussians": statistics.gaussians,
            "keyframes": statistics.keyframes,
            "loops": statistics.loops,
            "levelled": self.slam.levelled,
            "over_budget": statistics.over_budget,
            "stage_seconds": statistics.stage_seconds,
        }
