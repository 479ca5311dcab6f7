"""What happens to a keyframe: it is placed, perhaps kept, and edits the map if its pose is sure."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.shutter import ShutterCalibration
from cbknn_slam_core.backend.arrays import CPU, Array
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.config import Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.leveller import Leveller
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.snapshot import MAP_SEGMENT
from cbknn_slam_core.mapping.editing.editor import MapEditor
from cbknn_slam_core.mapping.keyframe_context import KeyframeContext
from cbknn_slam_core.mapping.merging import merge, reseed, sides
from cbknn_slam_core.mapping.placement import Placement
from cbknn_slam_core.mapping.surveying import Surveyor
from cbknn_slam_core.recognition.loop_closer import LoopCloser
from cbknn_slam_core.recognition.loop_review import LoopReviewer, Visit
from cbknn_slam_core.recognition.matching import Match
from cbknn_slam_core.tracking.handover import (
    Estimate,
    KeyframeJob,
    MapUpdate,
    Standing,
    TrackingSession,
)

NEIGHBOUR_TRAVEL = 1.5
"""Metres along the graph. A view that no keyframe this near covers is kept, and adds an edge."""


class Mapper:
    def __init__(self, map: Map, config: Config, stopwatch: Stopwatch) -> None:
        self.map, self._config, self._timed = map, config, stopwatch
        self._aligner = Aligner(map.backend, config.tracking)
        self._shutter = ShutterCalibration(self._aligner)
        self._closer = LoopCloser(map, self._aligner, config.loop, self._shutter)
        self._reviewer = LoopReviewer(map, self._aligner)
        self._surveyor, self._leveller = Surveyor(map), Leveller()
        self._editor = MapEditor(map, config, stopwatch)
        self._placement: Placement | None = None
        self._last: MapUpdate | None = None
        self._gravity_dropped = self._finds_level = False
        self._merged_nodes = len(map.graph.poses)
        """`finish` may have merged or carved the keyframes before this across an open loop."""
        if map.keyframes:
            map.graph.covariance(0)

    def process(self, job: KeyframeJob, hurried: Callable[[], bool]) -> MapUpdate:
        if (last := self._last) and self._holds_for(last, job) and self._editor.rests(job):
            return replace(last, snapshot=self.map.snapshot, trained=False)
        self._last = self._process(job, hurried)
        return self._last

    def _holds_for(self, update: MapUpdate, job: KeyframeJob) -> bool:
        unbroken = update.session is job.session and update.estimate.gaps == job.estimate.gaps
        return unbroken and update.trained

    def _process(self, job: KeyframeJob, hurried: Callable[[], bool]) -> MapUpdate:
        if job.estimate.imu_faulty and not (self._gravity_dropped or job.read_only):
            self._drop_gravity(job)
        with self._timed("keyframe_pose"):
            placement, context = self._begin(job)
            standing = placement.place(context, self._aligner)
        accepted = standing in (Standing.CONFIRMED, Standing.UNSEEN)
        edits = accepted and not (job.read_only or placement.may_be_elsewhere)
        with self._timed("loop_closure"):
            across = self._review_loops(placement, context)
            if edits:
                self._extend_graph(placement, context, across)
            elif match := self._search(placement, context, standing):
                standing = Standing.CONFIRMED
                if edits := self._config.loop.enabled and placement.vindicated(context, match):
                    self._keep(placement, context, match, across)
                else:
                    placement.relocalised(context, match, self._aligner)
            if not job.read_only:
                self._switch_loops(placement, context, across)
        render = None
        if edits:
            self._surveyor.note(job, context.anchor, context.T_world_camera)
            render = self._editor.edit(context, hurried)
        return self._conclude(placement, context, standing, render, edits)

    def finish(self) -> None:
        """An open loop stays open. What its merging removes can be seeded again."""
        for loop in self.map.graph.open_loops:
            merge(self.map, *sides(self.map, loop))
        self._merged_nodes = len(self.map.graph.poses)
        if self._last and self._may_level(self._last.session, self._last.estimate):
            self._level(last=True)

    def _begin(self, job: KeyframeJob) -> tuple[Placement, KeyframeContext]:
        session, placement = job.session, self._placement
        job.deskewed.image.request()
        job.deskewed.pyramid.request(Features.level_in(job.deskewed.pyramid))
        self._closer.has_odometry = job.estimate.has_odometry
        self._shutter.use(job.deskewed.image.camera, self.map.snapshot.timing_of)
        if first := placement is None or placement.session is not session:
            placement = self._placement = Placement(self.map, session)
        assert placement is not None
        pose = placement.predict(job)
        if first and session.founds:
            self.map.levelled |= session.levelled and session.segment == MAP_SEGMENT
            features = Features.of(job.deskewed.pyramid)
            anchor = self._add_keyframe(placement, job, pose, session.segment, features).id
        else:
            anchor = placement.anchor
        return placement, KeyframeContext(self.map, self._config, job, anchor, pose)

    def _search(
        self, placement: Placement, context: KeyframeContext, standing: Standing
    ) -> Match | None:
        """The whole map, for a pose that may not edit it."""
        snapshot = self.map.snapshot
        detached = snapshot.segments[context.anchor] != MAP_SEGMENT
        adrift = context.job.read_only and (detached or standing is not Standing.CONFIRMED)
        if not (adrift or placement.may_be_elsewhere):
            return None
        belief, image = placement.belief(context, lost=detached), context.job.deskewed.pyramid
        return self._closer.find(snapshot.ids(), belief, image, context.features)

    def _review_loops(self, placement: Placement, context: KeyframeContext) -> dict[int, Match]:
        """Returns, by open loop, the keyframe across it that the view agrees with."""
        job = context.job
        if (
            job.read_only
            or job.still
            or placement.may_be_elsewhere
            or not self.map.graph.open_loops
        ):
            return {}
        view = context.T_world_camera, job.deskewed.pyramid, context.features
        return self._reviewer.review(
            Visit(context.anchor, *view, placement.step, placement.first_node)
        )

    def _switch_loops(
        self, placement: Placement, context: KeyframeContext, across: dict[int, Match]
    ) -> None:
        """Switch off the loops that are refuted, and merge the sides of those that are proven."""
        map, graph = self.map, self.map.graph
        T_anchor_camera = se3.inverse(graph.poses[context.anchor]) @ context.T_world_camera
        for loop in (refuted := self._reviewer.refuted()):
            mixed = [id for side in sides(map, loop) for id in side if id < self._merged_nodes]
            graph.switch_off(loop)
            graph.optimize(range(len(graph.poses)), iterations=10, robust=False)
            reseed(map, mixed, self._config.mapping)
            map.loops -= 1
        for loop in (proven := self._reviewer.proven()):
            merge(map, *sides(map, loop))
            del graph.loops[loop.young]
        if refuted or proven:
            pose = graph.poses[context.anchor] @ T_anchor_camera
            context.move(context.anchor, pose, map_changed=True)
        for loop in refuted:
            # The view contradicts its own side, so the camera was relocalised on the wrong one.
            if (match := across.get(loop.young)) and loop.against:
                placement.relocalised(context, match, self._aligner)

    def _extend_graph(
        self, placement: Placement, context: KeyframeContext, across: dict[int, Match]
    ) -> None:
        keep, match = self._adds_coverage(context), None
        if self._config.loop.enabled and (keep or self._closer.awaits_confirmation()):
            match = self._find_loop(placement, context)
        if keep or match:
            self._keep(placement, context, match, across)

    def _adds_coverage(self, context: KeyframeContext) -> bool:
        snapshot, image = self.map.snapshot, context.job.deskewed.pyramid
        if context.anchor not in snapshot.keyframes:  # forgotten since the tracker found it
            return True
        neighbours = [id for id, travel in context.local.items() if travel <= NEIGHBOUR_TRAVEL]
        overlaps = snapshot.covisible(neighbours, context.T_world_camera, image.points)
        likeness = snapshot.likeness(overlaps, context.T_world_camera, image.typical_depth)
        return max(likeness.values(), default=0) < self._config.mapping.keep_overlap

    def _find_loop(self, placement: Placement, context: KeyframeContext) -> Match | None:
        near = self.map.local(context.anchor, across_loops=True).keys() | context.local.keys()
        if not (distant := [id for id in self.map.keyframes if id not in near]):
            return None
        belief = placement.belief(context, self.map.graph.segments[context.anchor] != MAP_SEGMENT)
        return self._closer.find(distant, belief, context.job.deskewed.pyramid, context.features)

    def _keep(
        self,
        placement: Placement,
        context: KeyframeContext,
        loop: Match | None,
        across: dict[int, Match],
    ) -> None:
        graph, job, before = self.map.graph, context.job, context.local
        segment = graph.segments[context.anchor]
        keyframe = self._add_keyframe(
            placement, job, context.T_world_camera, segment, context.features
        )
        for id, match in across.items():
            if match.fit.stats[0].confirmed:
                graph.add_edge(replace(match.edge_to(keyframe.id), loop=id))
        closed = loop is not None and self._closer.close(keyframe.id, loop)
        self._closer.link(keyframe, context.unmoved)
        if closed and keyframe.id not in graph.loops:
            merge(self.map, before, self.map.local(keyframe.id).keys() - before.keys())
        context.move(keyframe.id, graph.poses[keyframe.id], map_changed=closed)

    def _add_keyframe(
        self,
        placement: Placement,
        job: KeyframeJob,
        pose: np.ndarray,
        segment: int,
        features: Features,
    ) -> Keyframe:
        deskewed = job.deskewed
        original = self.map.archive.append(job.camera, job.frame.rgb, job.frame.depth)
        image = deskewed.image.to(CPU)  # before the graph changes, for a card may fail
        id = placement.add_node(job, pose, segment)
        keyframe = Keyframe(id, deskewed.stamp, image, deskewed.shutter, features, original)
        self.map.store.put(id, np.zeros((native.PARAMETERS, 0), np.float32))
        self.map.keyframes[id] = keyframe
        self.map.pyramid(keyframe, known=deskewed.pyramid)
        return keyframe

    def _drop_gravity(self, job: KeyframeJob) -> None:
        """Forget what a faulty IMU said of up. A map that had its level from nothing else is not
        levelled until the keyframes show the floor."""
        map, graph = self.map, self.map.graph
        if job.T_ground_camera is not None:
            return  # a wheeled base takes its level from the floor
        self._gravity_dropped = True
        graph.attitudes = {id: x for id, x in graph.attitudes.items() if id < map.loaded_nodes}
        graph.covariances = {}
        graph.optimize(range(len(graph.poses)), iterations=5)
        by_odometry = job.frame.T_base_camera is not None and job.estimate.has_odometry
        map.levelled &= by_odometry or map.loaded_nodes > 0
        self._finds_level = not map.levelled

    def _may_level(self, session: TrackingSession, estimate: Estimate) -> bool:
        """The keyframes set the level only while neither gravity nor a mount does."""
        wanted = self._finds_level or (session.find_level and estimate.attitude is None)
        return wanted and not self.map.graph.attitudes

    def _level_if_due(self, context: KeyframeContext) -> None:
        """Only at a keyframe that was just kept, with no jump awaiting confirmation: then no
        correction or covariance is held in the world frame, which may turn."""
        job, closer, map = context.job, self._closer, self.map
        kept = map.keyframes.get(len(map.graph.poses) - 1)
        if not (kept and kept.stamp == job.deskewed.stamp):
            return
        if closer.awaits_confirmation():
            return
        if self._leveller.due(map.snapshot.ids()) and (turn := self._level()) is not None:
            context.T_world_camera = turn @ context.T_world_camera

    def _level(self, last: bool = False) -> np.ndarray | None:
        """Returns T_new_old if the map has turned."""
        map = self.map
        images = {id: map.keyframes[id].image for id in map.snapshot.ids()}
        turn, map.levelled = self._leveller.review(images, map.graph.poses, map.levelled, last)
        if turn is not None:
            map.turn(turn)
        return turn

    def _view_for_tracker(self, context: KeyframeContext, render: Array | None) -> Reference:
        """The render that training left, or else the one that placed the keyframe."""
        deskewed, weight = context.job.deskewed, self._config.tracking.map_weight
        if render is not None:
            pyramid = Pyramid.of_render(self.map.backend, render, deskewed.image.camera)
            return Reference(pyramid, deskewed.T_odom_camera, weight)
        T_camera_view = se3.inverse(context.T_world_camera) @ context.view.T_world_camera
        return Reference(context.view.surface, deskewed.T_odom_camera @ T_camera_view, weight)

    def _conclude(
        self,
        placement: Placement,
        context: KeyframeContext,
        standing: Standing,
        render: Array | None,
        trained: bool,
    ) -> MapUpdate:
        job, deskewed, view = context.job, context.job.deskewed, None
        with self._timed("reference_render"):
            fits = context.unmoved is deskewed.pyramid
            if fits and not job.still and (trained or standing is Standing.CONFIRMED):
                view = self._view_for_tracker(context, render)
            self.map.store.rest_all_but(context.local)
        if trained and self._may_level(job.session, job.estimate):
            self._level_if_due(context)
        self.map.graph.covariance(context.anchor)
        return MapUpdate(
            session=job.session,
            stamp=deskewed.stamp,
            estimate=job.estimate,
            snapshot=self.map.snapshot,
            odom_anchor=placement.conclude(context),
            standing=standing,
            covariance=placement.total_covariance(context.T_world_camera),
            view=view,
            timing=self._shutter.timing,
            trained=trained,
        )
