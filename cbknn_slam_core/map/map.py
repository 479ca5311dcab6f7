"""The map: keyframes, their pose graph and their Gaussians. One thread uses it at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.estimation.keyframe_graph import KeyframeGraph
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.archive import Archive
from cbknn_slam_core.map.gaussian_store import GaussianStore
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.map.submap import Submap
from cbknn_slam_core.map.survey import Survey
from cbknn_slam_core.rendering.rasterizer import Rasterizer
from cbknn_slam_core.rendering.types import MEANS, QUATS, Gaussians, Smoothing

CACHED_PYRAMIDS = 8


@dataclass(frozen=True)
class MapChanges:
    """What brings a reader's copy of the Gaussians nearer to the map."""

    poses: dict[int, np.ndarray]
    """T_world_keyframe of every block in the map frame, oldest first."""
    blocks: dict[int, tuple[int, torch.Tensor]]
    """The version and Gaussians (14, N) of blocks that changed, in their keyframes' frames."""
    gaussians: int
    levelled: bool


class Map:
    def __init__(self, backend: Backend, archive: Archive) -> None:
        self.backend, self.archive = backend, archive
        self.rasterizer = Rasterizer(backend)
        self.keyframes: dict[int, Keyframe] = {}
        """Least recently visited first."""
        self.surveys: dict[int, Survey] = {}
        self.graph = KeyframeGraph()
        self.store = GaussianStore(backend.device)
        self.levelled = False
        self.loops = 0
        self.thinned = False
        self._pyramids: dict[Keyframe, Pyramid] = {}

    @property
    def snapshot(self) -> MapSnapshot:
        return MapSnapshot(
            dict(self.keyframes),
            self.graph.poses,
            self.graph.segments,
            dict(self.surveys),
            self.levelled,
            dict(self.graph.covariances),
        )

    @property
    def bytes(self) -> int:
        keyframes = sum(keyframe.bytes for keyframe in self.keyframes.values())
        surveys = sum(survey.bytes for survey in self.surveys.values())
        return self.store.bytes + keyframes + surveys + 1000 * len(self.graph.edges)

    def local(self, anchor: int) -> dict[int, float]:
        """The keyframes around `anchor`, with their travel from it."""
        distances = self.graph.neighbourhood(anchor)
        return {id: distance for id, distance in distances.items() if id in self.keyframes}

    def touch(self, id: int) -> None:
        self.keyframes[id] = self.keyframes.pop(id)

    def forget(self, id: int) -> None:
        """Its node stays in the graph, which keeps the rest of the map connected."""
        del self.keyframes[id]
        self.surveys.pop(id, None)
        self.store.remove(id)

    def pyramid(self, keyframe: Keyframe, known: Pyramid | None = None) -> Pyramid:
        pyramid = self._pyramids.pop(keyframe, known) or keyframe.pyramid(self.backend)
        self._pyramids[keyframe] = pyramid
        if len(self._pyramids) > CACHED_PYRAMIDS:
            del self._pyramids[next(iter(self._pyramids))]
        return pyramid

    def block_poses(self, ids: Sequence[int], T_world_camera: np.ndarray) -> np.ndarray:
        return se3.inverse(T_world_camera) @ self.graph.poses[list(ids)]

    def render(
        self,
        ids: Sequence[int],
        T_world_camera: np.ndarray,
        camera: Camera,
        smoothing: Smoothing | None = None,
        for_backward: bool = False,
        adam: Any = None,
    ) -> torch.Tensor:
        """(5, H, W) of these keyframes' Gaussians. With `adam`, a backward pass trains them."""
        blocks = [self.store.block(id, trainable=adam is not None) for id in ids]
        poses = self.block_poses(ids, T_world_camera)
        return self.rasterizer.forward(blocks, poses, camera, smoothing, for_backward, adam)

    def gaussians(self, limit: int | None = None) -> Gaussians:
        """A copy in the map frame, thinned evenly to `limit`."""
        stride = -(-len(self.store) // max(limit, 1)) if limit is not None else 1
        parts, seen = [torch.zeros(native.PARAMETERS, 0)], 0
        for id in self.snapshot.ids():
            alive = self.store.copy(id)
            chosen = alive[:, -seen % max(stride, 1) :: max(stride, 1)]
            parts.append(moved(chosen, self.graph.poses[id]))
            seen += alive.shape[1]
        return Gaussians.unpack(torch.cat(parts, 1)[:, :limit])

    def changes(self, known: Mapping[int, int], limit: int) -> MapChanges:
        """About `limit` Gaussians of the blocks whose `known` version is stale, stalest first."""
        ids, versions, blocks = self.snapshot.ids(), self.store.versions, {}
        stale = (id for id in ids if known.get(id) != versions[id])
        for id in sorted(stale, key=lambda id: known.get(id, 0)):
            if limit <= 0:
                break
            blocks[id] = versions[id], self.store.copy(id)
            limit -= blocks[id][1].shape[1]
        poses = dict(zip(ids, self.graph.poses[ids], strict=True))
        return MapChanges(poses, blocks, len(self.store), self.levelled)

    def submaps(self) -> list[Submap]:
        return [
            Submap(
                self.keyframes[id],
                self.graph.poses[id],
                self.store.revisions[id],
                self.store.copy(id),
            )
            for id in self.snapshot.ids()
        ]


def moved(parameters: torch.Tensor, T_new_old: np.ndarray) -> torch.Tensor:
    """Gaussians (14, N) in another frame."""
    x, y, z, w = Rotation.from_matrix(T_new_old[:3, :3]).as_quat()
    product = parameters.new_tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    T, result = parameters.new_tensor(T_new_old), parameters.clone()
    result[MEANS] = T[:3, :3] @ parameters[MEANS] + T[:3, 3:]
    result[QUATS] = product @ parameters[QUATS]
    return result
