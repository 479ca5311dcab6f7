"""The one owner of the tracking thread's state. `Slam.process` calls its steps in order."""

from dataclasses import replace

import numpy as np

from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.config import Config
from cbknn_slam_core.estimation.estimator import Estimator
from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.estimation.prediction import Prediction, Verdict
from cbknn_slam_core.estimation.sensors.suite import GYRO
from cbknn_slam_core.frame import Result, SensorReport, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.snapshot import MAP_SEGMENT, MapSnapshot
from cbknn_slam_core.recognition.relocalizer import Relocalizer, nearest_keyframe
from cbknn_slam_core.recognition.verifier import PoseBelief
from cbknn_slam_core.tracking import thresholds
from cbknn_slam_core.tracking.frames import Motion, PreprocessedFrame, TrackedFrame
from cbknn_slam_core.tracking.handover import (
    Estimate,
    JobQueue,
    MapUpdate,
    Standing,
    TrackingSession,
)
from cbknn_slam_core.tracking.keyframe_inserter import KeyframeInserter
from cbknn_slam_core.tracking.keyframe_policy import Role, choose_role
from cbknn_slam_core.tracking.map_link import MapLink, frame_covariance
from cbknn_slam_core.tracking.state import Event, Occlusion, Phase, after, has_map_pose
from cbknn_slam_core.tracking.tracker import Alignment, Tracker

_EXACT = np.zeros((6, 6))
_EVENTS = {Standing.CONFIRMED: Event.CONFIRMED, Standing.UNSEEN: Event.UNCONFIRMED}


class FrontEnd:
    def __init__(self, backend: Backend, config: Config, mapper: JobQueue) -> None:
        self.read_only = False
        self.phase = Phase.EMPTY
        self._config, self._mapper = config, mapper
        self._tracker, self._estimator = Tracker(backend, config.tracking), Estimator(config)
        self._motion: Motion | None = None
        self._link: MapLink | None = None
        self._gaps, self._last_seen, self._missed = 0, -np.inf, False
        self._unchecked = False
        """Since the camera last saw, there was a step that no IMU bore out."""
        self._stamp = self._period = 0.0
        """The last frame's, and the time to it from the one before, without any pause."""
        self._occlusion, self._last_firm = Occlusion(), -np.inf
        self.change_map(MapSnapshot(), levelled=False)

    def change_map(self, snapshot: MapSnapshot, levelled: bool, find_level: bool = False) -> None:
        self._on(Event.MAP_LOADED if snapshot.keyframes else Event.MAP_CLEARED)
        self._snapshot, self.levelled, self._find_level = snapshot, levelled, find_level
        self._origin: np.ndarray | None = None
        self._hint: tuple[np.ndarray, np.ndarray] | None = None
        self._submitted: TrackingSession | None = None
        self._relocalizer, self._inserter = Relocalizer(self._tracker.aligner), KeyframeInserter()
        self._newest_segment = snapshot.last_segment
        self._lose_place()

    def change_backend(self, backend: Backend, snapshot: MapSnapshot) -> None:
        """The references are lost, and the camera is looked for where it last was."""
        hint, origin = self._hint, self._origin
        if self._link and self._motion and has_map_pose(self.phase):
            origin = self._link.T_world_odom(self._estimator) @ self._motion.T_odom_camera
            covariance = self._link.pose_covariance(self._estimator)
            covariance = covariance + diagonal(*thresholds.HINT_DEVIATION)
            hint = hint or (origin, se3.moved_covariance(origin, covariance))
        self._tracker = Tracker(backend, self._config.tracking)
        levelled = snapshot.levelled if snapshot.keyframes else self.levelled
        self.change_map(snapshot, levelled, self._find_level)
        self._hint, self._origin = (hint, None) if snapshot.ids() else (None, origin)

    def start_at(self, T_world_camera: np.ndarray, levelled: bool, find_level: bool) -> None:
        if not self._mapped:
            self._origin, self.levelled, self._find_level = T_world_camera, levelled, find_level
        elif not self.levelled:
            self._find_level = find_level

    @property
    def T_level_start(self) -> np.ndarray:
        return self._snapshot.T_level_start

    def hint(self, T_world_camera: np.ndarray, covariance: np.ndarray) -> None:
        if self._snapshot.ids():
            self._hint = T_world_camera, se3.moved_covariance(T_world_camera, covariance)

    def sensors(self) -> SensorReport:
        return self._estimator.report()

    def follow(self, snapshot: MapSnapshot) -> None:
        """A later state of the same map. If that has turned level, the pose turns with it."""
        if self._link and snapshot.T_level_start is not self.T_level_start:
            self._link = self._link.moved(snapshot.T_level_start @ se3.inverse(self.T_level_start))
        if snapshot.keyframes:
            self.levelled = snapshot.levelled
        self._snapshot = snapshot

    def apply(self, update: MapUpdate) -> None:
        self.follow(update.snapshot)
        self._tracker.set_timing(update.timing)
        if update.session is not self.session:
            return
        if update.standing is Standing.LOST:
            return self._lose_place()
        self._link = MapLink.of_update(update)
        in_map = self._snapshot.segments[update.odom_anchor.anchor] == MAP_SEGMENT
        if in_map != has_map_pose(self.phase):
            self._on(Event.PLACED_IN_MAP if in_map else Event.PLACED_IN_SEGMENT)
        if update.estimate.gaps == self._gaps:
            self._on(_EVENTS.get(update.standing, Event.DOUBTED))
            if update.view or update.standing is not Standing.CONFIRMED:
                self._tracker.set_map_view(update.view)

    def predict(self, current: PreprocessedFrame) -> Prediction | None:
        """None if the last pose says nothing of this one."""
        before, self._stamp = self._stamp, current.frame.stamp
        self._period = min(abs(self._stamp - before), thresholds.SHORT_GAP_SECONDS)
        if self._link is None or self._motion is None:
            return None
        if (seconds := current.frame.stamp - self._motion.stamp) <= 0:
            return None
        return self._estimator.predict(current.frame, seconds, current.surfaces)

    def align(self, current: PreprocessedFrame, prediction: Prediction | None) -> Alignment | None:
        if prediction is None or self._motion is None:
            return None
        return self._tracker.align(current, self._motion, prediction)

    def fuse(
        self, prediction: Prediction | None, alignment: Alignment | None
    ) -> TrackedFrame | None:
        """None if neither the camera nor odometry gives a pose."""
        if prediction is None or alignment is None or self._motion is None:
            return None
        current, attempt, verdict = alignment.current, alignment.attempt, alignment.verdict
        if attempt is None:
            self._missed = not prediction.dead_reckoned
            return None if self._missed else self._dead_reckon(current, prediction, verdict)
        sighting, stamp = attempt.sighting, current.frame.stamp
        self._estimator.fuse(prediction, verdict)
        pose, believed = self._estimator.T_odom_camera, verdict.believes_sighting
        self._unchecked |= not self._estimator.felt
        thin = not sighting.confirmed and attempt.fit.stats[0].overlap < thresholds.WEAK_OVERLAP
        blind = prediction.dead_reckoned and stamp - self._last_seen > thresholds.BLIND_SECONDS
        blind &= self._unchecked or prediction.step.seconds > thresholds.BLIND_SECONDS
        if (
            self._missed
            or blind
            or (thin and current.pyramid.has_depth and not prediction.dead_reckoned)
        ):
            self._doubt()
        resting = self.read_only and self.phase is not Phase.UNVERIFIED
        role = choose_role(
            se3.inverse(attempt.keyframe.T_odom_camera) @ pose,
            attempt.fit.stats[0].overlap,
            0.0 if resting else stamp - self._inserter.last_chosen,
            current.pyramid.has_depth,
            self._config.tracking,
            current.hidden > 0 and stamp - attempt.keyframe.stamp > thresholds.REFRESH_SECONDS,
        )
        motion = Motion(stamp, pose, self._motion.velocity_to(stamp, pose))
        firm = believed and sighting.confirmed and sighting.observability.complete
        tracked = TrackedFrame(current, motion, role, firm)
        self._tracker.advance(tracked, attempt)
        if tracked.keyframe:
            self._estimator.start_keyframe()
        self._last_seen, self._failing, self._missed, self._unchecked = stamp, 0.0, False, False
        self.submit_keyframe(tracked)
        return tracked

    def relocalise(
        self,
        current: PreprocessedFrame,
        prediction: Prediction | None,
        tracked: TrackedFrame | None,
    ) -> TrackedFrame | None:
        """Accept the pose so far, or find one in the map where there is none or a hint overrules
        it. None if the camera is lost."""
        if self._link and prediction and tracked and self._estimator.storey_change is not None:
            belief = self._link.belief(self._estimator, prediction, fused=True)
            tracked = self._leave_storey(tracked, belief)
        elif self._hint is not None:
            tracked = self._follow_hint(current, tracked, *self._hint)
        elif current.pyramid.has_depth and (tracked is None or self.session is None):
            belief = PoseBelief(current.frame.stamp, np.eye(4), None)
            if self._link and prediction:
                belief = self._link.belief(self._estimator, prediction, fused=tracked is not None)
            tracked = self._search(current, tracked, belief) or tracked
            tracked = tracked or self._start_afresh(current, belief)
        if tracked is not None:
            self._motion = tracked.motion
        return tracked if self.session else None

    def insert_keyframe(self, tracked: TrackedFrame, camera: Camera) -> None:
        assert self.session is not None
        estimator = self._estimator
        estimate = None
        if tracked.role is not Role.ORDINARY:
            self.submit_keyframe()  # one is still pending if no frame was aligned since
            ground = estimator.attitude(), estimator.T_ground_camera
            wheels = tracked.current.frame.T_odom_camera is not None
            faulty = estimator.sensors.monitors[GYRO].broken
            outvoted = estimator.camera_outvoted
            doubtful, sure = estimator.doubtful or outvoted, estimator.felt or outvoted
            motion = estimator.drift, estimator.T_revised_odom, doubtful, sure
            estimate = Estimate(*motion, self._gaps, estimator.ramps, wheels, *ground, faulty)
        self._inserter.offer(tracked, self.session, camera, estimate)

    def submit_keyframe(self, following: TrackedFrame | None = None) -> None:
        """Hand the pending keyframe to the mapper, deskewed by the motion to the next frame. It is
        dropped if the mapper is too far behind, or the camera has since lost its place."""
        if (pending := self._inserter.take()) is None:
            return
        keyframe, first = pending.tracked.keyframe, pending.session is not self._submitted
        if pending.session is not self.session or (self._mapper.saturated(keyframe) and not first):
            self._mapper.count_dropped(keyframe and not self.read_only)
            return
        if self.read_only and first and pending.session.founds:
            return
        self._submitted = pending.session
        deskewed = self._tracker.deskewed(pending.tracked, following)
        self._mapper.submit(pending.job(deskewed, self.read_only))

    def result(self, tracked: TrackedFrame, stamp: float) -> Result:
        assert self._link is not None
        motion = tracked.motion
        placed = self.phase is Phase.IN_MAP or (self.phase is Phase.OFF_MAP and not self.read_only)
        covariance = self._link.pose_covariance(self._estimator)
        estimator, pose = self._estimator, None
        hidden = max(tracked.current.hidden, 0 if estimator.felt else estimator.movable_share)
        occluded = self._occlusion.lingers(motion.stamp, hidden, covariance)
        firm = tracked.firm and tracked.current.pyramid.has_depth and not occluded
        self._last_firm = motion.stamp if firm else self._last_firm
        firm |= estimator.felt and 0 <= motion.stamp - self._last_firm < thresholds.BLIND_SECONDS
        firm &= max(covariance.diagonal()[:3].tolist()) < thresholds.MAX_TRACKING_DEVIATION**2
        if has_map_pose(self.phase):
            pose = self._link.T_world_odom(estimator) @ motion.T_odom_camera
        if pose is not None and len(self._snapshot.poses):
            T_origin_camera = se3.inverse(self._snapshot.poses[0]) @ pose
            covariance += frame_covariance(T_origin_camera, estimator)
        return Result(
            stamp,
            State.TRACKING if firm and placed and not estimator.doubtful else State.DEGRADED,
            pose,
            motion.T_odom_camera.copy(),
            covariance,
            motion.velocity.copy(),
            tracked.keyframe,
            self._estimator.velocity_covariance,
        )

    @property
    def _mapped(self) -> bool:
        """Whether the map has a keyframe, or will once the mapper is done."""
        return bool(self._snapshot.keyframes) or self._submitted is not None

    def _on(self, event: Event) -> None:
        self.phase = after(self.phase, event)

    def _doubt(self) -> None:
        """The camera's chain of poses has a weak link, and the mapper must check what follows."""
        self._gaps += 1
        self._on(Event.DOUBTED)

    def _lose_place(self) -> None:
        self._tracker.stop()
        self.session: TrackingSession | None = None
        self._link = None
        self._failing = 0.0
        """Seconds of frames with depth that could not be placed."""

    def _dead_reckon(
        self, current: PreprocessedFrame, prediction: Prediction, verdict: Verdict
    ) -> TrackedFrame:
        """If the camera sees, but twice not its references, it starts again from the wheels."""
        assert self._motion is not None
        self._estimator.fuse(prediction, verdict)
        stamp, pose = current.frame.stamp, self._estimator.T_odom_camera
        motion = Motion(stamp, pose, self._motion.velocity_to(stamp, pose))
        self._unchecked |= not self._estimator.felt
        before, self._failing = self._failing, self._period * current.pyramid.has_depth
        if not (before and self._failing):
            tracked = TrackedFrame(current, motion, Role.ORDINARY, firm=False)
            if self._tracker.remember(tracked):
                self._estimator.start_keyframe()
            return tracked
        self._estimator.start_keyframe()
        if self._unchecked:
            self._doubt()
        self._last_seen, self._failing, self._unchecked = stamp, 0.0, False
        return self._tracker.start(current, motion)

    def _search(
        self, current: PreprocessedFrame, tracked: TrackedFrame | None, belief: PoseBelief
    ) -> TrackedFrame | None:
        snapshot = self._snapshot
        ids = sorted(snapshot.keyframes) if self.phase is Phase.DETACHED else snapshot.ids()
        if not (match := self._relocalizer.search(snapshot, ids, current.pyramid, belief)):
            return None
        pose, covariance = match.T_world_camera(snapshot), match.covariance(snapshot)
        return self._begin(current, tracked, match.keyframe, pose, covariance)

    def _follow_hint(
        self,
        current: PreprocessedFrame,
        tracked: TrackedFrame | None,
        pose: np.ndarray,
        covariance: np.ndarray,
    ) -> TrackedFrame:
        self._hint = None
        self._on(Event.PLACED_BY_HINT)
        belief = PoseBelief(current.frame.stamp, pose, covariance)
        found = self._search(current, tracked, belief) if current.pyramid.has_depth else None
        anchor = nearest_keyframe(self._snapshot, pose)
        return found or self._begin(current, tracked, anchor, pose, covariance, verified=False)

    def _start_afresh(self, current: PreprocessedFrame, belief: PoseBelief) -> TrackedFrame | None:
        """The first frame founds the map. Later segments wait, in case relocalisation succeeds."""
        self._failing += self._period
        if not self._mapped and not self.read_only:
            return self._found_map(current)
        if self._failing < thresholds.MAX_GAP_SECONDS:
            return None
        return self._start_apart(current, None, belief)

    def _leave_storey(self, tracked: TrackedFrame, belief: PoseBelief) -> TrackedFrame | None:
        """A lift has stopped. The map has one grid, so another storey is a segment of its own."""
        rise = self._estimator.storey_change
        assert rise is not None
        pose = belief.T_world_camera @ se3.compose(np.eye(3), rise)
        spread = diagonal(thresholds.RIDE_NOISE * float(np.linalg.norm(rise)), 0)
        covariance = None if belief.covariance is None else belief.covariance + spread
        arrived = replace(belief, T_world_camera=pose, covariance=covariance)
        return self._start_apart(tracked.current, tracked, arrived) or tracked

    def _start_apart(
        self, current: PreprocessedFrame, tracked: TrackedFrame | None, belief: PoseBelief
    ) -> TrackedFrame | None:
        """A new segment, or in a map that may not grow, odometry alone."""
        anchor = self._link.anchor if self._link and belief.covariance is not None else None
        covariance = _EXACT if belief.covariance is None else belief.covariance
        if not self.read_only:
            self._newest_segment += 1
            pose, segment = belief.T_world_camera, self._newest_segment
            return self._begin(current, tracked, anchor, pose, covariance, founds=segment)
        if anchor is None:
            return None
        # Odometry goes on unpublished, so that the doubt about the place stops growing.
        tracked = self._begin(current, tracked, anchor, belief.T_world_camera, covariance)
        self.session = None
        self._on(Event.GAVE_UP)
        return tracked

    def _found_map(self, current: PreprocessedFrame) -> TrackedFrame:
        mount = current.frame.T_base_camera
        if self._origin is None and mount is not None:
            self._origin, self.levelled = np.array(mount, dtype=float), True
        pose = self._motion.T_odom_camera if self._motion else np.eye(4)
        pose = pose if self._origin is None else self._origin
        self._motion = self._motion or Motion(current.frame.stamp, pose, np.zeros(6))
        return self._begin(current, None, None, pose, _EXACT, founds=MAP_SEGMENT)

    def _begin(
        self,
        current: PreprocessedFrame,
        tracked: TrackedFrame | None,
        anchor: int | None,
        pose: np.ndarray,
        covariance: np.ndarray,
        founds: int | None = None,
        verified: bool = True,
    ) -> TrackedFrame:
        """A session. After a loss, odometry goes on from where it stopped."""
        estimator, last = self._estimator, tracked.motion if tracked else self._motion
        odom = last.T_odom_camera if last else np.eye(4)
        if self._config.planar and self.levelled and estimator.sensors.assumed_mount is None:
            estimator.sensors.assume_mount(pose)
        if tracked is None:
            estimator.restart(current.frame, odom)
            self._tracker.stop()
        estimator.start_keyframe()
        segment = int(self._snapshot.segments[anchor]) if founds is None else founds
        self.session = TrackingSession(
            odom_anchor=None if anchor is None else self._snapshot.place(anchor, pose, odom),
            founds=founds is not None,
            segment=segment,
            T_world_odom=pose @ se3.inverse(odom),
            covariance=covariance,
            drift=estimator.drift,
            T_revised_odom=estimator.T_revised_odom,
            levelled=self.levelled,
            find_level=self._find_level,
            verified=verified,
        )
        self._link, self._failing = MapLink.of_session(self.session, self._snapshot), 0.0
        self._last_seen, self._missed = current.frame.stamp, False
        if verified:
            self._on(Event.PLACED_IN_MAP if segment == MAP_SEGMENT else Event.PLACED_IN_SEGMENT)
        return self._tracker.start(current, Motion(current.frame.stamp, odom, np.zeros(6)))
