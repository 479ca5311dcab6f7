"""A map that follows the world: what later depth sees through is removed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.arrays import CPU, Array, size
from cbknn_slam_core.backend.kernels import Backend, native, native_camera
from cbknn_slam_core.backend.transfers import on_host, upload
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.gaussian_store import GaussianStore
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.changes import square
from cbknn_slam_core.rendering.rasterizer import block_table


class FreeSpace:
    """What a depth image sees through. With a seed `spacing`, coarse Gaussians on its surfaces go
    too."""

    def __init__(
        self,
        map: Map,
        depth: Array,
        camera: Camera,
        T_world_camera: np.ndarray,
        spacing: float = np.inf,
    ) -> None:
        self._map, self._pose, backend = map, T_world_camera, map.backend
        window = square(2 * round(limit.EDGE_SLACK * camera.fx) + 1)
        # A hole or a mask hides what is in it and near it, unless it is a mere crack.
        depth = on_host(depth)
        depth = np.where(depth != 0, depth, cv2.morphologyEx(depth, cv2.MORPH_CLOSE, window))
        self._nearest = cv2.erode(depth, window)
        self._on_device = upload(self._nearest, backend.device)
        coarse = limit.COARSE * limit.SEED_SIZE * spacing / camera.fx
        self._camera = native_camera(camera, backend.near)
        self._margin = native.Margin(*limit.FREE_MARGIN, coarse)

    def carve_gaussians(self, store: GaussianStore, ids: Iterable[int]) -> int:
        backend, ids = self._map.backend, [id for id in ids if id in store]
        table = block_table(backend, [store.block(id) for id in ids])
        poses = self._map.block_poses(ids, self._pose)
        return backend.kernels.carve_gaussians(table, poses, *self._space(backend, self._on_device))

    def mask_keyframe(self, id: int) -> None:
        """Its image is on the host, and is masked there."""
        keyframe = self._map.keyframes[id]
        old = keyframe.image
        if (depth := self.carved(id, old.depth, old.camera)) is not old.depth:
            self._map.keyframes[id] = replace(keyframe, image=replace(old, depth=depth))

    def carved(self, id: int, depth: np.ndarray, camera: Camera) -> np.ndarray:
        """A masked copy of that keyframe's depth, or the same array if none is seen through."""
        map = self._map
        backend = map.backend if map.backend.device == CPU else Backend(CPU)
        copy, pose = depth.copy(), map.block_poses([id], self._pose)
        address, space = backend.address(copy, copy.size), self._space(backend, self._nearest)
        count = backend.kernels.carve_depth(address, native_camera(camera), pose, *space)
        return copy if count else depth

    def _space(self, backend: Backend, nearest: Array) -> tuple[Any, int, Any]:
        return self._camera, backend.address(nearest, size(nearest)), self._margin


def carve(
    map: Map,
    ids: Sequence[int],
    keyframes: Iterable[int],
    image: Image,
    T_world_camera: np.ndarray,
    spacing: int,
) -> bool:
    """Carve the Gaussians of `ids`, and mask them in `keyframes`, which would train them back.
    Returns whether the view has changed."""
    if len(map.guesses):
        FreeSpace(map, image.depth, image.camera, T_world_camera).carve_gaussians(map.guesses, ids)
    free = FreeSpace(map, image.depth, image.camera, T_world_camera, spacing)
    if free.carve_gaussians(map.store, ids) <= limit.MIN_CARVED * size(image.depth):
        return False
    for id in keyframes:
        free.mask_keyframe(id)
    return True
