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
from cbknn_slam_core.mapping.keyframe_context import POOR, Agreement, KeyframeContext
from cbknn_slam_core.mapping.trust import Basis, Trust
from cbknn_slam_core.recognition.furniture import Doubt, Piece, deviation, doubt_from
from cbknn_slam_core.recognition.matching import Match, nearby
from cbknn_slam_core.recognition.relocalizer import nearest_keyframe
from cbknn_slam_core.recognition.scan_matching import ScanMatcher
from cbknn_slam_core.recognition.thresholds import (
    LEAST_DEVIATION,
    SCAN_SURE,
    SCAN_TRAVEL,
    UNSEEN_SLIP,
)
from cbknn_slam_core.recognition.verifier import PoseBelief
from cbknn_slam_core.tracking.handover import KeyframeJob, Standing, TrackingSession
from cbknn_slam_core.tracking.thresholds import HIDDEN_SHARE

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
        self.first_node = len(map.graph.poses)
        """Nodes before this are of earlier sessions."""
        start = session.odom_anchor
        self._odom_anchor = (
            _on_the_newest_side(map, start) if start and not session.founds else start
        )
        self._anchor = self._odom_anchor.anchor if self._odom_anchor else None
        self._covariance = session.covariance
        """Relative to the anchor."""
        self.step = self._seconds = 0.0
        """Travel and time since the last job."""
        self._scans: ScanMatcher | None = None
        self._unscanned_travel = math.inf
        self._fits_by_shape = False
        self._trust = Trust()
        if not session.verified:
            self._trust.rest_on(Basis.HINT)
        self._doubt: Doubt | None = None
        self._last: KeyframeJob | None = None
        self._pose: np.ndarray | None = None
        """The last job's."""
        self._ramps: int | None = None
        self._unanchored_travel = 0.0

    @property
    def anchor(self) -> int:
        assert self._anchor is not None
        return self._anchor

    @property
    def may_be_elsewhere(self) -> bool:
        """If so, the pose edits nothing, and the map is searched for a better one."""
        return self._trust.may_be_elsewhere

    def predict(self, job: KeyframeJob) -> np.ndarray:
        """The job's pose by the tracker's odometry."""
        odom, T_world_odom = job.deskewed.T_odom_camera, self.session.T_world_odom
        if self._odom_anchor is not None:
            T_world_odom = self._map.graph.poses[self.anchor] @ self._odom_anchor.T_anchor_odom
        last, self._last = self._last, job
        revised = (last.estimate if last else self.session).T_revised_odom
        T_world_odom = T_world_odom @ se3.inverse(revised) @ job.estimate.T_revised_odom
        drift = job.estimate.drift - (last.estimate.drift if last else self.session.drift)
        self._covariance = self._covariance + se3.moved_covariance(T_world_odom, drift)
        if last is not None:
            self.step = travel(se3.inverse(last.deskewed.T_odom_camera) @ odom)
            self._unanchored_travel += self.step
            self._unscanned_travel += self.step
            self._seconds = abs(job.deskewed.stamp - last.deskewed.stamp)
            if job.estimate.gaps != last.estimate.gaps:
                self._unscanned_travel = math.inf
                self._trust.interrupt()
        return T_world_odom @ odom

    def place(self, context: KeyframeContext, aligner: Aligner) -> Standing:
        trust, job = self._trust, context.job
        agreement = self._align(context, aligner)
        hinted = trust.basis is Basis.HINT
        if not (job.read_only or hinted):
            self._scans = None
        if agreement is Agreement.FIXED:
            self._unanchored_travel = 0.0
        elif hinted or (job.read_only and not job.still):
            agreement = self._follow_by_shape(context, agreement)
        if agreement in POOR and self._stays_where_accepted(context):
            agreement = Agreement.NOTHING  # it is the scene that has changed
        trust.note(agreement, self._seconds, self.step)
        if trust.overdue:
            self._accept_unchecked(context.T_world_camera, agreement)
        standing = trust.standing(agreement, job.estimate.has_odometry)
        if job.estimate.doubtful and standing is not Standing.LOST:
            return Standing.UNVERIFIED
        if standing is Standing.UNSEEN and not trust.tracked:
            # Mapping must go on after a gap. A fixed map or a hidden view waits for a check.
            return Standing.UNVERIFIED if job.read_only or _is_hidden(job) else standing
        return standing

    def vindicated(self, context: KeyframeContext, match: Match) -> bool:
        """Accept a contradicted pose if its own drift explains a match with a distant keyframe.
        The robot was not carried off then, and the match is a loop."""
        snapshot, trust, id = self._map.snapshot, self._trust, match.keyframe
        apart = snapshot.segments[id] != snapshot.segments[self.anchor]
        if context.job.read_only or trust.basis is not Basis.TRACKER or apart:
            return False
        driven = self._own_covariance(context.T_world_camera)
        belief = replace(self.belief(context, lost=False), covariance=driven)
        expected = belief.expects(id, match.T_world_camera(snapshot), self._map.levelled)
        if id in context.local or not expected:
            return False
        trust.accept()
        return True

    def relocalised(self, context: KeyframeContext, match: Match, aligner: Aligner) -> None:
        snapshot, believed = self._map.snapshot, context.T_world_camera
        pose = match.T_world_camera(snapshot)
        before = None if self._trust.contradicted else self.total_covariance(believed)
        was_on_furniture = self._trust.basis is Basis.FURNITURE
        context.move(match.keyframe, pose, map_changed=True)
        self._anchor_at(match.keyframe, context.job, match.covariance(snapshot))
        if was_on_furniture and se3.within(believed, pose, *LEAST_DEVIATION):
            self._trust.note(Agreement.FIXED, 0, 0)
            return self._settle_doubt(context, aligner)
        self._trust, self._doubt = Trust(), None
        # A jump from one piece of furniture to another leaves both places possible.
        jump = se3.log(pose @ se3.inverse(believed)) * was_on_furniture
        self._suspect_furniture(context, aligner, before, rival=np.outer(jump, jump))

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
        if self._trust.contradicted and self._trust.basis is not Basis.HINT:
            return se3.moved_covariance(pose, ANYWHERE)
        covariance = self._own_covariance(pose)
        return (
            covariance + self._doubt.in_world(self._map.graph.poses) if self._doubt else covariance
        )

    def belief(self, context: KeyframeContext, lost: bool) -> PoseBelief:
        graph, pose, anchor = self._map.graph, context.T_world_camera, self.anchor
        return PoseBelief(
            context.job.deskewed.stamp,
            pose,
            None if self._trust.contradicted else self.total_covariance(pose),
            lost,
            lambda keyframe: graph.covariance_between(anchor, keyframe),
            list(context.local),
        )

    def _own_covariance(self, pose: np.ndarray) -> np.ndarray:
        """Relative to the anchor, if nothing but drift has happened."""
        return self._covariance + systematic_drift(pose, OPEN_LOOP * self._unanchored_travel)

    def _align(self, context: KeyframeContext, aligner: Aligner) -> Agreement:
        """Fuse the map's view of the pose with the tracker's, and note what stays in doubt."""
        attitude, before = self._attitude(context.job, context.T_world_camera), self._covariance
        height, unchecked = self._floor_height(attitude), not self._trust.tracked
        sure = context.job.estimate.sure and not (unchecked or self._doubt)
        agreement, self._covariance = context.refine(
            aligner, before, attitude, height, unchecked, sure
        )
        gained = before - self._covariance
        if context.anchor != self.anchor:
            change = se3.moved_covariance(context.T_world_camera, CHANGE_OF_ANCHOR)
            self._anchor_at(context.anchor, context.job, self._covariance + change)
        if agreement not in POOR:
            self._settle_doubt(context, aligner)
        fits = agreement in (Agreement.FIXED, Agreement.CONSISTENT)
        if fits and self._trust.basis is not Basis.FURNITURE:
            self._suspect_furniture(context, aligner, gained)
        if context.dispute:
            self._hold(context.dispute, context.T_world_camera)
        return agreement

    def _suspect_furniture(
        self,
        context: KeyframeContext,
        aligner: Aligner,
        gained: np.ndarray | None,
        rival: np.ndarray | float = 0.0,
    ) -> None:
        """A match with the anchor has taken the covariance `gained` away. It is given back if the
        match rests on one piece of furniture."""
        snapshot, deskewed, pose = self._map.snapshot, context.job.deskewed, context.T_world_camera
        if self.anchor not in snapshot.keyframes:
            return
        if (covariance := doubt_from(snapshot, self.anchor, deskewed.stamp, pose, gained)) is None:
            return
        piece = Piece.matched(snapshot, self.anchor, deskewed.pyramid, context.features, pose)
        doubt = Doubt.of(snapshot, piece, covariance + rival)
        if not (piece.is_all_of(snapshot) or self._is_settled(doubt, context, aligner)):
            self._hold(doubt, pose)
            self._trust.rest_on(Basis.FURNITURE)

    def _hold(self, doubt: Doubt, pose: np.ndarray) -> None:
        """The larger doubt stays. Successive views mostly raise the same one."""
        doubts, poses = filter(None, (self._doubt, doubt)), self._map.graph.poses
        self._doubt = max(doubts, key=lambda each: deviation(pose, each.in_world(poses)))

    def _settle_doubt(self, context: KeyframeContext, aligner: Aligner) -> None:
        if self._doubt and self._is_settled(self._doubt, context, aligner):
            self._doubt = None
            self._trust.accept()

    def _is_settled(self, doubt: Doubt, context: KeyframeContext, aligner: Aligner) -> bool:
        earlier = [id for id in self._map.local(self.anchor, across_loops=True) if id < doubt.nodes]
        view = context.job.deskewed.pyramid, context.T_world_camera
        return doubt.piece.is_borne_out(aligner, self._map.snapshot, earlier, *view)

    def _accept_unchecked(self, pose: np.ndarray, agreement: Agreement) -> None:
        """Unless the view fits the map in part, the wheels may have slipped unseen."""
        self._trust.accept()
        if agreement is not Agreement.CONSISTENT:
            slip = se3.moved_covariance(pose, diagonal(UNSEEN_SLIP, 0))
            self._covariance = self._covariance + slip

    def _follow_by_shape(self, context: KeyframeContext, agreement: Agreement) -> Agreement:
        """Off the mapped route. Where the surfaces fit, a poor render says nothing against them."""
        snapshot, pose = self._map.snapshot, context.T_world_camera
        if snapshot.segments[self.anchor] != MAP_SEGMENT:
            return agreement
        if self._unscanned_travel > SCAN_TRAVEL:
            self._scans, self._unscanned_travel = self._scans or ScanMatcher(self._map), 0.0
            image = context.job.deskewed.pyramid
            refined = self._scans.refine(image, pose, self._own_covariance(pose))
            if refined:
                pose, self._covariance, self._unanchored_travel = *refined, 0.0
            self._fits_by_shape = refined is not None
        self._anchor = nearest_keyframe(snapshot, pose)
        context.move(self._anchor, pose, map_changed=False)
        spread = se3.moved_covariance(se3.inverse(pose), self._covariance)[:3, :3].trace() ** 0.5
        if self._fits_by_shape and spread < SCAN_SURE and not self._trust.contradicted:
            self._trust.accept()
            return Agreement.CONSISTENT
        excused = agreement in POOR and self._fits_by_shape and self._trust.basis is Basis.HINT
        return Agreement.NOTHING if excused else agreement

    def _stays_where_accepted(self, context: KeyframeContext) -> bool:
        """The tracker still fits its keyframe, and the map accepted the last pose, close by."""
        accepted = self._trust.tracked and self._trust.misfit is None
        if not (context.job.still and accepted) or self._pose is None:
            return False
        return travel(se3.inverse(self._pose) @ context.T_world_camera) < STILL_TRAVEL

    def _anchor_at(self, anchor: int, job: KeyframeJob, covariance: np.ndarray) -> None:
        self._anchor, self._covariance = anchor, covariance
        self._ramps, self._unanchored_travel = job.estimate.ramps, 0.0

    def _attitude(self, job: KeyframeJob, pose: np.ndarray) -> Attitude | None:
        """The job's, on the anchor's floor unless a ramp lies between or the base has left it."""
        attitude, graph = job.estimate.attitude, self._map.graph
        if attitude is None or not (self._map.levelled and attitude.suits(pose)):
            return None
        theirs = None if self._anchor is None else graph.attitudes.get(self._anchor)
        founding = self.session.founds and self._ramps is None
        level = attitude.foot is not None and self._ramps in (None, job.estimate.ramps)
        if theirs is None or founding or not level:
            return attitude
        shared = replace(attitude, floor=theirs.floor)
        spread = se3.moved_covariance(se3.inverse(pose), self._covariance)
        return shared if shared.stands_at(self._floor_height(shared), pose, spread) else attitude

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
    ours, across = (nearby(map.snapshot, ids, poses[start.anchor]) for ids in (list(own), across))
    if max(across, default=-1) < max(ours, default=0):
        return start
    T_world_odom = poses[start.anchor] @ start.T_anchor_odom
    return OdomAnchor(max(across), se3.inverse(poses[max(across)]) @ T_world_odom)


def _is_hidden(job: KeyframeJob) -> bool:
    depth = on_host(job.deskewed.image.depth)
    return bool(np.count_nonzero(depth < 0) > HIDDEN_SHARE * depth.size)
