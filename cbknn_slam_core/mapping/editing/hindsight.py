"""The keyframes' depth without what has gone since. Mapping masks it only in those nearby."""

from collections.abc import Iterator

import numpy as np

from cbknn_slam_core.alignment.pyramid import masked
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.floor import LEVEL_TOLERANCE, floor_frame, lifting, subsampled
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.survey import GLANCE_WIDTH, Survey
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.carving import FreeSpace
from cbknn_slam_core.mapping.editing.completion import in_sight

_WIDTH = 80
"""A keyframe's depth is tested at about this width."""


def lasting_depths(map: Map) -> dict[int, np.ndarray]:
    """By keyframe of the map frame: its depth, with zero where later views saw through it."""
    images = {id: map.keyframes[id].image for id in map.snapshot.ids()}
    samples = {id: subsampled(image.depth, image.camera, _WIDTH) for id, image in images.items()}
    votes = {id: np.zeros(depth.shape, np.int32) for id, (depth, _) in samples.items()}
    orders = {id: (map.surveys.get(id, Survey()).order, id) for id in images}
    for anchor in images:
        others = in_sight(map, anchor)
        for order, free in _views(map, anchor):
            for id in others:
                if orders[id] < (order, anchor):
                    votes[id] += free.carved(id, *samples[id]) != samples[id][0]
    gone = {id: count >= limit.VIEWS_TO_FORGET for id, count in votes.items()}
    return {id: masked(image, gone[id]).depth.clip(min=0) for id, image in images.items()}


def _views(map: Map, id: int) -> Iterator[tuple[int, FreeSpace]]:
    """The keyframe's own view and its glances, each with its order."""
    image, pose = map.keyframes[id].image, map.graph.poses[id]
    survey = map.surveys.get(id, Survey())
    depth, camera = subsampled(image.depth, image.camera, GLANCE_WIDTH)
    yield survey.order, FreeSpace(map, _above(survey.floor, depth, camera), camera, pose)
    for glance in survey.glances:
        depth, T = _above(glance.floor, glance.depth, glance.camera), glance.T_keyframe_camera
        yield glance.order, FreeSpace(map, depth, glance.camera, pose @ T)


def _above(floor: np.ndarray | None, depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Each ray ends just under the floor, or reflections would see through a polished one."""
    if floor is None or floor[3] <= 0:
        return depth
    a, b, c, eye = lifting(camera, floor_frame(floor))[2]
    v, u = np.arange(camera.height)[:, None], np.arange(camera.width)
    descent = np.maximum(-(a * u + b * v + c), 1e-6)
    return np.minimum(depth, (eye + LEVEL_TOLERANCE / 4) / descent).astype(np.float32)
