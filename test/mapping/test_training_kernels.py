import numpy as np
import torch
from small_views import START, picture
from splat_scenes import POSE, as_gaussians, camera_of, random_scene

from cbknn_slam_core import Config
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.mapping.editing.training import adam_of, loss_gradient
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer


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
