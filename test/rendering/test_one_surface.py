"""`Smoothing.one_surface`, which the oracle does not have, against the PyTorch reference."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import torch
from splat_scenes import POSE, as_gaussians, camera_of, channels, random_scene

from cbknn_slam_core import Smoothing, render
from cbknn_slam_core.rendering.reference import render_reference

CAMERA = camera_of(29, 21)
SMOOTHINGS = [Smoothing(k0=4, one_surface=True), Smoothing(k0=12, motion=1, one_surface=True)]


def image_and_gradients(renderer, smoothing, device="cpu", dtype=torch.float32):
    gaussians = as_gaussians(random_scene(12, 300, 0.09), device, dtype, grad=True)
    image = channels(renderer(gaussians, CAMERA, torch.tensor(POSE, dtype=dtype), smoothing))
    (image * image.new_tensor(np.random.default_rng(0).normal(size=image.shape))).sum().backward()
    return image.detach().cpu().numpy(), [x.grad.cpu().numpy() for x in vars(gaussians).values()]


@functools.cache
def reference(smoothing):
    return image_and_gradients(render_reference, smoothing, dtype=torch.float64)


def share_alike(one, other):
    return np.mean(np.abs(one - other).max(2) <= 1e-3)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_neighbours_come_from_the_front_surface(device, smoothing):
    image, gradients = image_and_gradients(render, smoothing, device)
    assert share_alike(image, reference(smoothing)[0]) >= 0.995
    assert share_alike(image, reference(replace(smoothing, one_surface=False))[0]) < 0.5
    for found, expected in zip(gradients, reference(smoothing)[1], strict=True):
        assert np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected)
