"""After a loop closes, a place has been mapped twice. The older copy stays."""

from collections.abc import Collection, Iterable

import numpy as np

from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.config import MappingConfig
from cbknn_slam_core.estimation.keyframe_graph import Loop
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.densify import seeds
from cbknn_slam_core.rendering.types import MEANS


def merge(map: Map, young: Collection[int], old: Collection[int], binning: int = 2) -> None:
    """Remove the Gaussians of `young` keyframes that lie on the surface of the `old` ones'."""
    for id in young:
        # Passing keyframes add Gaussians beyond the kept one's view, hence the wider camera.
        camera = map.keyframes[id].image.camera.binned(binning).widened()
        alive = map.store.copy(id)
        u, v, inside = camera.project(alive[MEANS].T)
        if not inside.any():
            continue
        u, v, z = np.rint(u[inside]).astype(int), np.rint(v[inside]).astype(int), alive[2, inside]
        window = _cropped(camera, u, v)
        render = map.render(list(old), map.graph.poses[id], window, draft=limit.LOOKING_DRAFT)
        depth, silhouette = to_host(render[3:])[:, v - v.min(), u - u.min()]
        near = np.abs(depth - z * silhouette) < limit.DOUBLED_MARGIN * (1 + z) * silhouette
        if (doubled := near & (silhouette > limit.DOUBLED_SILHOUETTE)).any():
            map.store.put(id, np.delete(alive, np.flatnonzero(inside)[doubled], axis=1))


def sides(map: Map, loop: Loop) -> tuple[list[int], list[int]]:
    """The young and the old keyframes around the edges of an open loop."""
    graph, young, old = map.graph, set[int](), set[int]()
    for end in {end for edge in graph.edges if edge.loop == loop.young for end in (edge.a, edge.b)}:
        side = young if graph.nearer(end, loop.old, loop.young) == loop.young else old
        side.update(map.local(end))
    return sorted(young), sorted(old - young)


def reseed(map: Map, ids: Iterable[int], config: MappingConfig) -> None:
    """Add Gaussians where these keyframes' images show what their neighbourhoods lack."""
    for id in ids:
        image, around = map.keyframes[id].image, list(map.local(id))
        render = map.render(around, map.graph.poses[id], image.camera)
        map.store.append(id, seeds(image, render, config))


def _cropped(camera: Camera, u: np.ndarray, v: np.ndarray) -> Camera:
    """To these pixels. A keyframe's own Gaussians often fill only one side of its view."""
    left, top = int(u.min()), int(v.min())
    width, height = int(u.max()) - left + 1, int(v.max()) - top + 1
    return Camera(camera.fx, camera.fy, camera.cx - left, camera.cy - top, width, height)
