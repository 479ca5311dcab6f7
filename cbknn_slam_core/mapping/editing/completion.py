"""What needs all keyframes at their last poses: clearing clutter, and filling holes."""

import cv2
import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.arrays import Array, to_host
from cbknn_slam_core.config import DepthConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.gaussian_store import GaussianStore
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.carving import FreeSpace
from cbknn_slam_core.mapping.editing.exposure import gain_of, shows_colour
from cbknn_slam_core.mapping.editing.guessing import Witness, guesses
from cbknn_slam_core.mapping.editing.thinning import binned
from cbknn_slam_core.mapping.merging import merge
from cbknn_slam_core.rendering.types import MEANS, SCALES


def in_sight(map: Map, id: int) -> list[int]:
    """The keyframes whose Gaussians may show in this one, however far off along the graph."""
    ids = np.array(sorted(map.keyframes))
    ids = ids[map.graph.segments[ids] == map.graph.segments[id]]
    T_camera_keyframes = map.block_poses(ids.tolist(), map.graph.poses[id])
    behind = (T_camera_keyframes[:, 2, 3] < 0) & (T_camera_keyframes[:, 2, 2] < limit.TURNED_AWAY)
    return ids[(se3.distance(T_camera_keyframes) < limit.SIGHT) & ~behind].tolist()


def clear_clutter(map: Map) -> None:
    """Remove floaters, and the second copy of what was mapped twice."""
    for id in sorted(map.keyframes):
        if old := [other for other in in_sight(map, id) if other < id - limit.REVISIT]:
            merge(map, [id], old, binning=4)
    for store in (map.store, map.guesses):
        clear_floaters(map, store)


def clear_floaters(map: Map, store: GaussianStore) -> None:
    """Remove what any keyframe saw through. While mapping, only later ones nearby could."""
    for id, keyframe in map.keyframes.items():
        if len(store) and (store is map.guesses or not keyframe.outdated):
            free = FreeSpace(map, keyframe.image.depth, keyframe.image.camera, map.graph.poses[id])
            free.carve_gaussians(store, in_sight(map, id))
    store.recount(store.ids())


def widen_needles(map: Map, camera: Camera | None = None) -> None:
    """After training through `camera`, or the keyframes' own. The filter is a least size, so
    applying it again changes nothing."""
    for store in (map.store, map.guesses):
        for id in store.ids():
            parameters, lens = store.copy(id), camera or map.keyframes[id].image.camera
            pixel = np.linalg.norm(parameters[MEANS], axis=0) / lens.fx
            parameters[SCALES] = np.maximum(parameters[SCALES], limit.MIN_SIZE * pixel)
            store.put(id, parameters)


class HoleFiller:
    """Guesses what the keyframes of the map frame show without depth."""

    def __init__(self, map: Map, limits: DepthConfig) -> None:
        self._map, self._gains = map, dict[int, np.ndarray]()
        self._images = {
            id: binned(map.keyframes[id].image, limit.GUESS_SPACING, limits)
            for id in map.snapshot.ids()
            if shows_colour(map.keyframes[id].image) and not map.thinned
        }
        self._ids = np.array(list(self._images), int)

    def fill(self, id: int, image: Image, render: Array) -> None:
        """`image` is that keyframe's, perhaps halved, and `render` (5, H, W) shows the map and its
        guesses in the same way."""
        if id not in self._images or (gain := gain_of(image, render)) is None:
            return
        self._gains[id] = gain
        if not (self._images[id].depth == 0).any():
            return
        own = self._witness(id)
        small = _pooled(to_host(render), round(image.camera.fx / own.camera.fx))
        new = guesses(own, small, map(self._witness, self._others(id)))
        # A guess that a camera passed close to would hang before it as a blob.
        cameras = self._map.block_poses(self._ids.tolist(), own.T_world_camera)[:, :3, 3]
        means = new[MEANS]
        squares = ((cameras**2).sum(1)[:, None] - 2 * cameras @ means).min(0) + (means**2).sum(0)
        if (clear := squares > (limit.GUESS_CLEARANCE * means[2]) ** 2).any():
            self._map.guesses.append(id, new[:, clear])

    def _witness(self, id: int) -> Witness:
        """Until its gain is known, a keyframe is given that of the nearest in time."""
        known = np.fromiter(self._gains, int)
        gain = self._gains[known[np.abs(known - id).argmin()]]
        return Witness.of(self._images[id], self._map.graph.poses[id], gain)

    def _others(self, id: int) -> list[int]:
        """Keyframes that look the same way: every second of the nearest, for longer baselines."""
        T = self._map.block_poses(self._ids.tolist(), self._map.graph.poses[id])
        apart = se3.distance(T) + limit.TURN_METRES * np.arccos(T[:, 2, 2].clip(-1, 1))
        return self._ids[np.argsort(apart, kind="stable")[1 : 2 * limit.WITNESSES : 2]].tolist()


def _pooled(planes: np.ndarray, factor: int) -> np.ndarray:
    height, width = (side // factor for side in planes.shape[1:])
    whole = planes[:, : height * factor, : width * factor]
    return np.array([cv2.resize(x, (width, height), interpolation=cv2.INTER_AREA) for x in whole])
