"""A little of each kind of work, done on a card and on the CPU."""

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.backend.arrays import CPU, Device, to_host, zeros
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.backend.transfers import upload
from cbknn_slam_core.config import TrackingConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer
from cbknn_slam_core.rendering.types import COLORS, MEANS, OPACITY, QUATS, SCALES, Smoothing

TOLERANCE = 0.01
"""Of a result's norm: ten times what the tests allow a card's rounding, and far below a fault."""
_CAMERA = Camera(50.0, 50.0, 23.5, 15.5, 48, 32)
_STEP = se3.exp(np.array([0.04, -0.03, 0.02, 0.01, 0.02, -0.01]))


def disagreement(card: Device) -> str:
    """What the card computes otherwise than the CPU, or an empty string."""
    expected = _results(CPU)
    for name, found in _results(card).items():
        error = np.linalg.norm(found - expected[name]) / np.linalg.norm(expected[name])
        if not error < TOLERANCE:
            return f"its {name} differs from the CPU's by {error:.0%}"
    return ""


def _results(device: Device) -> dict[str, np.ndarray]:
    backend = Backend(device)
    with backend.running():
        gaussians, rasterizer = upload(_wavy_wall(), device), Rasterizer(backend)
        arithmetic = to_host((gaussians * gaussians).sum(1))
        scene = [Block(gaussians, gradients := zeros(device, *gaussians.shape))]
        smoothed = rasterizer.forward(scene, np.eye(4), _CAMERA, Smoothing(motion=0.5))
        plain = rasterizer.forward(scene, se3.inverse(_STEP), _CAMERA, for_backward=True)
        pose_gradient = rasterizer.backward(plain, plain, for_pose=True)
        before, after = (Pyramid.of_render(backend, x, _CAMERA) for x in (smoothed, plain))
        fit = Aligner(backend, TrackingConfig()).coarse(after, [Reference(before)], np.eye(4))
        return {
            "arithmetic in torch": arithmetic,
            "render": to_host(plain),
            "CB-KNN render": to_host(smoothed),
            "backward pass": to_host(gradients),
            "pose gradient": pose_gradient,
            "alignment": se3.log(fit.T_world_camera),
        }


def _wavy_wall() -> np.ndarray:
    """(14, N). No two are equally deep, so rounding has no say in their order."""
    y, x = np.mgrid[-0.8:0.8:16j, -1.2:1.2:24j].reshape(2, -1)
    wall = np.zeros((native.PARAMETERS, len(x)), np.float32)
    wall[MEANS] = x, y, 2 + 0.2 * np.sin(3 * x + 1) * np.cos(4 * y + 1)
    wall[SCALES], wall[QUATS.start], wall[OPACITY] = [[0.09], [0.08], [0.03]], 1, 0.9
    wall[COLORS] = 0.5 + 0.4 * np.sin([5 * x, 6 * y, 4 * (x + y)])
    return wall
