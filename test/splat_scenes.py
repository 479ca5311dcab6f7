"""Seeded scenes for the rasterizer's tests, as float32 arrays."""

import numpy as np
import torch

from cbknn_slam_core import Camera, Gaussians
from cbknn_slam_core.geometry import se3

POSE = se3.exp(np.array([0.2, -0.1, 0.3, 0.1, -0.25, 0.15])).astype(np.float32)


def camera_of(width, height):
    return Camera(0.9 * width, 0.95 * width, width / 2 - 0.3, height / 2 + 0.6, width, height)


def random_scene(seed, count, size=0.08):
    """Some Gaussians are behind the camera, some far off screen, some opaque enough to clamp."""
    rng = np.random.default_rng(seed)
    depths = rng.uniform(0.8, 3, count) * np.where(rng.random(count) < 0.03, -1, 1)
    rays = np.c_[rng.uniform(-0.85, 0.85, (count, 2)), np.ones(count)]
    arrays = [
        se3.transform(POSE, rays * depths[:, None]),
        size * np.exp(rng.normal(0, 0.6, (count, 3))),
        rng.normal(size=(count, 4)),
        np.minimum(rng.uniform(0, 1.15, count), 1),
        rng.random((count, 3)),
    ]
    return [array.astype(np.float32) for array in arrays]


def as_gaussians(arrays, device="cpu", dtype=torch.float32, grad=False):
    return Gaussians(
        *(torch.tensor(a, device=str(device), dtype=dtype, requires_grad=grad) for a in arrays)
    )


def channels(view):
    """(H, W, 5)."""
    return torch.cat([view.color, view.depth[..., None], view.silhouette[..., None]], 2)


def assert_alike(found, expected):
    """Each is a render (5, H, W), then gradients."""
    assert np.mean(np.abs(found[0] - expected[0]).max(0) <= 1e-3) >= 0.995
    for one, other in zip(found[1:], expected[1:], strict=True):
        assert np.linalg.norm(one - other) <= 1e-3 * np.linalg.norm(other)
