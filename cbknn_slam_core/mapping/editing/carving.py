"""A map that follows the world: what later depth sees through is removed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.kernels import native, native_camera
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.rendering.rasterizer import block_table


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
    backend, pixels = map.backend, image.depth.numel()
    camera = native_camera(image.camera, backend.near)
    window = np.ones((2 * round(limit.EDGE_SLACK * image.camera.fx) + 1,) * 2, np.uint8)
    # A hole or a mask hides what is in it and near it, unless it is a mere crack.
    depth = image.depth.cpu().numpy()
    depth = np.where(depth != 0, depth, cv2.morphologyEx(depth, cv2.MORPH_CLOSE, window))
    nearest = torch.from_numpy(cv2.erode(depth, window)).to(backend.device)
    free = (
        camera,
        backend.address(nearest, pixels),
        native.Margin(
            *limit.FREE_MARGIN, limit.COARSE * limit.SEED_SIZE * spacing / image.camera.fx
        ),
    )
    table = block_table(backend, [map.store.block(id) for id in ids])
    removed = backend.kernels.carve_gaussians(table, map.block_poses(ids, T_world_camera), *free)
    if removed <= limit.MIN_CARVED * pixels:
        return False
    for id in keyframes:
        old = map.keyframes[id].image
        carved, pose = (
            old.depth.to(backend.device, copy=True),
            map.block_poses([id], T_world_camera),
        )
        address = backend.address(carved, carved.numel())
        if backend.kernels.carve_depth(address, native_camera(old.camera), pose, *free):
            map.keyframes[id] = replace(map.keyframes[id], image=replace(old, depth=carved.cpu()))
    return True
