"""The pose of every frame in the odometry frame, which never jumps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Prior, Reference
from cbknn_slam_core.alignment.features import Features, match_pose
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.quality import Observability
from cbknn_slam_core.alignment.shutter import ShutterMotion, deskew
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.config import TrackingConfig
from cbknn_slam_core.estimation.motion import Motion
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.tracking.frames import DeskewedFrame, PreprocessedFrame, TrackedFrame
from cbknn_slam_core.tracking.keyframe_policy import Role, choose_role
from cbknn_slam_core.tracking.thresholds import (
    BLIND_DECAY_SECONDS,
    MAX_GAP_SECONDS,
    MAX_MISSES,
    PRIOR_INFORMATION,
)


@dataclass(frozen=True)
class _Chain:
    """What the next frame is tracked against."""

    last: TrackedFrame
    previous: Reference
    """The last frame that had depth, as taken."""
    keyframe: DeskewedFrame | None
    """None until a second frame shows how the first one moved."""


@dataclass(frozen=True)
class Alignment:
    fit: AlignmentResult
    keyframe: DeskewedFrame
    prior: Prior


class Tracker:
    def __init__(self, backend: Backend, config: TrackingConfig) -> None:
        self._backend, self._config = backend, config
        self.aligner = Aligner(backend, config)
        self._timing = np.zeros(3)
        self._map_view: Reference | None = None
        self._chain: _Chain | None = None
        self._misses = 0

    def set_timing(self, timing: np.ndarray) -> None:
        self._timing = timing

    def set_map_view(self, view: Reference) -> None:
        self._map_view = view

    def start(
        self,
        current: PreprocessedFrame,
        T_odom_camera: np.ndarray,
        observability: Observability | None = None,
    ) -> TrackedFrame:
        """Begin from this frame, forgetting every reference."""
        self.stop()
        if observability is None:
            image = current.pyramid.as_reference(self._backend)
            stages = [(image.check_level, 0)]
            observability = self.aligner.solve(
                image, [Reference(image)], np.eye(4), stages
            ).observability
        motion = Motion.at(current.frame, T_odom_camera, np.zeros(6))
        track = TrackedFrame(current, motion, observability, Role.KEYFRAME, has_velocity=False)
        self._chain = _Chain(track, self._as_previous(track), None)
        return track

    def stop(self) -> None:
        self._chain = self._map_view = None
        self._misses = 0

    def predict(self, current: PreprocessedFrame) -> Prior | None:
        """None if there is nothing to track against, or it is too old."""
        chain, self._misses = self._chain, self._misses + 1
        if chain is None or (gap := current.frame.stamp - chain.last.motion.stamp) < 0:
            return None
        if gap > MAX_GAP_SECONDS and self._misses > MAX_MISSES:
            return None
        return Prior(chain.last.motion.predict(current.frame), PRIOR_INFORMATION)

    def align(self, current: PreprocessedFrame, prior: Prior) -> Alignment | None:
        """None if the frame cannot be placed; nothing of it is then kept."""
        assert self._chain is not None
        attempts = self._attempts(self._chain, current, prior)
        fit, keyframe = max(attempts, key=lambda x: x[0].stats[0].score)
        recent = current.frame.stamp - self._chain.last.motion.stamp <= MAX_GAP_SECONDS
        if not any(stats.tracked if recent else stats.recognised for stats in fit.stats):
            return None
        return Alignment(fit, keyframe, prior)

    def fuse(self, current: PreprocessedFrame, alignment: Alignment, idle: float) -> TrackedFrame:
        """The aligned pose where the scene fixes it, and the predicted one where it does not."""
        assert self._chain is not None
        fit, keyframe, last = alignment.fit, alignment.keyframe, self._chain.last.motion
        pose, stamp = fit.held_to(alignment.prior.T_world_camera), current.frame.stamp
        velocity = last.velocity_to(stamp, pose)
        fade = 1 - math.exp((last.stamp - stamp) / BLIND_DECAY_SECONDS)
        velocity -= fade * (velocity - fit.observability.keep @ velocity)
        moved, has_depth = se3.inverse(keyframe.T_odom_camera) @ pose, current.pyramid.has_depth
        role = choose_role(moved, fit.stats[0].overlap, idle, has_depth, self._config)
        convincing = any(stats.convincing for stats in fit.stats)
        motion = Motion.at(current.frame, pose, velocity)
        track = TrackedFrame(current, motion, fit.observability, role, convincing)
        previous = self._as_previous(track) if has_depth else self._chain.previous
        self._chain, self._misses = _Chain(track, previous, keyframe), 0
        return track

    def deskewed(self, track: TrackedFrame, following: TrackedFrame | None) -> DeskewedFrame:
        if following and track.keyframe and self._chain and self._chain.keyframe:
            return self._chain.keyframe
        return self._deskew(track, following.motion.velocity if following else None)

    def _deskew(self, track: TrackedFrame, next_velocity: np.ndarray | None) -> DeskewedFrame:
        """The velocities before and after a frame give a better one than either."""
        velocity, current = track.motion.velocity, track.current
        if next_velocity is not None:
            velocity = (velocity + next_velocity) / 2 if track.has_velocity else next_velocity
        shutter = ShutterMotion(velocity, self._timing, current.frame.depth_lag)
        image = deskew(self._backend, current.image, shutter)
        pyramid = Pyramid.of_image(self._backend, image).as_reference(self._backend)
        return DeskewedFrame(
            current.frame.stamp, image, pyramid, shutter, track.motion.T_odom_camera
        )

    def _attempts(
        self, chain: _Chain, current: PreprocessedFrame, prior: Prior
    ) -> Iterator[tuple[AlignmentResult, DeskewedFrame]]:
        """Until one is convincing, which is nearly always the first."""
        for rough in self._rough_poses(chain, current, prior):
            pose, keyframe = rough.T_world_camera, chain.keyframe
            if not chain.last.observability.complete:
                pose = rough.held_to(prior.T_world_camera)
            velocity = chain.last.motion.velocity_to(current.frame.stamp, pose)
            if chain.last.keyframe or keyframe is None:
                keyframe = self._deskew(chain.last, velocity)
            yield (fit := self._refine(current, pose, velocity, keyframe, prior)), keyframe
            if fit.stats[0].convincing:
                return

    def _rough_poses(
        self, chain: _Chain, current: PreprocessedFrame, prior: Prior
    ) -> Iterator[AlignmentResult]:
        """From the prediction; from sparse features; from two starts with a wider basin."""
        previous, coarse = [chain.previous], self.aligner.coarse
        yield coarse(current.pyramid, previous, prior.T_world_camera, prior)
        moved = match_pose(Features.of(chain.previous.pyramid), Features.of(current.pyramid))
        if moved is not None:
            yield coarse(current.pyramid, previous, chain.previous.T_world_reference @ moved)
        for start in (prior.T_world_camera, chain.last.motion.T_odom_camera):
            wide = coarse(current.pyramid, previous, start, noise=self.aligner.noise(widen=4))
            yield coarse(current.pyramid, previous, wide.T_world_camera)

    def _refine(
        self,
        current: PreprocessedFrame,
        start: np.ndarray,
        velocity: np.ndarray,
        keyframe: DeskewedFrame,
        prior: Prior,
    ) -> AlignmentResult:
        shutter = ShutterMotion(velocity, self._timing, current.frame.depth_lag)
        image = deskew(self._backend, current.image, shutter)
        pyramid = (
            current.pyramid if image is current.image else Pyramid.of_image(self._backend, image)
        )
        reference = Reference(keyframe.pyramid, keyframe.T_odom_camera)
        if self._map_view:
            fit = self.aligner.fine(pyramid, [reference, self._map_view], start, prior)
            with_keyframe, with_map = fit.stats
            if with_keyframe.convincing or with_map.score > 2 * with_keyframe.score:
                return fit
        # The render may be from long ago, and at odds with the keyframe.
        return self.aligner.fine(pyramid, [reference], start, prior)

    def _as_previous(self, track: TrackedFrame) -> Reference:
        pyramid = track.current.pyramid.as_reference(
            self._backend, track.current.pyramid.check_level
        )
        return Reference(pyramid, track.motion.T_odom_camera)
