import numpy as np
import pytest
import torch
from small_views import START, picture
from splat_scenes import POSE, as_gaussians, camera_of, random_scene

from cbknn_slam_core import Config
from cbknn_slam_core.alignment.pyramid import MASKED, Image
from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.backend.transfers import upload
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.mapping import thresholds
from cbknn_slam_core.mapping.editing.exposure import energy
from cbknn_slam_core.mapping.editing.training import (
    adam_of,
    exposed_gradient,
    loss_gradient,
    loss_of,
)
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer


def picture_in_torch(backend):
    image = picture(START, backend.device)
    return Image(image.camera, torch.as_tensor(image.color), torch.as_tensor(image.depth))


def test_the_papers_loss(backend):
    image, gain = picture_in_torch(backend), torch.tensor([0.9, 1.0, 1.2], requires_grad=True)
    image.depth[::3] = 0
    render = torch.rand(5, 59, 81, generator=torch.Generator().manual_seed(0))
    render[3] = image.depth.cpu() + 0.1 * (render[3] - 0.5)
    loss = native.Loss(0.6, 2.0, 0.1, 0.02, 0.3, gain.tolist())
    gradient, sums = loss_gradient(
        backend, render.to(str(backend.device)), image, loss, with_sums=True
    )

    used, huber = (image.depth.cpu() > 0) & (render[4] > 0.3), torch.nn.functional.smooth_l1_loss
    color = gain[:, None] * render.requires_grad_()[:3, used]
    expected = 0.6 * huber(color, image.color.cpu()[:, used] / 255, reduction="sum", beta=0.1)
    expected += 2 * huber(render[3, used], image.depth.cpu()[used], reduction="sum", beta=0.02)
    expected.backward()
    torch.testing.assert_close(torch.as_tensor(gradient).cpu(), render.grad, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(sums, [expected.item(), used.sum(), *gain.grad], rtol=1e-3)


@pytest.mark.parametrize("brightness", [1.03, 0.5, 6.0], ids=["anchored", "free", "capped"])
def test_the_gain_takes_newtons_step_and_is_drawn_toward_one(backend, brightness):
    image, config = picture_in_torch(backend), Config().mapping
    color = image.color / 255 / brightness
    render = torch.cat([color, image.depth[None], torch.ones_like(color[:1])])
    render = upload(to_host(render), backend.device)
    guess = brightness * np.array([0.99, 1.0, 1.02])
    slope = loss_gradient(backend, render, image, loss_of(config, guess, 1), with_sums=True)[1][2:]
    knee = max(config.color_knee, thresholds.NEW_COLOUR)
    gain = guess - knee * np.array(slope) / (1 + config.color_weight * energy(to_host(render)))
    nearness = max(1 - (np.abs(np.log(gain)).max() / thresholds.SAME_EXPOSURE) ** 2, 0)
    gain = gain ** (1 - thresholds.ANCHOR_SHARE * nearness) * min(
        1, thresholds.MAX_GAIN / gain.mean()
    )
    expected = loss_gradient(backend, render, image, loss_of(config, gain, 0.5))[0]
    found = exposed_gradient(backend, render, image, config, guess, loss_of(config, guess, 0.5))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("fill", [False, True])
def test_the_mappers_loss(backend, fill):
    image, gain = picture_in_torch(backend), torch.tensor([0.9, 1.0, 1.2])
    image.depth[::3], image.depth[1::6] = 0, MASKED
    image.color[:, :, :5], image.color[:, :, 5:10] = 0, 255
    color, depth = image.color.cpu() / 255, image.depth.cpu()
    render = torch.rand(5, 59, 81, generator=torch.Generator().manual_seed(0))
    render[3] = depth * render[4] + 0.2 * (render[3] - 0.5)
    loss = native.Loss(0.6, 2.0, 0.1, 0.02, -1, gain.tolist())
    loss.cover_weight, loss.fill_holes = 0.3, fill
    gradient, sums = loss_gradient(
        backend, render.to(str(backend.device)), image, loss, with_sums=True
    )

    def huber(error, knee):
        return torch.nn.functional.smooth_l1_loss(error, 0 * error, reduction="sum", beta=knee)

    used, hole = depth > 0, (depth == 0) & (color.sum(0) > 0)
    drawn = gain[:, None, None] * render.requires_grad_()[:3]
    error = drawn + (not fill) * hole * (1 - render[4]) * color - color
    expected = 0.6 * huber(error[(used | hole) & ~((color > 0.98) & (error > 0))], 0.1)
    expected += 2 * huber((render[3] - depth * render[4])[used] / (1 + depth[used]), 0.02)
    expected += 0.3 * huber(1 - render[4, used], 0.05)
    expected.backward()
    torch.testing.assert_close(torch.as_tensor(gradient).cpu(), render.grad, atol=1e-3, rtol=1e-3)
    assert sums[0] == pytest.approx(expected.item(), rel=1e-3)
    assert not gradient[:, 1::6].any()


@pytest.mark.parametrize("apart", [1, 2, 70])
def test_detail_adds_the_gradient_of_the_errors_differences(backend, apart):
    image, loss = picture(START, backend.device), loss_of(Config().mapping, np.ones(3), 1)
    render = torch.rand(5, 59, 81, generator=torch.Generator().manual_seed(0))
    render = render.to(str(backend.device))
    plain = torch.tensor(
        to_host(loss_gradient(backend, render, image, loss)[0]), requires_grad=True
    )
    across = plain[:3, :, apart:] - plain[:3, :, :-apart]
    down = plain[:3, apart:] - plain[:3, :-apart]
    ((plain.square().sum() + 0.7 * (across.square().sum() + down.square().sum())) / 2).backward()
    loss.stress_detail(0.7, apart, 81)
    found = to_host(loss_gradient(backend, render, image, loss)[0])
    np.testing.assert_allclose(found, plain.grad, atol=1e-4)


@pytest.mark.parametrize("decays", [None, thresholds.LAST_DECAYS], ids=["mapper", "last pass"])
def test_adam_follows_its_formula_and_moves_only_what_is_seen(backend, decays):
    stepping, (a, b) = adam_of(Config().mapping), decays or (0.5, 0.999)
    if decays:
        stepping.first_decay, stepping.second_decay = decays
    config, camera, rasterizer = Config().mapping, camera_of(33, 25), Rasterizer(backend)
    parameters = as_gaussians(random_scene(0, 64, 0.04), backend.device).packed()
    parameters[10:] = parameters[10:].clamp(0.3, 0.7)
    ages = torch.tensor([0, 0.5, 0.9, 3]).repeat(16) * thresholds.LIFE
    parameters[6:10] *= (1 + ages).to(str(backend.device)) / parameters[6:10].norm(dim=0)
    names = ["mean"] * 3 + ["scale"] * 3 + ["rotation"] * 4 + ["opacity"] + ["color"] * 3
    rates = torch.tensor([[getattr(config, f"{name}_rate")] for name in names])
    state, first, second = parameters.new_zeros(native.ADAM_PLANES, 64), 0, 0
    upstream = torch.randn(5, 25, 33, generator=torch.Generator().manual_seed(0)).to(
        str(backend.device)
    )
    for step in (1, 2, 3):
        probe, old = Block(parameters, torch.zeros_like(parameters)), parameters.cpu().clone()
        for block, adam in ((probe, None), (Block(parameters, state), stepping)):
            render = rasterizer.forward([block], se3.inverse(POSE), camera, None, True, adam)
            rasterizer.backward(render, upstream)
        length = old[6:10].norm(dim=0)
        pixel = (
            old.new_tensor(se3.transform(se3.inverse(POSE), old[:3].T.numpy())[:, 2]) / camera.fx
        )
        chain = [*[pixel] * 3, *old[3:6], *[length] * 4, old[10] * (1 - old[10])]
        g = probe.state.cpu() * torch.cat([torch.stack(chain), torch.ones(3, 64)])
        first, second = a * first + (1 - a) * g, b * second + (1 - b) * g**2
        pace = (1 - (length - 1) / thresholds.LIFE).clamp(0, 1).repeat(14, 1)
        pace[11:] = pace[11:].clamp(min=thresholds.SETTLED_COLOUR_RATE)
        d = -pace * rates * first / (1 - a**step) / (second / (1 - b**step) + 0.02**2).sqrt()
        expected = old + d
        expected[3:6], expected[10] = old[3:6] * d[3:6].exp(), (old[10].logit() + d[10]).sigmoid()
        largest = thresholds.COARSE * thresholds.SEED_SIZE * config.seed_spacing * pixel
        expected[3:6] = expected[3:6].minimum(old[3:6].maximum(largest))
        expected[6:10] = (old[6:10] / length + d[6:10]) * (length + 1)
        steps = state[-1].cpu()
        always, never = steps == step, steps == 0
        torch.testing.assert_close(
            parameters.cpu()[:, always], expected[:, always], atol=2e-4, rtol=1e-3
        )
        assert torch.equal(parameters.cpu()[:, never], old[:, never])
    assert always.sum() > 15 and never.sum() > 5


def test_adam_prunes_the_faint_and_the_huge(backend):
    arrays = [[[0, 0, 2.0]] * 16, [[0.1] * 3] * 15 + [[0.9] * 3], [[1.0, 0, 0, 0]] * 16]
    arrays += [[0.02] + [0.1] * 15, [[0.5] * 3] * 16]
    parameters, rasterizer = as_gaussians(arrays, backend.device).packed(), Rasterizer(backend)
    block = Block(parameters, parameters.new_zeros(native.ADAM_PLANES, 16))
    render = rasterizer.forward(
        [block], np.eye(4), camera_of(17, 17), None, True, adam_of(Config().mapping)
    )
    rasterizer.backward(render, torch.ones_like(torch.as_tensor(render)))
    assert (parameters[10] > 0).tolist() == [False] + [True] * 14 + [False]
