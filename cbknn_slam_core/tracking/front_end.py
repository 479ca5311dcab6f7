"""The one owner of the tracking thread's state. `Slam.process` calls its steps in order."""

import numpy as np

from cbknn_slam_core.alignment.aligner import Prior
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.config import Config
from cbknn_slam_core.estimation.motion import Motion
from cbknn_slam_core.frame import Result, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.snapshot import MAP_SEGMENT, MapSnapshot
from cbknn_slam_core.tracking.drift import Drift
from cbknn_slam_core.tracking.frames import PreprocessedFrame, TrackedFrame
from cbknn_slam_core.tracking.handover import JobQueue, MapUpdate, TrackingSession
from cbknn_slam_core.tracking.keyframe_inserter import KeyframeInserter
from cbknn_slam_core.tracking.relocalizer import Relocalizer
from cbknn_slam_core.tracking.state import Event, Phase, after
from cbknn_slam_core.tracking.thresholds import RECENT_LOSS_SECONDS, SEGMENT_PATIENCE
from cbknn_slam_core.tracking.tracker import Alignment, Tracker


class FrontEnd:
    def __init__(self, backend: Backend, config: Config, mapper: JobQueue) -> None:
        self.read_only = False
        self.phase = Phase.EMPTY
        self._tracker, self._mapper = Tracker(backend, config.tracking), mapper
        self._motion: Motion | None = None
        self.change_map(MapSnapshot(), levelled=False)

    def change_map(self, snapshot: MapSnapshot, levelled: bool) -> None:
        self._tracker.stop()
        self._on(Event.MAP_LOADED if snapshot.keyframes else Event.MAP_CLEARED)
        self._snapshot, self.levelled = snapshot, levelled
        self._origin: np.ndarray | None = None
        self.session: TrackingSession | None = None
        self._submitted: TrackingSession | None = None
        self._relocalizer, self._inserter = Relocalizer(self._tracker.aligner), KeyframeInserter()
        self._drift, self._T_world_odom, self._failures = Drift(), np.eye(4), 0
        self._newest_segment = int(snapshot.segments.max(initial=MAP_SEGMENT))

    def start_at(self, T_world_camera: np.ndarray, levelled: bool) -> None:
        if not self._mapped:
            self._origin, self.levelled = T_world_camera, levelled

    def hint(self, T_world_camera: np.ndarray) -> None:
        self._relocalizer.hint(T_world_camera)

    def apply(self, update: MapUpdate) -> None:
        self._snapshot = update.snapshot
        self._tracker.set_timing(update.timing)
        if update.session is not self.session:
            return
        self._T_world_odom = self._snapshot.T_world_odom(update.odom_anchor)
        segment = self._snapshot.segments[update.odom_anchor.anchor]
        if self.phase is Phase.DETACHED and segment == MAP_SEGMENT:
            self._on(Event.PLACED_IN_MAP)
        if update.view is not None:
            self._tracker.set_map_view(update.view)
            self._on(Event.UNCONFIRMED if update.confirmed_by is None else Event.CONFIRMED)
        if update.confirmed_by is not None:
            self._drift.confirm(update.confirmed_by)

    def predict(self, current: PreprocessedFrame) -> Prior | None:
        return self._tracker.predict(current)

    def align(self, current: PreprocessedFrame, prior: Prior | None) -> Alignment | None:
        return self._tracker.align(current, prior) if prior else None

    def fuse(self, current: PreprocessedFrame, alignment: Alignment | None) -> TrackedFrame | None:
        if alignment is None:
            return None
        idle = 0.0 if self.read_only else current.frame.stamp - self._inserter.last_chosen
        tracked = self._tracker.fuse(current, alignment, idle)
        self.submit_keyframe(tracked)
        return tracked

    def relocalise(
        self, current: PreprocessedFrame, tracked: TrackedFrame | None
    ) -> TrackedFrame | None:
        """Accept the tracker's answer, or find another where it has none or a hint overrules it."""
        if current.pyramid.has_depth and (tracked is None or self._relocalizer.has_hint):
            tracked = self._search(current, tracked) or tracked
            if tracked is None and not self.read_only:
                tracked = self._found_segment(current)
        if tracked is not None:
            if self._motion is not None:
                seconds = max(tracked.motion.stamp - self._motion.stamp, 0)
                self._drift.add(tracked, seconds, off_map=self._outside_fixed_map)
            self._motion, self._failures = tracked.motion, 0
        return tracked

    def insert_keyframe(self, tracked: TrackedFrame, camera: Camera) -> None:
        assert self.session is not None
        self._inserter.offer(tracked, self.session, camera)

    def submit_keyframe(self, following: TrackedFrame | None = None) -> None:
        """Hand the pending keyframe to the mapper, deskewed by the motion to the next frame."""
        if (pending := self._inserter.take(self.session)) is None:
            return
        first = pending.session is not self._submitted
        if self._mapper.saturated and not first:
            return
        if self.read_only and first and pending.session.odom_anchor is None:
            return
        deskewed = self._tracker.deskewed(pending.tracked, following)
        self._submitted = pending.session
        self._mapper.submit(
            pending.job(deskewed, self._drift.take_blind_distance(), self.read_only)
        )

    def result(self, tracked: TrackedFrame) -> Result:
        motion, in_map = tracked.motion, self.phase is not Phase.DETACHED
        seen = tracked.convincing and tracked.observability.complete
        firm = seen and tracked.current.pyramid.has_depth and not self._outside_fixed_map
        return Result(
            motion.stamp,
            State.TRACKING if firm and in_map else State.DEGRADED,
            self._T_world_odom @ motion.T_odom_camera if in_map else None,
            motion.T_odom_camera.copy(),
            self._drift.covariance(tracked),
            motion.velocity.copy(),
            tracked.keyframe,
        )

    @property
    def _mapped(self) -> bool:
        """Whether the map has a keyframe, or will once the mapper is done."""
        return bool(self._snapshot.keyframes) or self._submitted is not None

    @property
    def _outside_fixed_map(self) -> bool:
        return self.read_only and self.phase is Phase.OFF_MAP

    def _on(self, event: Event) -> None:
        self.phase = after(self.phase, event)

    def _search(
        self, current: PreprocessedFrame, tracked: TrackedFrame | None
    ) -> TrackedFrame | None:
        snapshot, motion, predicted = self._snapshot, self._motion, None
        if self.session and motion and 0 < current.frame.stamp - motion.stamp < RECENT_LOSS_SECONDS:
            predicted = self._T_world_odom @ motion.predict(current.frame)
        ids = sorted(snapshot.keyframes) if self.phase is Phase.DETACHED else snapshot.ids()
        if not (match := self._relocalizer.search(snapshot, ids, current.pyramid, predicted)):
            return None
        odom = self._odometry(tracked)
        anchor = snapshot.place(match.keyframe, match.T_world_camera(snapshot), odom)
        segment = int(snapshot.segments[match.keyframe])
        self._begin(TrackingSession(anchor, segment, snapshot.T_world_odom(anchor)))
        return self._tracker.start(current, odom, match.fit.observability)

    def _found_segment(self, current: PreprocessedFrame) -> TrackedFrame | None:
        """The first frame founds the map. Later segments wait, in case relocalisation succeeds."""
        self._failures += 1
        if self._mapped and self._failures < SEGMENT_PATIENCE:
            return None
        odom = self._odometry(None)
        pose = self._T_world_odom @ (self._motion.predict(current.frame) if self._motion else odom)
        if self._mapped:
            self._newest_segment += 1
        elif self._origin is not None:
            pose, odom = self._origin, odom if self._motion else self._origin
        segment = self._newest_segment if self._mapped else MAP_SEGMENT
        self._begin(TrackingSession(None, segment, pose @ se3.inverse(odom), self.levelled))
        return self._tracker.start(current, odom)

    def _odometry(self, tracked: TrackedFrame | None) -> np.ndarray:
        """After a loss, odometry goes on from where it stopped."""
        motion = tracked.motion if tracked else self._motion
        return motion.T_odom_camera if motion else np.eye(4)

    def _begin(self, session: TrackingSession) -> None:
        self.session, self._T_world_odom, self._drift = session, session.T_world_odom, Drift()
        self._on(Event.PLACED_IN_MAP if session.segment == MAP_SEGMENT else Event.PLACED_IN_SEGMENT)
