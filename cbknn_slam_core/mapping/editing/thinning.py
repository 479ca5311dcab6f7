"""Keeping the map within its memory: what was seen longest ago gets coarser, and at last goes."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image, masked_like, working_images
from cbknn_slam_core.backend.arrays import CPU
from cbknn_slam_core.config import DepthConfig
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.rendering.types import MEANS, OPACITY, QUATS, SCALES


def fit_budget(map: Map, budget: float, in_use: Collection[int], limits: DepthConfig) -> None:
    """Keyframes `in_use` are spared, so tracking never suffers. Their older glances go last."""
    while map.bytes > budget:
        map.thinned = True
        idle = [keyframe for id, keyframe in map.keyframes.items() if id not in in_use]
        if not idle:
            map.surveys.update({id: each.thinned() for id, each in map.surveys.items()})
            return
        finest = min(idle, key=lambda keyframe: keyframe.thinning)
        if finest.thinning >= limit.MAX_THINNING:
            map.forget(finest.id)
            continue
        small = finest.image.camera.fx < limit.MIN_FOCAL_LENGTH
        image = finest.image if small else binned(finest.image, 2, limits)
        map.keyframes[finest.id] = replace(finest, image=image, thinning=finest.thinning + 1)
        map.store.put(finest.id, coarsened(map.store.copy(finest.id)))


def coarsened(old: np.ndarray) -> np.ndarray:
    """About a quarter as many Gaussians (14, N): one for each cell of twice their own spacing."""
    if not old.size:
        return old
    octave = np.rint(np.log2(2 * np.abs(old[SCALES]).mean(0).clip(min=1e-4) / limit.SEED_SIZE))
    cells = np.vstack([octave, np.floor(old[MEANS] / 2**octave)]).T
    unique, owners = np.unique(cells, axis=0, return_inverse=True)
    totals = np.array([np.bincount(owners.ravel(), row * old[OPACITY]) for row in old])
    new = totals / np.bincount(owners.ravel(), old[OPACITY])
    new[SCALES], new[OPACITY] = limit.SEED_SIZE * 2 ** unique[:, 0], limit.SOLID_OPACITY
    new[QUATS] = np.eye(4, 1)
    return new.astype(np.float32)


def binned(image: Image, factor: int, limits: DepthConfig) -> Image:
    rgb, depth = working_images(Frame(0, image.rgb, image.depth), factor, limits)
    return masked_like(Image.of(image.camera.binned(factor), rgb, depth, CPU), image)
