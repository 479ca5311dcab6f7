"""Placing a keyframe in the map, against the map's CB-KNN render."""

from dataclasses import dataclass

import numpy as np
import torch

from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.config import Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.snapshot import MAP_SEGMENT
from cbknn_slam_core.mapping.gradient_pose import descend
from cbknn_slam_core.recognition.matching import relocalise
from cbknn_slam_core.rendering.types import Smoothing
from cbknn_slam_core.tracking.handover import KeyframeJob

PARTNERS = 2
STALE_PIXELS = 2.0


@dataclass(frozen=True)
class RenderedView:
    """The map as seen from one pose."""

    T_world_camera: np.ndarray
    render: torch.Tensor
    surface: Pyramid
    overlaps: dict[int, float]
    """The covisible keyframes, by the smoothed depth."""


class KeyframeContext:
    """A job under way, and the best knowledge so far of where it was taken."""

    def __init__(
        self, map: Map, config: Config, job: KeyframeJob, anchor: int, pose: np.ndarray
    ) -> None:
        self._map, self._config, self.job = map, config, job
        self.smoothing = Smoothing.of(config.smoothing, job.motion)
        self.anchor, self.T_world_camera, self.local = anchor, pose, map.local(anchor)
        self.confirmed_by: int | None = None
        """The id of the oldest keyframe that has fixed the pose."""
        self.look()

    def look(self) -> None:
        map, pose, camera = self._map, self.T_world_camera, self.job.deskewed.image.camera
        render = map.render(list(self.local), pose, camera, self.smoothing)
        surface = Pyramid.of_render(map.backend, render, camera)
        self.view = RenderedView(
            pose, render, surface, map.snapshot.covisible(self.local, pose, surface.points)
        )

    def refine(self, aligner: Aligner) -> None:
        """The pose, and with it the anchor: the keyframe that is most alike."""
        deskewed, start = self.job.deskewed, self.T_world_camera
        likeness = self._map.snapshot.likeness(
            self.view.overlaps, start, deskewed.pyramid.typical_depth
        )
        partners = list(likeness)[:PARTNERS]
        if self._config.mapping.pose_solver == "gradient_descent":
            self.T_world_camera = descend(
                self._map, list(self.local), deskewed.image, start, self.smoothing, self._config
            )
        elif not self._align(aligner, partners):
            return
        if partners:
            self.anchor, self.confirmed_by = partners[0], min(partners)

    def relocalise(self, aligner: Aligner) -> None:
        """A map that may not change cannot close a loop: we find our place in it again."""
        snapshot = self._map.snapshot
        if self.confirmed_by is not None and snapshot.segments[self.anchor] == MAP_SEGMENT:
            return
        image, hint = self.job.deskewed.pyramid, self.T_world_camera
        if match := relocalise(aligner, snapshot, snapshot.ids(), image, hint):
            self.move(match.keyframe, match.T_world_camera(snapshot), map_changed=True)
            self.confirmed_by = match.keyframe

    def move(self, anchor: int, pose: np.ndarray, map_changed: bool) -> None:
        """Take a better pose, and render again if the view is no longer the same."""
        self.anchor, self.T_world_camera, self.local = anchor, pose, self._map.local(anchor)
        change, deskewed = se3.inverse(self.view.T_world_camera) @ pose, self.job.deskewed
        radians = se3.angle(change) + se3.distance(change) / deskewed.pyramid.typical_depth
        if map_changed or radians * deskewed.image.camera.fx > STALE_PIXELS:
            self.look()

    def _align(self, aligner: Aligner, partners: list[int]) -> bool:
        """Returns whether every direction of the pose is now fixed."""
        map, view = self._map, self.view
        references = [
            Reference(view.surface, view.T_world_camera, self._config.tracking.map_weight)
        ]
        references += [
            Reference(map.pyramid(map.keyframes[id]), map.graph.poses[id]) for id in partners
        ]
        fit = aligner.fine(self.job.deskewed.pyramid, references, self.T_world_camera)
        if not any(stats.confirmed for stats in fit.stats):
            return False
        self.T_world_camera = fit.held_to(self.T_world_camera)
        return fit.observability.complete
