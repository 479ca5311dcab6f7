"""Turns the chosen frames into jobs for the mapper."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.tracking.frames import DeskewedFrame, TrackedFrame
from cbknn_slam_core.tracking.handover import Estimate, KeyframeJob, TrackingSession
from cbknn_slam_core.tracking.thresholds import (
    FULL_MOTION_METRES,
    FULL_MOTION_RADIANS,
    TRAIL_STEP,
    TRAIL_STEPS,
)


@dataclass(frozen=True)
class PendingKeyframe:
    tracked: TrackedFrame
    session: TrackingSession
    frame: Frame
    camera: Camera
    motion: float
    estimate: Estimate
    passed: tuple[np.ndarray, ...]

    def job(self, deskewed: DeskewedFrame, read_only: bool) -> KeyframeJob:
        session, still = self.session, not self.tracked.keyframe
        return KeyframeJob(
            session,
            deskewed,
            self.frame,
            self.camera,
            self.motion,
            self.estimate,
            still,
            read_only,
            self.passed,
        )


class KeyframeInserter:
    """A keyframe waits for the frame after it, which shows how the camera moved through it."""

    def __init__(self) -> None:
        self._pending: PendingKeyframe | None = None
        self._trail: deque[np.ndarray] = deque(maxlen=TRAIL_STEPS)
        self._trail_session: TrackingSession | None = None
        self.last_chosen = self._last_stamp = -math.inf

    def offer(
        self,
        tracked: TrackedFrame,
        session: TrackingSession,
        camera: Camera,
        estimate: Estimate | None,
    ) -> None:
        """Call it for every frame; those that are not chosen have no `estimate`."""
        stamp = tracked.motion.stamp
        seconds, self._last_stamp = min(max(stamp - self._last_stamp, 0), 1), stamp
        pose = tracked.motion.T_odom_camera
        if session is not self._trail_session:
            self._trail, self._trail_session = deque([pose], TRAIL_STEPS), session
        if estimate is None:
            if math.dist(self._trail[-1][:3, 3], pose[:3, 3]) > TRAIL_STEP:
                self._trail.append(pose)
            return
        step = (seconds * tracked.motion.velocity).tolist()
        motion = max(
            math.hypot(*step[:3]) / FULL_MOTION_METRES, math.hypot(*step[3:]) / FULL_MOTION_RADIANS
        )
        # The caller may reuse its buffers.
        frame = tracked.current.frame
        frame = replace(frame, rgb=frame.rgb.copy(), depth=frame.depth.copy())
        self._pending = PendingKeyframe(
            tracked, session, frame, camera, min(motion, 1.0), estimate, (*self._trail,)[1:]
        )
        self._trail = deque([pose], TRAIL_STEPS)
        self.last_chosen = stamp

    def take(self) -> PendingKeyframe | None:
        pending, self._pending = self._pending, None
        return pending
