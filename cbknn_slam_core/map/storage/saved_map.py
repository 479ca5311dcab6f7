"""A map file opened for offline work, with no tracker and no mapping thread."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.backend.resources import ThreadBudget
from cbknn_slam_core.config import Config
from cbknn_slam_core.devices.choice import choose
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.archive import Archive
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.storage import map_file


@contextmanager
def opened(path: Path, config: Config) -> Iterator[Map]:
    device = choose(config.device).device
    with ExitStack() as stack:
        threads = ThreadBudget(config.threads)
        stack.callback(threads.release)
        map = Map(Backend(device, threads.mapper, near=config.depth.min), Archive(0))
        stack.enter_context(map.backend.running())
        map_file.read(path, map)
        if not map.snapshot.ids():
            raise InputError(f"the map {path} is empty")
        yield map


def full_camera(map: Map) -> Camera:
    """The newest that the map has an image of at full size; failing that, at any size."""
    keyframes = [map.keyframes[id] for id in reversed(map.snapshot.ids())]
    originals = (keyframe.original.camera for keyframe in keyframes if keyframe.original)
    return next(originals, keyframes[0].image.camera)
