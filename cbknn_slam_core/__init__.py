"""RGB-D SLAM with a map of 3D Gaussians."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cbknn_slam_core.errors import InputError

if TYPE_CHECKING:
    from cbknn_slam_core.config import Config
    from cbknn_slam_core.frame import Frame, Result, State
    from cbknn_slam_core.geometry.camera import Camera
    from cbknn_slam_core.rendering.render import render
    from cbknn_slam_core.rendering.types import Gaussians, Smoothing, View
    from cbknn_slam_core.slam import Slam

__all__ = [
    "Camera",
    "Config",
    "Frame",
    "Gaussians",
    "InputError",
    "Result",
    "Slam",
    "Smoothing",
    "State",
    "View",
    "render",
]

# `--help` should not wait for these, and a program must be able to set up NumPy before its import.
_LAZY = {
    "Camera": "geometry.camera",
    "Config": "config",
    "Frame": "frame",
    "Result": "frame",
    "State": "frame",
    "Gaussians": "rendering.types",
    "Smoothing": "rendering.types",
    "View": "rendering.types",
    "render": "rendering.render",
    "Slam": "slam",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
