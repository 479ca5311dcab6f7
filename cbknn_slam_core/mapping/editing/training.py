"""Optimising the Gaussians against images. Adam's step also prunes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.config import MappingConfig
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.rendering.types import Smoothing

MIN_OPACITY = 0.05
MAX_FOOTPRINT = 0.25
"""A Gaussian's largest scale over its distance."""


def adam_of(config: MappingConfig, lr_scale: float = 1.0) -> Any:
    rates = (
        config.mean_rate,
        config.scale_rate,
        config.rotation_rate,
        config.opacity_rate,
        config.color_rate,
    )
    return native.Adam(*(lr_scale * rate for rate in rates), MIN_OPACITY, MAX_FOOTPRINT)


def loss_of(config: MappingConfig, gain: Sequence[float] = (1, 1, 1)) -> Any:
    return native.Loss(config.color_weight, 1.0, config.color_knee, config.depth_knee, -1.0, gain)


def loss_gradient(
    backend: Backend, render: torch.Tensor, image: Image, loss: Any, with_sums: bool = False
) -> tuple[torch.Tensor, list[float]]:
    """dL/d(render). The sums are the loss, the pixels it covers, and dL/d(gain) of each colour."""
    image = image.to(backend.device)
    gradient, pixels = torch.empty_like(render), image.depth.numel()
    source, target = (backend.address(tensor, 5 * pixels) for tensor in (render, gradient))
    sums = backend.kernels.loss(source, *image.addresses(backend), pixels, loss, target, with_sums)
    return gradient, sums


def train(
    map: Map,
    ids: Sequence[int],
    image: Image,
    T_world_camera: np.ndarray,
    config: MappingConfig,
    smoothing: Smoothing | None = None,
    lr_scale: float = 1.0,
) -> torch.Tensor:
    """One Adam step on the Gaussians of `ids` that the image sees. Returns the render before it."""
    render = map.render(
        ids, T_world_camera, image.camera, smoothing, True, adam_of(config, lr_scale)
    )
    map.rasterizer.backward(render, loss_gradient(map.backend, render, image, loss_of(config))[0])
    return render
