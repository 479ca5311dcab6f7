"""Dense alignment of each frame with the last one, the keyframe and the map's render."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Prior, Reference
from cbknn_slam_core.alignment.features import Features, match_pose
from cbknn_slam_core.alignment.movers import MoverDetector, person_sized
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.shutter import ShutterMotion, deskew, deskew_levels
from cbknn_slam_core.alignment.thresholds import DRAGGING_SHARE
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.config import TrackingConfig
from cbknn_slam_core.estimation.prediction import Prediction, Sighting
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.tracking.frames import DeskewedFrame, Motion, PreprocessedFrame, TrackedFrame
from cbknn_slam_core.tracking.keyframe_policy import Role, has_moved_on
from cbknn_slam_core.tracking.thresholds import (
    MAX_GAP_SECONDS,
    MAX_MISSES,
    NEW_MOVER_SHARE,
    PRIOR_INFORMATION,
    SHORT_GAP_SECONDS,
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
class Attempt:
    fit: AlignmentResult
    keyframe: DeskewedFrame

    @property
    def sighting(self) -> Sighting:
        confirmed = any(stats.confirmed for stats in self.fit.stats)
        return Sighting(self.fit.T_world_camera, self.fit.observability, confirmed)


@dataclass(frozen=True)
class Alignment:
    current: PreprocessedFrame
    """Without what moves."""
    attempt: Attempt | None
    """None if the frame cannot be placed."""


class Tracker:
    def __init__(self, backend: Backend, config: TrackingConfig) -> None:
        self._backend = backend
        self.aligner = Aligner(backend, config)
        self._timing = np.zeros(3)
        self._map_view: Reference | None = None
        self._chain: _Chain | None = None
        self._movers = MoverDetector()
        self._misses = 0

    def set_timing(self, timing: np.ndarray) -> None:
        self._timing = timing

    def set_map_view(self, view: Reference | None) -> None:
        self._map_view = view

    def start(self, current: PreprocessedFrame, motion: Motion) -> TrackedFrame:
        """Begin from this frame, forgetting every reference but what moves."""
        self._chain = self._map_view = None
        self._misses = 0
        if not current.pyramid.has_depth:
            return TrackedFrame(current, motion, Role.ORDINARY, firm=False)
        previous = self._as_previous(current, motion)
        stages = [(current.pyramid.check_level, 0)]
        itself = self.aligner.solve(current.pyramid, [previous], motion.T_odom_camera, stages)
        firm = itself.stats[0].has_texture
        tracked = TrackedFrame(current, motion, Role.KEYFRAME, firm, has_velocity=False)
        self._chain = _Chain(tracked, previous, None)
        return tracked

    def stop(self) -> None:
        self._chain = self._map_view = None
        self._movers.forget()
        self._misses = 0

    def align(self, current: PreprocessedFrame, last: Motion, prediction: Prediction) -> Alignment:
        """With the last frame's movers left out, and again if this one shows more."""
        chain, self._misses = self._chain, self._misses + 1
        if chain is None or not self._worth_trying(chain, current, prediction):
            return Alignment(current, None)

        def attempt(movers: np.ndarray | None) -> Attempt:
            prior = Prior(prediction.best.T_odom_camera, PRIOR_INFORMATION)
            attempts = self._attempts(chain, current.without(self._backend, movers), last, prior)
            return max(attempts, key=lambda each: each.fit.stats[0].score)

        def attempt_also_without(more: np.ndarray) -> Attempt:
            return attempt(more if expected is None else more | expected)

        expected, suspects = self._movers.expected(current.pyramid), None
        best = attempt(expected)
        placed = self._is_placed(chain, current, best, prediction)
        if placed and prediction.conflicts_with_odometry(best.sighting):
            # Either the wheels slip, or the camera follows something that moves.
            others = person_sized(current.pyramid, prediction.T_ground_camera)
            trial = attempt_also_without(others) if others.any() else best
            if not prediction.conflicts_with_odometry(trial.sighting):
                best, suspects = trial, others
        elif not prediction.dead_reckoned and best.fit.stats[0].is_strained:
            # What comes in from the side shows in no free space, but as a second rigid motion.
            nearest = person_sized(current.pyramid, prediction.T_ground_camera, nearest=True)
            if _new_share(nearest, expected) > DRAGGING_SHARE:
                trial = attempt_also_without(nearest)
                if trial.fit.stats[0].relieves(best.fit.stats[0]):
                    best, suspects = trial, nearest
                    placed = self._is_placed(chain, current, best, prediction)
        pose = prediction.best.T_odom_camera
        if placed or not prediction.dead_reckoned:
            pose = best.fit.held_to(pose)
        movers = self._movers.detect(
            current.pyramid, pose, current.frame.stamp, self._map_view, suspects
        )
        moving = movers.witness.moving
        if (
            suspects is None
            and moving is not None
            and _new_share(moving, expected) > NEW_MOVER_SHARE
        ):
            best = attempt(moving)
        placed = self._is_placed(chain, current, best, prediction)
        self._movers.remember(movers, posed=placed or prediction.dead_reckoned)
        return Alignment(current.without(self._backend, moving), best if placed else None)

    def advance(self, tracked: TrackedFrame, attempt: Attempt) -> None:
        assert self._chain is not None
        previous = self._chain.previous
        if tracked.current.pyramid.has_depth:
            previous = self._as_previous(tracked.current, tracked.motion)
        self._chain, self._misses = _Chain(tracked, previous, attempt.keyframe), 0

    def deskewed(self, tracked: TrackedFrame, following: TrackedFrame | None) -> DeskewedFrame:
        keyframe = self._chain.keyframe if self._chain else None
        if keyframe and keyframe.T_odom_camera is tracked.motion.T_odom_camera:
            return keyframe
        return self._deskew(tracked, following.motion.velocity if following else None)

    def _worth_trying(
        self, chain: _Chain, current: PreprocessedFrame, prediction: Prediction
    ) -> bool:
        if self._misses <= MAX_MISSES:
            return True
        return current.pyramid.has_depth if prediction.dead_reckoned else _is_recent(chain, current)

    def _is_placed(
        self, chain: _Chain, current: PreprocessedFrame, attempt: Attempt, prediction: Prediction
    ) -> bool:
        """The less the prediction says, the more the images must."""
        gap, fit = current.frame.stamp - chain.last.motion.stamp, attempt.fit
        if not any(stats.recognised for stats in fit.stats) and prediction.is_jolt(
            attempt.sighting
        ):
            return False
        if gap <= (MAX_GAP_SECONDS if prediction.dead_reckoned else SHORT_GAP_SECONDS):
            return any(stats.tracked for stats in fit.stats)
        if prediction.dead_reckoned:
            return any(stats.confirmed for stats in fit.stats)
        recent = _is_recent(chain, current)
        sure = (x.recognised or (recent and x.confirmed) for x in fit.stats)
        return any(sure) and fit.observability.complete

    def _deskew(self, tracked: TrackedFrame, next_velocity: np.ndarray | None) -> DeskewedFrame:
        """The velocities before and after a frame give a better one than either."""
        motion, current = tracked.motion, tracked.current
        velocity = motion.velocity
        if next_velocity is not None:
            velocity = (velocity + next_velocity) / 2 if tracked.has_velocity else next_velocity
        shutter = ShutterMotion(velocity, self._timing, current.frame.depth_lag)
        image = deskew(self._backend, current.image, shutter)
        pyramid = Pyramid.of_image(self._backend, image).as_reference(self._backend)
        return DeskewedFrame(current.frame.stamp, image, pyramid, shutter, motion.T_odom_camera)

    def _attempts(
        self, chain: _Chain, current: PreprocessedFrame, last: Motion, prior: Prior
    ) -> Iterator[Attempt]:
        """Until one is confirmed, which is nearly always the first."""
        for rough in self._rough_poses(chain, current, prior):
            pose, keyframe = rough.T_world_camera, chain.keyframe
            if not chain.last.firm:
                pose = rough.held_to(prior.T_world_camera)
            velocity = last.velocity_to(current.frame.stamp, pose)
            if chain.last.keyframe or keyframe is None:
                keyframe = self._deskew(chain.last, velocity if last is chain.last.motion else None)
            fit = self._refine(current, pose, velocity, keyframe, prior)
            yield Attempt(fit, keyframe)
            if fit.stats[0].confirmed:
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
        # Only a keyframe's error is handed on, so only it is worth the finest level.
        last = has_moved_on(se3.inverse(keyframe.T_odom_camera) @ start, self.aligner.config)
        level = 0 if last or current.pyramid.check_level < 2 else 1
        pyramid = deskew_levels(self._backend, current.pyramid, level, shutter)
        reference = Reference(keyframe.pyramid, keyframe.T_odom_camera)
        fit = self.aligner.fine(pyramid, [reference], start, prior)
        if fit.stats[0].confirmed or self._map_view is None:
            return fit
        # The map may show what the keyframe lacks.
        helped = self.aligner.fine(pyramid, [reference, self._map_view], start, prior)
        return helped if any(stats.tracked for stats in helped.stats) else fit

    def _as_previous(self, current: PreprocessedFrame, motion: Motion) -> Reference:
        pyramid = current.pyramid.as_reference(self._backend, current.pyramid.check_level)
        return Reference(pyramid, motion.T_odom_camera)


def _new_share(moving: np.ndarray, expected: np.ndarray | None) -> float:
    return np.count_nonzero(moving if expected is None else moving & ~expected) / moving.size


def _is_recent(chain: _Chain, current: PreprocessedFrame) -> bool:
    return current.frame.stamp - chain.last.motion.stamp <= MAX_GAP_SECONDS
