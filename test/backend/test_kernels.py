"""Each kernel beside its twin in plain PyTorch or NumPy, on every back end."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates
from splat_scenes import POSE, as_gaussians, camera_of, random_scene

from cbknn_slam_core import Camera, Config, Frame
from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import Image, Pyramid, working_images
from cbknn_slam_core.alignment.shutter import ShutterMotion, TimingEstimator, deskew
from cbknn_slam_core.backend.kernels import Backend, native, native_camera
from cbknn_slam_core.config import DepthConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.mapping.editing.training import adam_of, loss_gradient
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer, block_table

CAMERA = Camera(65.0, 66.0, 40.2, 29.1, 81, 59)
START = pose((0, -0.4, 1.3), yaw=100, pitch=18)
ROOM = rooms.demo_room()


@pytest.fixture
def backend(device):
    backend = Backend(device)
    with backend.running():
        yield backend


def picture(T_world_camera, device, camera=CAMERA):
    view = ROOM.view(camera, T_world_camera)
    return Image.of(camera, view.rgb, view.depth, device)


def test_loss(backend):
    image, gain = picture(START, backend.device), torch.tensor([0.9, 1.0, 1.2], requires_grad=True)
    image.depth[::3] = 0
    render = torch.rand(5, 59, 81, generator=torch.Generator().manual_seed(0))
    render[3] = image.depth.cpu() + 0.1 * (render[3] - 0.5)
    loss = native.Loss(0.6, 2.0, 0.1, 0.02, 0.3, gain.tolist())
    gradient, sums = loss_gradient(backend, render.to(backend.device), image, loss, with_sums=True)

    used, huber = (image.depth.cpu() > 0) & (render[4] > 0.3), torch.nn.functional.smooth_l1_loss
    color = gain[:, None] * render.requires_grad_()[:3, used]
    expected = 0.6 * huber(color, image.color.cpu()[:, used] / 255, reduction="sum", beta=0.1)
    expected += 2 * huber(render[3, used], image.depth.cpu()[used], reduction="sum", beta=0.02)
    expected.backward()
    torch.testing.assert_close(gradient.cpu(), render.grad, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(sums, [expected.item(), used.sum(), *gain.grad], rtol=1e-3)


def test_adam_matches_torch_and_moves_only_what_is_seen(backend):
    config, camera, rasterizer = Config().mapping, camera_of(33, 25), Rasterizer(backend)
    parameters = as_gaussians(random_scene(0, 64, 0.04), backend.device).packed()
    parameters[10:] = parameters[10:].clamp(0.2, 0.8)
    start = parameters.cpu().clone()
    twin = [start[:3], start[3:6].log(), start[6:10], start[10:11].logit(), start[11:]]
    twin = [part.clone() for part in twin]
    rates = [
        getattr(config, f"{name}_rate")
        for name in ("mean", "scale", "rotation", "opacity", "color")
    ]
    adam = torch.optim.Adam(
        [{"params": [p], "lr": r} for p, r in zip(twin, rates, strict=True)], eps=1e-7
    )
    state = parameters.new_zeros(native.ADAM_PLANES, 64)
    upstream = torch.randn(5, 25, 33, generator=torch.Generator().manual_seed(0)).to(backend.device)
    for _ in range(3):
        probe, before = Block(parameters, torch.zeros_like(parameters)), parameters.cpu().clone()
        for block, step in ((probe, None), (Block(parameters, state), adam_of(config))):
            render = rasterizer.forward([block], se3.inverse(POSE), camera, None, True, step)
            rasterizer.backward(render, upstream)
        g = probe.state.cpu()
        chained = [
            g[:3],
            g[3:6] * before[3:6],
            g[6:10],
            g[10:11] * before[10] * (1 - before[10]),
            g[11:],
        ]
        for part, gradient in zip(twin, chained, strict=True):
            part.grad = gradient
        adam.step()
    expected = torch.cat([twin[0], twin[1].exp(), twin[2], twin[3].sigmoid(), twin[4]])
    always, never = state[-1].cpu() == 3, state[-1].cpu() == 0
    assert always.sum() > 15 and never.sum() > 5
    torch.testing.assert_close(
        parameters.cpu()[:, always], expected[:, always], atol=2e-4, rtol=1e-3
    )
    assert torch.equal(parameters.cpu()[:, never], start[:, never])


def test_adam_prunes_the_faint_and_the_huge(backend):
    arrays = [[[0, 0, 2.0]] * 16, [[0.1] * 3] * 15 + [[0.9] * 3], [[1.0, 0, 0, 0]] * 16]
    arrays += [[0.02] + [0.1] * 15, [[0.5] * 3] * 16]
    parameters, rasterizer = as_gaussians(arrays, backend.device).packed(), Rasterizer(backend)
    block = Block(parameters, parameters.new_zeros(native.ADAM_PLANES, 16))
    render = rasterizer.forward(
        [block], np.eye(4), camera_of(17, 17), None, True, adam_of(Config().mapping)
    )
    rasterizer.backward(render, torch.ones_like(render))
    assert (parameters[10] > 0).tolist() == [False] + [True] * 14 + [False]


def test_carving_removes_only_what_is_seen_through_or_too_coarse(backend):
    depth = torch.full((59, 81), 2.0, device=backend.device)
    depth[:, :20] = 0
    cases = {  # x, z, scale: removed
        (0, 1.0, 0.01): True,
        (0, 1.95, 0.01): False,
        (0, 3.0, 0.01): False,
        (-0.5, 1.0, 0.01): False,
        (5, 1.0, 0.01): False,
        (0, -1.0, 0.01): False,
        (0, 2.0, 0.3): True,
        (0, 3.0, 0.5): False,
    }
    x, z, scale = torch.tensor([*cases] * 2).T
    parameters = torch.ones(14, 16)
    parameters[0], parameters[1], parameters[2], parameters[3:6] = x, 0, z, scale
    parameters = parameters.to(backend.device)
    free = native_camera(CAMERA), depth.data_ptr(), native.Margin(0.05, 0.02, 0.1)
    assert (
        backend.kernels.carve_gaussians(block_table(backend, [Block(parameters)]), np.eye(4), *free)
        == 4
    )
    assert (parameters[10] == 0).tolist() == [*cases.values()] * 2
    old = torch.full_like(depth, 2.0)
    old[:10] = 1.0
    assert backend.kernels.carve_depth(old.data_ptr(), free[0], np.eye(4), *free) == 10 * 61
    assert (old[:10, 20:] == 0).all() and (old[:10, :20] == 1).all()


def test_carving_reaches_fine_gaussians_just_outside_the_image(backend):
    depth = torch.full((CAMERA.height, CAMERA.width), 2.0, device=backend.device)
    right, bottom = CAMERA.width - 1, CAMERA.height - 1
    outside = [[(-d, 9), (right + d, 9), (9, -d), (9, bottom + d)] for d in (4, 7)]
    u, v = np.array(outside * 2, float).reshape(16, 2).T
    parameters = torch.ones(14, 16)
    parameters[:3] = torch.from_numpy(CAMERA.backproject(u, v, np.ones(16)).T)
    parameters[3:6, :8], parameters[3:6, 8:] = 0.01, 0.3
    parameters = parameters.to(backend.device)
    free = native_camera(CAMERA), depth.data_ptr(), native.Margin(0.05, 0.02, 0.1)
    backend.kernels.carve_gaussians(block_table(backend, [Block(parameters)]), np.eye(4), *free)
    assert (parameters[10] == 0).tolist() == [True] * 4 + [False] * 12


def test_binning_keeps_the_near_side_of_an_edge_and_drops_bad_depth():
    depth = np.array([[1, 1.02, 1, 3, np.nan, np.inf, 9], [1, 1.02, 3, 3, -1, 50, 9]], np.float32)
    rgb = np.arange(42, dtype=np.uint8).reshape(2, 7, 3)
    small_rgb, small = working_images(Frame(0, rgb, depth), 2, DepthConfig())
    np.testing.assert_allclose(small, [[1.01, 1, 0]], rtol=1e-6)
    np.testing.assert_array_equal(small_rgb, rgb[:, :6].reshape(2, 3, 2, 3).mean((0, 2))[None])


def test_pyramid(backend):
    image = picture(START, backend.device)
    pyramid, grey = Pyramid.of_image(backend, image), image.rgb @ [0.299, 0.587, 0.114] / 255
    np.testing.assert_allclose(pyramid.texels(0), np.dstack([grey, image.depth.cpu()]), atol=1e-5)
    halved = grey[:58, :80].reshape(29, 2, 40, 2).mean((1, 3))
    np.testing.assert_allclose(pyramid.texels(1)[..., 0], halved, atol=1e-5)


@pytest.mark.parametrize("sense", [{}, {"color": False}, {"depth": False}])
def test_alignment_recovers_a_motion_under_another_exposure(backend, sense):
    motion = se3.exp(np.array([0.04, -0.02, 0.03, 0.015, -0.03, 0.02]))
    moved = picture(START @ motion, backend.device)
    moved = replace(moved, color=(moved.color * 0.7 + 10).to(torch.uint8))
    reference = Pyramid.of_image(backend, picture(START, backend.device)).as_reference(backend)
    aligner, image = Aligner(backend, Config().tracking), Pyramid.of_image(backend, moved)
    fit = aligner.coarse(image, [Reference(reference, START)], START, noise=aligner.noise(**sense))
    error = se3.inverse(START @ motion) @ fit.T_world_camera
    assert se3.distance(error) < 0.01 and se3.angle(error) < 0.004
    assert fit.stats[0].recognised


def test_an_alignment_whose_sums_overflow_shows_nothing(backend):
    image = picture(START, backend.device)
    render = torch.cat([1e30 * image.color, image.depth[None], torch.ones_like(image.depth)[None]])
    references = [Reference(Pyramid.of_render(backend, render, CAMERA), START)]
    aligner = Aligner(backend, Config().tracking)
    fit = aligner.fine(Pyramid.of_image(backend, image), references, START)
    assert not fit.stats[0].tracked and fit.observability.free.shape == (6, 6)
    np.testing.assert_allclose(fit.held_to(START), START)


def test_steadying_shifts_each_row_by_its_time(backend):
    image = picture(START, backend.device)
    image = replace(image, depth=torch.full_like(image.depth, 2.0))
    deskewed = deskew(
        backend, image, ShutterMotion(np.array([3.0, 0, 0, 0, 0, 0]), np.array([0.03, 0, 0]))
    )
    v, u = np.mgrid[:59, :81]
    source = u - CAMERA.fx * 3 / 2 * 0.03 * ((v + 0.5) / 59 - 0.5)
    expected = map_coordinates(
        image.rgb[..., 1].astype(float), [v, source], order=1, mode="nearest"
    )
    assert np.abs(deskewed.rgb[..., 1] - expected).max() <= 0.51
    np.testing.assert_allclose(deskewed.depth.cpu()[:, 2:-2], 2, atol=1e-5)


@pytest.mark.parametrize("timing", [(0, 0, 0), (0.025, 0.025, -0.012), (0.03, 0, 0)])
def test_shutter_timing_is_found(timing):
    camera, rng = Camera(130.0, 130.0, 79.5, 59.5, 160, 120), np.random.default_rng(0)
    backend = Backend(torch.device("cpu"))
    aligner = Aligner(backend, Config().tracking)
    estimator = TimingEstimator(aligner, np.zeros(3))

    def rolling(velocity):
        rgb, depth = np.zeros((120, 160, 3), np.uint8), np.zeros((120, 160), np.float32)
        for top in range(0, 120, 15):
            rows, row = slice(top, top + 15), (top + 7.5) / 120 - 0.5
            strip = replace(camera, cy=camera.cy - top, height=15)
            rgb[rows] = ROOM.view(strip, START @ se3.exp(velocity * timing[0] * row)).rgb
            depth[rows] = ROOM.view(
                strip, START @ se3.exp(velocity * (timing[1] * row + timing[2]))
            ).depth
        return Image.of(camera, rgb, depth, backend.device), velocity

    shots = [rolling(rng.normal(0, 0.5, 6)) for _ in range(4)]
    for a, b in [(0, 1), (1, 2), (2, 3), (3, 0)] * 6:
        sweeps = [ShutterMotion(shots[i][1], estimator.timing) for i in (a, b)]
        ours, other = (
            Pyramid.of_image(backend, deskew(backend, shots[i][0], shutter)).as_reference(backend)
            for i, shutter in zip((a, b), sweeps, strict=True)
        )
        fit = aligner.fine(ours, [Reference(other)], np.eye(4))
        estimator.observe(ours, sweeps[0], other, sweeps[1], fit)
    np.testing.assert_allclose(estimator.timing, timing, atol=0.006)
