"""Optimising the Gaussians against images. Adam's step also prunes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.backend.arrays import Array, size
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.config import MappingConfig
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.changes import request_cells, without_changes, without_passers
from cbknn_slam_core.mapping.editing.exposure import energy, gain_of, request_samples
from cbknn_slam_core.rendering.rasterizer import Draft
from cbknn_slam_core.rendering.types import Smoothing


@dataclass(frozen=True)
class TrainingView:
    image: Image
    T_world_camera: np.ndarray
    shutter: ShutterMotion
    outdated: bool = False
    """The map may hold changes that came after the image, which must not undo them."""
    unmasked: bool = False
    """Nothing has yet masked what moves in it."""

    @classmethod
    def of_keyframe(cls, map: Map, id: int) -> "TrainingView":
        keyframe = map.keyframes[id]
        return cls(keyframe.image, map.graph.poses[id], keyframe.shutter, keyframe.outdated)

    @property
    def sharpness(self) -> float:
        """1 for a still camera. Motion blurs an image, which then counts for less."""
        return 1 / (1 + float(np.linalg.norm(self.shutter.velocity)) / limit.BLURRING_SPEED)


def adam_of(config: MappingConfig, lr_scale: float = 1.0, settling: bool = True) -> Any:
    """A pass that ends by itself needs no `settling`, which keeps a map from wearing out."""
    largest = limit.COARSE * limit.SEED_SIZE * config.seed_spacing
    rates = (
        config.mean_rate,
        config.scale_rate,
        config.rotation_rate,
        config.opacity_rate,
        config.color_rate,
    )
    return native.Adam(
        *(lr_scale * rate for rate in rates),
        limit.MIN_OPACITY,
        limit.MAX_FOOTPRINT,
        limit.LIFE if settling else np.inf,
        limit.SETTLED_COLOUR_RATE,
        largest if settling else limit.LAST_GROWTH,
    )


def draft_for(config: MappingConfig) -> Draft | None:
    """The paper's loss takes any gap in the silhouette for an error of depth, so it must see even
    those that a draft fills."""
    return limit.TRAINING_DRAFT if config.cover_weight else None


def loss_of(config: MappingConfig, gain: np.ndarray, weight: float, fill: bool = False) -> Any:
    knees = config.color_knee, config.depth_knee
    loss = native.Loss(
        weight * config.color_weight, weight * config.depth_weight, *knees, -1.0, gain.tolist()
    )
    loss.cover_weight, loss.fill_holes = weight * config.depth_weight * config.cover_weight, fill
    return loss


def loss_gradient(
    backend: Backend, render: Array, image: Image, loss: Any, with_sums: bool = False
) -> tuple[Array, list[float]]:
    """dL/d(render). The sums are the loss, the pixels with depth, and dL/d(gain) of each colour."""
    image = image.to(backend.device)
    gradient, pixels = backend.empty(*render.shape), size(image.depth)
    source, target = (backend.address(tensor, 5 * pixels) for tensor in (render, gradient))
    sums = backend.kernels.loss(source, *image.addresses(backend), pixels, loss, target, with_sums)
    return gradient, sums


def train(
    map: Map,
    ids: Sequence[int],
    view: TrainingView,
    config: MappingConfig,
    smoothing: Smoothing | None = None,
    last_pass: Any = None,
    exposure: bool = True,
    draft: Draft | None = None,
) -> Array:
    """One Adam step on the Gaussians of `ids` that the view sees, unless it is too dark or too
    bright. Returns the render before it. A `last_pass` brings its own Adam, whose rates do
    not follow the Gaussians' ages, and trains the guesses too, so that holes are filled."""
    image, last = view.image.to(map.backend.device), last_pass is not None
    adam = last_pass or adam_of(config)

    def draw() -> Array:
        pose, camera = view.T_world_camera, image.camera
        render = map.render(ids, pose, camera, smoothing, True, adam, last, draft)
        image.request()
        request_samples(render)
        if view.outdated or view.unmasked:
            request_cells(render)
        return render

    render = map.rasterizer.with_one_wait(draw)
    if (gain := gain_of(image, render)) is not None:
        image = without_changes(image, render, gain) if view.outdated else image
        image = without_passers(image, render) if view.unmasked else image
        loss = loss_of(config, gain if exposure else np.ones(3), view.sharpness, fill=last)
        apart = max(limit.DETAIL_PIXELS // (draft.stride if draft else 1), 1)
        loss.stress_detail(config.detail_weight, apart, image.camera.width)
        if exposure:
            gradient = exposed_gradient(map.backend, render, image, config, gain, loss)
        else:
            gradient = loss_gradient(map.backend, render, image, loss)[0]
        map.rasterizer.backward(render, gradient)
    return render


def exposed_gradient(
    backend: Backend,
    render: Array,
    image: Image,
    config: MappingConfig,
    gain: np.ndarray,
    loss: Any,
) -> Array:
    """dL/d(render), after Newton's step on the gain. The colours would take up any other gain's
    bias, again at every step. An image of about the map's exposure draws the map toward its own."""
    exposure = native.Exposure(
        max(config.color_knee, limit.NEW_COLOUR),
        (1 + config.color_weight * energy(render)).tolist(),
        limit.ANCHOR_SHARE,
        limit.SAME_EXPOSURE,
        limit.MAX_GAIN,
    )
    gradient, pixels, guess = (
        backend.empty(*render.shape),
        size(image.depth),
        loss_of(config, gain, 1),
    )
    source, target = (backend.address(tensor, 5 * pixels) for tensor in (render, gradient))
    backend.kernels.exposed_loss(
        source, *image.addresses(backend), pixels, guess, exposure, loss, target
    )
    return gradient
