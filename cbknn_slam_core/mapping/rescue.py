"""Taking the map off a card that has failed."""

from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.config import MappingConfig
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping.merging import reseed


def rescue(map: Map, host: Backend, config: MappingConfig) -> None:
    """Keyframes and poses are always on the host. Gaussians that the card will not give back are
    seeded again from their keyframes' images."""
    reseed(map, sorted(map.leave_card(host)), config)
    map.store.rest_all_but(())
