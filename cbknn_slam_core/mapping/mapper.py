"""What happens to a keyframe."""

from collections.abc import Callable

import numpy as np
import torch

from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.shutter import TimingEstimator
from cbknn_slam_core.backend.kernels import CPU, native
from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.config import Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.compressed_pair import CompressedPair
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.snapshot import OdomAnchor
from cbknn_slam_core.mapping.editing.editor import MapEditor
from cbknn_slam_core.mapping.keyframe_context import KeyframeContext
from cbknn_slam_core.mapping.merging import merge
from cbknn_slam_core.mapping.surveying import Surveyor
from cbknn_slam_core.recognition.loop_closer import LoopCloser, odometry_edge
from cbknn_slam_core.tracking.handover import KeyframeJob, MapUpdate, TrackingSession

NEIGHBOUR_TRAVEL = 1.5
"""A view that only a keyframe farther along the graph covers is kept, for the edge it brings."""


class Mapper:
    def __init__(self, map: Map, config: Config, stopwatch: Stopwatch) -> None:
        self.map, self._config, self._timed = map, config, stopwatch
        self._aligner = Aligner(map.backend, config.tracking)
        self._timing = TimingEstimator(self._aligner, map.snapshot.timing)
        self._closer = LoopCloser(map, self._aligner, config.loop, self._timing)
        self._surveyor = Surveyor(map)
        self._editor = MapEditor(map, config, stopwatch)
        self._session: TrackingSession | None = None
        self._odom_anchor: OdomAnchor | None = None
        self._blind, self._first_id = 0.0, 0

    def process(self, job: KeyframeJob, hurried: Callable[[], bool]) -> MapUpdate:
        with self._timed("keyframe_pose"):
            context = self._begin(job)
            came_from = context.anchor
            if not job.still:
                context.refine(self._aligner)
        if job.read_only:
            with self._timed("loop_closure"):
                context.relocalise(self._aligner)
            return self._conclude(context, None)
        with self._timed("loop_closure"):
            if self._adds_coverage(context):
                self._keep(context, came_from)
        self._surveyor.note(job, context.anchor, context.T_world_camera)
        return self._conclude(context, self._editor.edit(context, hurried))

    def _begin(self, job: KeyframeJob) -> KeyframeContext:
        if job.session is not self._session:
            self._session, self._odom_anchor, self._blind = (
                job.session,
                job.session.odom_anchor,
                0.0,
            )
            self._first_id = len(self.map.graph.poses)
        self._blind += job.blind
        if self._odom_anchor is None:
            self.map.levelled |= job.session.levelled
            pose = job.session.T_world_odom @ job.deskewed.T_odom_camera
            anchor = self._add_keyframe(job, pose, job.session.segment).id
        else:
            pose = self.map.snapshot.T_world_odom(self._odom_anchor) @ job.deskewed.T_odom_camera
            anchor = self._odom_anchor.anchor
        return KeyframeContext(self.map, self._config, job, anchor, pose)

    def _adds_coverage(self, context: KeyframeContext) -> bool:
        snapshot, image = self.map.snapshot, context.job.deskewed.pyramid
        if (
            context.anchor not in snapshot.keyframes
        ):  # forgotten since the tracker relocalised by it
            return True
        neighbours = [id for id, travel in context.local.items() if travel <= NEIGHBOUR_TRAVEL]
        overlaps = snapshot.covisible(neighbours, context.T_world_camera, image.points)
        likeness = snapshot.likeness(overlaps, context.T_world_camera, image.typical_depth)
        return max(likeness.values(), default=0) < self._config.mapping.keep_overlap

    def _keep(self, context: KeyframeContext, came_from: int) -> None:
        graph, before = self.map.graph, context.local
        keyframe = self._add_keyframe(
            context.job, context.T_world_camera, graph.segments[came_from]
        )
        step = se3.inverse(graph.poses[came_from]) @ context.T_world_camera
        graph.add_edge(odometry_edge(came_from, keyframe.id, step, self._blind))
        self._blind = 0.0
        if closed := self._closer.link(keyframe, context.job.deskewed.pyramid):
            merge(self.map, before, self.map.local(keyframe.id).keys() - before.keys())
        context.move(keyframe.id, graph.poses[keyframe.id], map_changed=closed)
        if closed:
            context.confirmed_by = min(context.view.overlaps, default=None)

    def _add_keyframe(self, job: KeyframeJob, pose: np.ndarray, segment: int) -> Keyframe:
        deskewed, archive, original = job.deskewed, self.map.archive, None
        if not archive.full:
            original = archive.append(CompressedPair.of(job.camera, job.frame.rgb, job.frame.depth))
        features, id = Features.of(deskewed.pyramid), self.map.graph.add_node(pose, segment)
        image = deskewed.image.to(CPU)
        keyframe = Keyframe(id, deskewed.stamp, image, deskewed.shutter, features, original)
        self.map.store.put(id, torch.zeros(native.PARAMETERS, 0))
        self.map.keyframes[id] = keyframe
        self.map.pyramid(keyframe, known=deskewed.pyramid)
        return keyframe

    def _conclude(self, context: KeyframeContext, render: torch.Tensor | None) -> MapUpdate:
        job, snapshot, deskewed, view = context.job, self.map.snapshot, context.job.deskewed, None
        self._odom_anchor = snapshot.place(
            context.anchor, context.T_world_camera, deskewed.T_odom_camera
        )
        if context.confirmed_by is not None:
            self._blind = 0.0
        with self._timed("reference_render"):
            if not job.still:
                camera = deskewed.image.camera
                if render is None:
                    render = self.map.render(list(context.local), context.T_world_camera, camera)
                pyramid = Pyramid.of_render(self.map.backend, render, camera)
                view = Reference(pyramid, deskewed.T_odom_camera, self._config.tracking.map_weight)
            self.map.store.rest_all_but(context.local)
        return MapUpdate(
            session=job.session,
            stamp=deskewed.stamp,
            snapshot=snapshot,
            odom_anchor=self._odom_anchor,
            view=view,
            timing=self._timing.timing,
            confirmed_by=self._time_of(context.confirmed_by),
            trained=not job.read_only,
        )

    def _time_of(self, id: int | None) -> float | None:
        """An earlier session's keyframe is older than this one's, whatever its clock read."""
        if id is None or id not in self.map.keyframes:
            return None
        return self.map.keyframes[id].stamp if id >= self._first_id else -np.inf
