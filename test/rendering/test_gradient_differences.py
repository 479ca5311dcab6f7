"""Gradients against float64 central differences of the oracle, with each pixel's contributors,
neighbours and shifts held fixed, as the backward pass holds them."""

import functools
from dataclasses import astuple

import cbknn_oracle as oracle
import numpy as np
import pytest
import torch
from splat_scenes import POSE, as_gaussians, camera_of, channels, random_scene

from cbknn_slam_core import Smoothing, render
from cbknn_slam_core.geometry import se3

SMOOTHINGS = {
    "plain": None,
    "position": Smoothing(k0=4, alpha=0.3, color=False),
    "color": Smoothing(k0=4, position=False),
    "both": Smoothing(k0=3, alpha=0.3, motion=0.8),
}
NAMES = ["means", "scales", "quats", "opacities", "colors"]
CAMERA, STEP = camera_of(17, 11), 1e-6
PIXELS = np.array([(u, v) for v, u in np.ndindex(CAMERA.height, CAMERA.width)])
WEIGHTS = np.random.default_rng(0).normal(size=(len(PIXELS), 5))


def scene():
    arrays = random_scene(11, 24, 0.25)
    arrays[1][:3], arrays[3][:3] = (1.5, 2.0, 1.0), 1  # broad and opaque, so they clamp and hide
    return [array.astype(float) for array in arrays]


class Splats:
    """The oracle's projection; arrays are (pixels, splats, ...), nearest splat first."""

    def __init__(self, arrays, pose):
        order, self.centres, conics, self.depths = oracle.project(
            *arrays[:3], astuple(CAMERA), pose
        )
        self.offsets = self.centres - PIXELS[:, None]
        self.colors = np.tile(arrays[4][order], (len(PIXELS), 1, 1))
        self._shapes = np.tile(conics, (len(PIXELS), 1, 1)), np.tile(arrays[3][order], len(PIXELS))

    def falloff(self, shifts=0):
        moved = (self.offsets + shifts).reshape(-1, 2)
        return oracle.falloff(moved, *self._shapes).reshape(len(PIXELS), -1)


def transmittance(alphas):
    return np.cumprod(1 - alphas, 1) / (1 - alphas)


def choose(splats, s):
    """The contributors, the neighbours and the shifts."""
    f = splats.falloff()
    f[f < oracle.MIN_ALPHA] = 0
    contributes = (f > 0) & (transmittance(f) >= oracle.MIN_TRANSMITTANCE)
    near, shifts = np.zeros_like(contributes), np.zeros_like(splats.offsets)
    cells = np.floor((splats.centres + 0.5) / oracle.CELL)
    for p, visible in enumerate((f > 0) & (transmittance(f) >= oracle.VISIBLE_TRANSMITTANCE)):
        if s is None or not visible.any():
            continue
        density = (cells == PIXELS[p] // oracle.CELL).all(1).sum() / oracle.CELL**2
        growth = max(1, oracle.BETA * s.motion / (density + oracle.EPSILON))
        by_distance = np.argsort((splats.offsets[p] ** 2).sum(1), kind="stable")
        ids = by_distance[visible[by_distance]][: int(min(oracle.K_MAX, s.k0 * growth + 0.5))]
        pull = splats.offsets[p, ids].mean(0) - splats.offsets[p, ids]
        pull *= s.alpha / (np.linalg.norm(pull, axis=1, keepdims=True) + oracle.EPSILON)
        near[p, ids], shifts[p, ids] = s.color, pull * s.position
    return contributes, near, shifts


def composite(splats, contributes, near, shifts):
    shares = splats.falloff() * near
    mean = np.einsum("pn,pnc->pc", shares, splats.colors) / shares.sum(1)[:, None].clip(1e-30)
    colors = np.where(near[..., None], mean[:, None], splats.colors)
    alphas = splats.falloff(shifts) * contributes
    weights = alphas * transmittance(alphas)
    return np.c_[np.einsum("pn,pnc->pc", weights, colors), weights @ splats.depths, weights.sum(1)]


@functools.cache
def differences(smoothing):
    arrays, pose = scene(), POSE.astype(float)
    choices = choose(Splats(arrays, pose), SMOOTHINGS[smoothing])

    def loss(pose):
        return np.sum(composite(Splats(arrays, pose), *choices) * WEIGHTS)

    def slope(array, index):
        value, losses = array[index], []
        for array[index] in (value + STEP, value - STEP):
            losses.append(loss(pose))
        array[index] = value
        return (losses[0] - losses[1]) / (2 * STEP)

    slopes = {
        name: np.reshape([slope(array, index) for index in np.ndindex(array.shape)], array.shape)
        for name, array in zip(NAMES, arrays, strict=True)
    }
    rises = [loss(pose @ se3.exp(x)) - loss(pose @ se3.exp(-x)) for x in STEP * np.eye(6)]
    return slopes | {"pose": np.array(rises) / (2 * STEP)}


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_the_held_choices_are_the_oracles(smoothing):
    s, splats = SMOOTHINGS[smoothing], Splats(scene(), POSE.astype(float))
    options = (s.k0, s.alpha, s.motion, s.position, s.color) if s else ()
    expected = np.dstack(oracle.render(*scene(), astuple(CAMERA), POSE, *options)).reshape(-1, 5)
    np.testing.assert_allclose(composite(splats, *choose(splats, s)), expected, atol=1e-12)
    assert (splats.falloff() == oracle.MAX_ALPHA).any()


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_each_parameter_and_pose_direction(device, smoothing):
    gaussians, pose = as_gaussians(scene(), device, grad=True), torch.tensor(POSE).requires_grad_()
    image = channels(render(gaussians, CAMERA, pose, SMOOTHINGS[smoothing])).reshape(-1, 5)
    (image * image.new_tensor(WEIGHTS)).sum().backward()
    tangents = [POSE @ (se3.exp(x) - se3.exp(-x)) / (2 * STEP) for x in STEP * np.eye(6)]
    found = {name: getattr(gaussians, name).grad.cpu().numpy() for name in NAMES}
    found["pose"] = np.sum(tangents * pose.grad.numpy(), axis=(1, 2))
    for name, expected in differences(smoothing).items():
        assert np.linalg.norm(found[name] - expected) <= 1e-3 * np.linalg.norm(expected), name
