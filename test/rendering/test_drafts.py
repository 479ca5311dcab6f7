import numpy as np
import pytest
from splat_scenes import POSE, as_gaussians, assert_alike, camera_of, random_scene

from cbknn_slam_core import Camera, Smoothing
from cbknn_slam_core.backend.arrays import CPU, to_host
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.mapping.thresholds import LOOKING_DRAFT, TRAINING_DRAFT
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer

CAMERA = camera_of(77, 45)
smoothings = pytest.mark.parametrize("smoothing", [None, Smoothing()], ids=["plain", "smoothed"])


def drawn(backend, smoothing, draft, count=8192, size=0.04):
    """The render, and the parameters' gradients of its squares."""
    parameters = as_gaussians(random_scene(2, count, size), backend.device).packed()
    block, rasterizer = Block(parameters, 0 * parameters), Rasterizer(backend)
    render = rasterizer.forward([block], se3.inverse(POSE), CAMERA, smoothing, True, draft=draft)
    rasterizer.backward(render, render)
    return to_host(render), to_host(block.state)


@smoothings
@pytest.mark.parametrize(("draft", "error"), [(TRAINING_DRAFT, 0.008), (LOOKING_DRAFT, 0.02)])
def test_a_draft_is_near_the_definition(backend, smoothing, draft, error):
    exact, rough = (drawn(backend, smoothing, x, count=1024)[0] for x in (None, draft))
    assert np.abs(rough - exact).mean() < error * exact.max()


def test_a_drafts_gradient_points_the_same_way(backend):
    exact, rough = (drawn(backend, None, x, count=1024)[1] for x in (None, TRAINING_DRAFT))
    lengths = np.linalg.norm(exact, axis=1) * np.linalg.norm(rough, axis=1)
    assert ((exact * rough).sum(1) / lengths).min() > 0.97


@pytest.mark.parametrize(
    "smoothing",
    [None, Smoothing(motion=0.5), Smoothing(k0=3)],
    ids=["plain", "smoothed", "few"],
)
@pytest.mark.parametrize(("count", "size"), [(1024, 0.04), (256, 0.2)], ids=["fine", "opaque"])
@pytest.mark.parametrize(
    "draft",
    [TRAINING_DRAFT, LOOKING_DRAFT, LOOKING_DRAFT._replace(stride=2)],
    ids=["training", "looking", "strided"],
)
def test_every_back_end_draws_the_same_draft(backend, smoothing, count, size, draft):
    scalar = Backend(CPU)
    scalar.kernels = native.cpu_backend("scalar", 1)
    assert_alike(*(drawn(each, smoothing, draft, count, size) for each in (backend, scalar)))


@smoothings
def test_a_draft_leaves_no_gap_where_it_stops_early(backend, smoothing):
    exact, rough = (drawn(backend, smoothing, x, 1024, 0.2)[0][4] for x in (None, LOOKING_DRAFT))
    assert (solid := exact > 0.999).mean() > 0.5
    assert np.median(rough[solid]) > 0.999


def test_a_draft_with_a_stride_draws_some_pixels_of_the_larger_image(backend):
    block = Block(as_gaussians(random_scene(2, 1024, 0.01), backend.device).packed())
    half = Camera(CAMERA.fx / 2, CAMERA.fy / 2, (CAMERA.cx - 1) / 2, CAMERA.cy / 2, 38, 23)
    whole, part = (
        to_host(Rasterizer(backend).forward([block], se3.inverse(POSE), camera, draft=draft))
        for camera, draft in [(CAMERA, TRAINING_DRAFT), (half, TRAINING_DRAFT._replace(stride=2))]
    )
    assert np.abs(part - whole[:, ::2, 1::2]).mean() < 1e-3 * whole.mean()


@smoothings
def test_a_draft_does_not_depend_on_the_threads(smoothing):
    alone, shared = (drawn(Backend(CPU, n), smoothing, TRAINING_DRAFT) for n in (1, 3))
    for found, expected in zip(shared, alone, strict=True):
        np.testing.assert_array_equal(found, expected)
