"""Dense alignment of each frame with the last one, the keyframe and the map's render."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Prior, Reference
from cbknn_slam_core.alignment.features import Features, match_pose
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.shutter import ShutterMotion, deskew, deskew_levels
from cbknn_slam_core.alignment.surfaces import SurfaceFits
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.config import TrackingConfig
from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.estimation.prediction import Prediction, Sighting, Verdict
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.tracking.frames import DeskewedFrame, Motion, PreprocessedFrame, TrackedFrame
from cbknn_slam_core.tracking.keyframe_policy import Role, has_moved_on, is_due
from cbknn_slam_core.tracking.thresholds import (
    FREE_SPACE_SECONDS,
    INTRUDING_SHARE,
    MAX_GAP_SECONDS,
    MOST_HIDDEN,
    NEW_MOVER_SHARE,
    PRIOR_INFORMATION,
    REFRESH_SECONDS,
    SHORT_GAP_SECONDS,
    SLOW_MOVER,
    UNDONE_SHUTTER,
)


@dataclass(frozen=True)
class _Chain:
    """What the next frame is tracked against."""

    last: TrackedFrame
    previous: Reference
    """The last frame that had depth, as taken."""
    keyframe: DeskewedFrame | None
    """None until a second frame shows how the first one moved."""
    as_taken: tuple[TrackedFrame, ...]
    """The last few views whose surfaces later ones are compared with, the newest first."""


@dataclass(frozen=True)
class Attempt:
    fit: AlignmentResult
    keyframe: DeskewedFrame

    @cached_property
    def sighting(self) -> Sighting:
        confirmed = any(stats.confirmed for stats in self.fit.stats)
        return Sighting(self.fit.T_world_camera, self.fit.observability, confirmed)


@dataclass(frozen=True)
class Alignment:
    current: PreprocessedFrame
    """Without what moves."""
    attempt: Attempt | None
    """None if the frame cannot be placed."""
    verdict: Verdict


class Tracker:
    def __init__(self, backend: Backend, config: TrackingConfig) -> None:
        self._backend = backend
        self.aligner = Aligner(backend, config)
        self._timing = np.zeros(3)
        self._map_view: Reference | None = None
        self._chain: _Chain | None = None
        self._trying_since: float | None = None
        """The stamp of the first frame after the last one that was aligned."""

    def set_timing(self, timing: np.ndarray) -> None:
        self._timing = timing

    def set_map_view(self, view: Reference | None) -> None:
        self._map_view = view

    def start(self, current: PreprocessedFrame, motion: Motion) -> TrackedFrame:
        """Begin from this frame, forgetting every reference."""
        self.stop()
        if not current.pyramid.has_depth:
            return TrackedFrame(current, motion, Role.ORDINARY, firm=False)
        previous = self._as_previous(current, motion)
        stages = [(current.pyramid.check_level, 0)]
        itself = self.aligner.solve(current.pyramid, [previous], motion.T_odom_camera, stages)
        firm = itself.stats[0].has_texture
        tracked = TrackedFrame(current, motion, Role.KEYFRAME, firm, has_velocity=False)
        self._chain = _Chain(tracked, previous, None, (tracked,))
        return tracked

    def stop(self) -> None:
        self._chain = self._map_view = self._trying_since = None

    def align(self, current: PreprocessedFrame, last: Motion, prediction: Prediction) -> Alignment:
        """With the last frame's movers left out, and again if this one shows more."""
        chain, stamp, unbroken = self._chain, current.frame.stamp, self._trying_since is None
        since = self._trying_since = stamp if self._trying_since is None else self._trying_since
        guided = prediction.dead_reckoned and current.pyramid.has_depth
        if chain is None or not (guided or stamp - since <= MAX_GAP_SECONDS):
            return Alignment(current, None, prediction.judge(None))

        def attempt(movers: np.ndarray | None, start: np.ndarray) -> Attempt:
            prior = Prior(start, PRIOR_INFORMATION)
            attempts = self._attempts(chain, current.without(self._backend, movers), last, prior)
            return max(attempts, key=lambda each: each.fit.stats[0].score)

        def judged(attempt: Attempt, without: np.ndarray | None) -> Verdict:
            seen = prediction.dead_reckoned or without is None or without.mean() < MOST_HIDDEN
            placed = seen and self._is_placed(chain, current, attempt, prediction)
            return prediction.judge(attempt.sighting if placed else None, fits)

        expected = prediction.movers
        best = attempt(expected, prediction.best.T_odom_camera)
        verdict = prediction.skim(best.sighting) if unbroken and self._is_routine(best) else None
        if verdict and _intruders(verdict, current, chain.as_taken) is None:
            return Alignment(current, best, verdict)
        fits = self._fit_surfaces(chain, current, last, best.fit, prediction)
        verdict, movers = _with_intruders(judged(best, expected), current, chain.as_taken)
        new = 0 if movers is None else np.mean(movers if expected is None else movers & ~expected)
        if new > NEW_MOVER_SHARE or (new and not verdict.sighting_agrees):
            best = attempt(movers, verdict.explanations[0].T_odom_camera)
            verdict, movers = _with_intruders(judged(best, movers), current, chain.as_taken)
        placed = best if verdict.sighting else None
        return Alignment(current.without(self._backend, movers), placed, verdict)

    def advance(self, tracked: TrackedFrame, attempt: Attempt) -> None:
        assert self._chain is not None
        previous = self._chain.previous
        if tracked.current.pyramid.has_depth:
            previous = self._as_previous(tracked.current, tracked.motion)
        self._chain = _Chain(tracked, previous, attempt.keyframe, self._chain.as_taken)
        self._trying_since = None
        self.remember(tracked)

    def remember(self, tracked: TrackedFrame) -> bool:
        """Whether later surfaces will be compared with this view. While things move, the last one
        soon goes out of date, even if too little else is in view to make a keyframe."""
        if self._chain is None:
            return False
        views, stamp = self._chain.as_taken, tracked.motion.stamp
        outdated = tracked.current.hidden and stamp - views[0].motion.stamp > REFRESH_SECONDS
        views = (tracked,) * bool(tracked.keyframe or outdated) + views
        old = [stamp - view.motion.stamp > FREE_SPACE_SECONDS for view in views]
        self._chain = replace(self._chain, as_taken=views[: [*old, True].index(True) + 1])
        return views[0] is tracked

    def deskewed(self, tracked: TrackedFrame, following: TrackedFrame | None) -> DeskewedFrame:
        keyframe = self._chain.keyframe if self._chain else None
        if keyframe and keyframe.T_odom_camera is tracked.motion.T_odom_camera:
            return keyframe
        return self._deskew(tracked, following.motion.velocity if following else None)

    def _is_routine(self, attempt: Attempt) -> bool:
        """It fits well, and will not be a keyframe."""
        fit = attempt.fit
        motion = se3.inverse(attempt.keyframe.T_odom_camera) @ fit.T_world_camera
        due = is_due(motion, fit.stats[0].overlap, self.aligner.config)
        return fit.stats[0].confirmed and not due

    def _fit_surfaces(
        self,
        chain: _Chain,
        current: PreprocessedFrame,
        last: Motion,
        fit: AlignmentResult,
        prediction: Prediction,
    ) -> SurfaceFits:
        """Each starts from the whole image's pose, from the sensors', or as if it kept pace."""
        keyframe, predicted = chain.as_taken[0], prediction.best.T_odom_camera
        pose = fit.held_to(predicted) if fit.stats[0].tracked else predicted
        T_keyframe_odom = se3.inverse(keyframe.motion.T_odom_camera)
        starts = [T_keyframe_odom @ pose, T_keyframe_odom @ predicted, np.eye(4)]
        least, of_timing, share = UNDONE_SHUTTER
        seconds = least + of_timing * (np.abs(self._timing).max() + abs(current.frame.depth_lag))
        speeds = np.abs(last.velocity) + np.abs(keyframe.motion.velocity)
        error = (seconds * speeds + share * np.abs(se3.log(starts[0]))).tolist()
        turn = math.hypot(*error[3:])
        # A turn that the shutter has distorted looks like a slide.
        slide = math.hypot(*error[:3], turn * current.pyramid.typical_depth)
        elapsed = current.frame.stamp - keyframe.motion.stamp
        found = current.surfaces.fit(
            keyframe.current.surfaces,
            starts,
            elapsed,
            self.aligner.noise(),
            fit.exposures[0][0] if fit.stats[0].confirmed else 1.0,
            diagonal(slide, turn),
        )
        return SurfaceFits(pose, *found, min(SLOW_MOVER * elapsed / max(slide, 1e-6), 1) ** 2)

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
        sure = (x.recognised or (gap <= MAX_GAP_SECONDS and x.confirmed) for x in fit.stats)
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


def _intruders(
    verdict: Verdict, current: PreprocessedFrame, keyframes: tuple[TrackedFrame, ...]
) -> np.ndarray | None:
    pose = verdict.explanations[0].T_odom_camera
    earlier = {x.current.surfaces: x.motion.T_odom_camera for x in (keyframes[0], keyframes[-1])}
    return current.surfaces.intruders({view: se3.inverse(T) @ pose for view, T in earlier.items()})


def _with_intruders(
    verdict: Verdict, current: PreprocessedFrame, keyframes: tuple[TrackedFrame, ...]
) -> tuple[Verdict, np.ndarray | None]:
    """What has come into the keyframes' free space moves too. Also gives all pixels that move."""
    surfaces, intruders = current.surfaces, _intruders(verdict, current, keyframes)
    intruding = verdict.fits.changed & bool(verdict.sighting and verdict.sighting.confirmed)
    if intruders is not None:
        intruding |= surfaces.shares(intruders) > INTRUDING_SHARE
    verdict = replace(verdict, intruding=intruding)
    if not (moving := verdict.scenery.moving).any():
        return verdict, intruders
    movers = surfaces.mask(moving)
    return verdict, movers if intruders is None else movers | intruders
