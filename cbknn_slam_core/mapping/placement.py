"""Placing each job in the map, and deciding whether its pose may edit it."""

import math
from dataclasses import replace

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.backend.transfers import on_host
from cbknn_slam_core.estimation.attitude import Attitude, heights
from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.estimation.keyframe_graph import measured_edge, systematic_drift, travel
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.snapshot import MAP_SEGMENT, OdomAnchor
from cbknn_slam_core.mapping.keyframe_context import POOR, Evidence, KeyframeContext
from cbknn_slam_core.recognition.matching import Match, nearby
from cbknn_slam_core.recognition.relocalizer import nearest_keyframe
from cbknn_slam_core.recognition.scan_matching import ScanMatcher
from cbknn_slam_core.recognition.thresholds import SCAN_SURE, SCAN_TRAVEL
from cbknn_slam_core.recognition.verifier import PoseBelief
from cbknn_slam_core.tracking.handover import KeyframeJob, Standing, TrackingSession
from cbknn_slam_core.tracking.thresholds import HIDDEN_SHARE

CHANGED_SCENE_JOBS = 4
"""If unbroken tracking fails to fit the map for so many jobs, it is the scene that has changed."""
DOUBT_TRAVEL = 3.0
"""Metres after which a contradicted pose is given up, and one that is not is built on."""
OPEN_LOOP = 4.0
"""Odometry drifts this much faster, in variance, than keyframes that are linked to several."""
ANYWHERE = diagonal(10.0, math.pi / 2)
"""The covariance of a pose that the map contradicts."""
CHANGE_OF_ANCHOR = diagonal(0.003, 0.002)
"""How well neighbouring keyframes agree with one another."""
STILL_TRAVEL = 0.05
"""Metres between two jobs of a camera that stands still."""


class Placement:
    """What the mapper knows of one tracking session. Covariances are of twists in the world."""

    def __init__(self, map: Map, session: TrackingSession) -> None:
        self._map, self.session = map, session
        self._odom_anchor = session.odom_anchor
        self._anchor = session.odom_anchor.anchor if session.odom_anchor else None
        self.first_node = len(map.graph.poses)
        if self._odom_anchor and not session.founds:
            self._odom_anchor = _on_the_newest_side(map, self._odom_anchor)
            self._anchor = self._odom_anchor.anchor
        self._covariance = session.covariance
        """Relative to the anchor."""
        self.step = 0.0
        """Travel since the last job."""
        self._scans: ScanMatcher | None = None
        self._unscanned_travel = math.inf
        self._guessed = self._interrupted = not session.verified
        self._contradicted = self._fits_by_shape = False
        self._last: KeyframeJob | None = None
        self._pose: np.ndarray | None = None
        """The last job's."""
        self._ramps: int | None = None
        self._failures, self._doubted_travel, self._unanchored_travel = 0, 0.0, 0.0

    @property
    def anchor(self) -> int:
        assert self._anchor is not None
        return self._anchor

    @property
    def in_doubt(self) -> bool:
        return self._guessed or self._contradicted

    def predict(self, job: KeyframeJob) -> np.ndarray:
        """The job's pose by the tracker's odometry."""
        odom, T_world_odom = job.deskewed.T_odom_camera, self.session.T_world_odom
        if self._odom_anchor is not None:
            T_world_odom = self._map.graph.poses[self.anchor] @ self._odom_anchor.T_anchor_odom
        last, self._last = self._last, job
        drift = job.estimate.drift - (last.estimate.drift if last else self.session.drift)
        self._covariance = self._covariance + se3.moved_covariance(T_world_odom, drift)
        if last is not None:
            self.step = travel(se3.inverse(last.deskewed.T_odom_camera) @ odom)
            self._unanchored_travel += self.step
            self._unscanned_travel += self.step
            self._unscanned_travel += math.inf if job.estimate.gaps != last.estimate.gaps else 0
            self._interrupted |= job.estimate.gaps != last.estimate.gaps
        return T_world_odom @ odom

    def place(self, context: KeyframeContext, aligner: Aligner) -> Standing:
        attitude = self._attitude(context.job, context.T_world_camera)
        evidence, self._covariance = context.refine(
            aligner, self._covariance, attitude, self._floor_height(attitude), self._interrupted
        )
        if context.anchor != self.anchor:
            change = se3.moved_covariance(context.T_world_camera, CHANGE_OF_ANCHOR)
            self._anchor_at(context.anchor, context.job, self._covariance + change)
        if not (context.job.read_only or self._guessed):
            self._scans = None
        if evidence is Evidence.FIXED:
            self._unanchored_travel = 0.0
        elif self._guessed or (context.job.read_only and not context.job.still):
            evidence = self._follow_by_shape(context, evidence)
        if evidence in POOR and self._stays_where_accepted(context):
            evidence = Evidence.NOTHING  # it is the scene that has changed
        standing, job = self._standing(evidence), context.job
        if standing is Standing.UNSEEN and self._interrupted:
            # Only a view of the room can end the doubt, and a fixed map is in no hurry.
            return Standing.UNVERIFIED if job.read_only or _is_hidden(job) else standing
        return standing

    def relocalised(self, context: KeyframeContext, match: Match) -> None:
        pose = match.T_world_camera(self._map.snapshot)
        context.move(match.keyframe, pose, map_changed=True)
        covariance = se3.moved_covariance(pose, match.fit.observability.covariance)
        self._anchor_at(match.keyframe, context.job, covariance)
        self._standing(Evidence.FIXED)

    def add_node(self, job: KeyframeJob, pose: np.ndarray, segment: int) -> int:
        """With the factors of the tracker's estimate. It becomes the anchor."""
        graph, attitude = self._map.graph, self._attitude(job, pose)
        id = graph.add_node(pose, segment)
        if not job.estimate.has_odometry and _is_hidden(job):
            graph.narrow.add(id)
        if attitude is not None:
            if attitude.foot is not None and attitude.floor is None:
                attitude = replace(attitude, floor=id)
            graph.attitudes[id] = attitude
        if self._anchor is not None:
            step = se3.inverse(graph.poses[self._anchor]) @ pose
            covariance = se3.moved_covariance(se3.inverse(pose), self._covariance)
            graph.add_edge(measured_edge(self._anchor, id, step, covariance))
        self._anchor_at(id, job, np.zeros((6, 6)))
        return id

    def conclude(self, context: KeyframeContext) -> OdomAnchor:
        odom, self._pose = context.job.deskewed.T_odom_camera, context.T_world_camera
        self._odom_anchor = self._map.snapshot.place(self.anchor, self._pose, odom)
        return self._odom_anchor

    def total_covariance(self, pose: np.ndarray) -> np.ndarray:
        if self._contradicted and not self._guessed:
            return se3.moved_covariance(pose, ANYWHERE)
        return self._covariance + systematic_drift(pose, OPEN_LOOP * self._unanchored_travel)

    def belief(self, context: KeyframeContext, lost: bool) -> PoseBelief:
        graph, pose, anchor = self._map.graph, context.T_world_camera, self.anchor
        return PoseBelief(
            context.job.deskewed.stamp,
            pose,
            None if self._contradicted else self.total_covariance(pose),
            lost,
            lambda keyframe: graph.covariance_between(anchor, keyframe),
        )

    def _follow_by_shape(self, context: KeyframeContext, evidence: Evidence) -> Evidence:
        """Off the mapped route. Where the surfaces fit, a poor render says nothing against them."""
        snapshot, pose = self._map.snapshot, context.T_world_camera
        if snapshot.segments[self.anchor] != MAP_SEGMENT:
            return evidence
        if self._unscanned_travel > SCAN_TRAVEL:
            self._scans, self._unscanned_travel = self._scans or ScanMatcher(self._map), 0.0
            spread = self._covariance + systematic_drift(pose, OPEN_LOOP * self._unanchored_travel)
            refined = self._scans.refine(context.job.deskewed.pyramid, pose, spread)
            if refined:
                pose, self._covariance, self._unanchored_travel = *refined, 0.0
            self._fits_by_shape = refined is not None
        self._anchor = nearest_keyframe(snapshot, pose)
        context.move(self._anchor, pose, map_changed=False)
        deviation = se3.moved_covariance(se3.inverse(pose), self._covariance)[:3, :3].trace() ** 0.5
        if self._fits_by_shape and deviation < SCAN_SURE and not self._contradicted:
            self._guessed = self._interrupted = False
            return Evidence.CONSISTENT
        excused = evidence in POOR and self._fits_by_shape and self._guessed
        return Evidence.NOTHING if excused else evidence

    def _stays_where_accepted(self, context: KeyframeContext) -> bool:
        """The tracker still fits its keyframe, and the map accepted the last pose, close by."""
        if not context.job.still or self._failures or self._interrupted or self._pose is None:
            return False
        return travel(se3.inverse(self._pose) @ context.T_world_camera) < STILL_TRAVEL

    def _standing(self, evidence: Evidence) -> Standing:
        fits = evidence in (Evidence.FIXED, Evidence.CONSISTENT)
        if evidence is Evidence.FIXED:
            self._guessed = self._interrupted = False
        self._failures = 0 if fits or evidence is Evidence.NOTHING else self._failures + 1
        if fits or evidence is Evidence.CONTRADICTED or self._failures > CHANGED_SCENE_JOBS:
            self._contradicted = self._interrupted and not fits
        self._doubted_travel = self._doubted_travel + self.step if self._interrupted else 0.0
        if self._doubted_travel > DOUBT_TRAVEL and not self._contradicted:
            self._guessed = self._interrupted = False
        if self._doubted_travel > 2 * DOUBT_TRAVEL and not self._guessed:
            return Standing.LOST
        # Without wheels there is nothing to go on with.
        adrift = self._last is not None and not self._last.estimate.has_odometry
        if (
            self._contradicted
            and adrift
            and not self._guessed
            and self._failures > CHANGED_SCENE_JOBS + 3
        ):
            return Standing.LOST
        patience = CHANGED_SCENE_JOBS + 2 * self._interrupted
        if self.in_doubt or 0 < self._failures < patience:
            return Standing.UNVERIFIED
        return Standing.CONFIRMED if fits else Standing.UNSEEN

    def _anchor_at(self, anchor: int, job: KeyframeJob, covariance: np.ndarray) -> None:
        self._anchor, self._covariance = anchor, covariance
        self._ramps, self._unanchored_travel = job.estimate.ramps, 0.0

    def _attitude(self, job: KeyframeJob, pose: np.ndarray) -> Attitude | None:
        """The job's, on the anchor's floor unless a ramp lies between."""
        attitude, graph = job.estimate.attitude, self._map.graph
        if attitude is None or not (self._map.levelled and attitude.suits(pose)):
            return None
        theirs = None if self._anchor is None else graph.attitudes.get(self._anchor)
        founding = self.session.founds and self._ramps is None
        level = attitude.foot is not None and self._ramps in (None, job.estimate.ramps)
        return (
            replace(attitude, floor=theirs.floor) if theirs and level and not founding else attitude
        )

    def _floor_height(self, attitude: Attitude | None) -> float | None:
        graph = self._map.graph
        if attitude is None or attitude.floor is None:
            return None
        foot = graph.attitudes[attitude.floor].foot
        return None if foot is None else float(heights(graph.poses[attitude.floor], foot)[0][0])


def _on_the_newest_side(map: Map, start: OdomAnchor) -> OdomAnchor:
    """Relocalisation cannot tell the sides of an open loop apart. If the loop is false, the camera
    is more likely on the side where it was last."""
    poses, own = map.graph.poses, map.local(start.anchor)
    across = [id for id in map.local(start.anchor, across_loops=True) if id not in own]
    across = nearby(map.snapshot, across, poses[start.anchor])
    if max(across, default=-1) < max(
        nearby(map.snapshot, list(own), poses[start.anchor]), default=0
    ):
        return start
    T_world_odom = poses[start.anchor] @ start.T_anchor_odom
    return OdomAnchor(max(across), se3.inverse(poses[max(across)]) @ T_world_odom)


def _is_hidden(job: KeyframeJob) -> bool:
    depth = on_host(job.deskewed.image.depth)
    return bool(np.count_nonzero(depth < 0) > HIDDEN_SHARE * depth.size)
