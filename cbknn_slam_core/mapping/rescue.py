"""Taking the map off a card that has failed."""

from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.config import MappingConfig
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping.editing.densify import seeds


def rescue(map: Map, host: Backend, config: MappingConfig) -> None:
    """Keyframes and poses are always on the host. Gaussians that the card will not give back are
    seeded again from their keyframes' images."""
    map.graph.keep_provisional()  # as at the end of a run: nothing will review that loop now
    for id in sorted(map.leave_card(host)):
        image, around = map.keyframes[id].image, list(map.local(id))
        render = map.render(around, map.graph.poses[id], image.camera)
        map.store.append(id, seeds(image, render, config))
    map.store.rest_all_but(())
