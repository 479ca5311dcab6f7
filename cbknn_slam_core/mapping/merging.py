"""After a loop closes, a place has been mapped twice. The older copy stays."""

from collections.abc import Collection

import numpy as np

from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.rendering.types import MEANS


def merge(map: Map, young: Collection[int], old: Collection[int], binning: int = 2) -> None:
    """Remove the Gaussians of `young` keyframes that lie on the surface of the `old` ones'."""
    for id in young:
        # Passing keyframes add Gaussians beyond the kept one's view, hence the wider camera.
        camera = map.keyframes[id].image.camera.binned(binning).widened()
        render = map.render(list(old), map.graph.poses[id], camera, draft=limit.LOOKING_DRAFT)
        depth, silhouette = to_host(render[3:])
        if silhouette.max() < limit.DOUBLED_SILHOUETTE:
            continue
        surface = np.where(
            silhouette > limit.DOUBLED_SILHOUETTE,
            depth / silhouette.clip(min=limit.DOUBLED_SILHOUETTE),
            np.inf,
        )
        alive = map.store.copy(id)
        points = alive[MEANS].T
        u, v, inside = camera.project(points)
        z = surface[np.rint(v * inside).astype(int), np.rint(u * inside).astype(int)]
        doubled = inside & (np.abs(z - points[:, 2]) < limit.DOUBLED_MARGIN * (1 + points[:, 2]))
        map.store.put(id, alive[:, ~doubled])
