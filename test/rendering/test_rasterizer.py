import functools
from dataclasses import astuple

import cbknn_oracle as oracle
import numpy as np
import pytest
import torch
from splat_scenes import POSE, as_gaussians, camera_of, channels, random_scene

from cbknn_slam_core import Gaussians, InputError, Smoothing, render
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer, camera_twist_gradient
from cbknn_slam_core.rendering.reference import render_reference

SMOOTHINGS = {
    "plain": None,
    "both": Smoothing(),
    "moving": Smoothing(k0=5, alpha=0.3, motion=0.8),
    "position": Smoothing(color=False, motion=1.0),
    "color": Smoothing(k0=3, position=False),
}
SCENES = {  # count, size, width, height
    "sparse": (40, 0.1, 37, 29),
    "dense": (900, 0.09, 45, 35),
    "tiny splats": (1500, 0.01, 33, 17),
    "one pixel": (30, 0.3, 1, 1),
    "empty": (0, 0.1, 9, 7),
}


def scene_of(name):
    count, size, width, height = SCENES[name]
    return random_scene(1, count, size), camera_of(width, height)


def oracle_image(arrays, camera, pose, s):
    options = (s.k0, s.alpha, s.motion, s.position, s.color) if s else ()
    return np.dstack(oracle.render(*arrays, astuple(camera), pose, *options))


@functools.cache
def expected_image(scene, smoothing):
    return oracle_image(*scene_of(scene), POSE, SMOOTHINGS[smoothing])


def gradients(renderer, arrays, camera, smoothing, device="cpu", dtype=torch.float32):
    gaussians = as_gaussians(arrays, device, dtype, grad=True)
    pose = torch.tensor(POSE, dtype=dtype, requires_grad=True)
    weights = np.random.default_rng(0).normal(size=(camera.height, camera.width, 5))
    image = channels(renderer(gaussians, camera, pose, smoothing))
    (image * image.new_tensor(weights)).sum().backward()
    tangents = [POSE @ (se3.exp(1e-7 * axis) - np.eye(4)) / 1e-7 for axis in np.eye(6)]
    found = {name: value.grad.cpu().numpy() for name, value in vars(gaussians).items()}
    return found | {"pose": np.sum(tangents * pose.grad.numpy(), axis=(1, 2))}, weights


@functools.cache
def expected_gradients(scene, smoothing):
    return gradients(render_reference, *scene_of(scene), SMOOTHINGS[smoothing], dtype=torch.float64)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@pytest.mark.parametrize("scene", SCENES)
def test_image_matches_the_oracle(device, scene, smoothing):
    arrays, camera = scene_of(scene)
    view = render(as_gaussians(arrays, device), camera, torch.tensor(POSE), SMOOTHINGS[smoothing])
    error = np.abs(channels(view).cpu().numpy() - expected_image(scene, smoothing)).max(2)
    assert np.mean(error <= 1e-3) >= 0.995


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_torch_reference_matches_the_oracle(smoothing):
    arrays, camera = scene_of("dense")
    gaussians, pose = as_gaussians(arrays, dtype=torch.float64), torch.tensor(POSE).double()
    image = channels(render_reference(gaussians, camera, pose, SMOOTHINGS[smoothing]))
    np.testing.assert_allclose(image, expected_image("dense", smoothing), atol=1e-9)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@pytest.mark.parametrize("scene", ["sparse", "dense", "tiny splats"])
def test_gradients_match_the_float64_reference(device, scene, smoothing):
    found, _ = gradients(render, *scene_of(scene), SMOOTHINGS[smoothing], device)
    for name, expected in expected_gradients(scene, smoothing)[0].items():
        assert np.linalg.norm(found[name] - expected) <= 1e-3 * np.linalg.norm(expected), name


@pytest.mark.parametrize("smoothing", ["plain", "color"])
def test_gradients_match_differences_of_the_oracle(smoothing):
    """The step is too small to change a contributor or a neighbour. With position smoothing the
    oracle would move the shifts too, so that case rests on the reference."""
    arrays, camera, s, step = (
        random_scene(2, 25, 0.2),
        camera_of(13, 9),
        SMOOTHINGS[smoothing],
        1e-7,
    )
    found, weights = gradients(render, arrays, camera, s)
    arrays, rng = [a.astype(float) for a in arrays], np.random.default_rng(3)
    start = oracle_image(arrays, camera, POSE, s)

    def slope(moved, pose):
        return np.sum((oracle_image(moved, camera, pose, s) - start) * weights) / step

    for index, name in enumerate(["means", "scales", "quats", "opacities", "colors"]):
        directions = rng.normal(size=(4, *arrays[index].shape))
        moved = [
            [*arrays[:index], arrays[index] + step * d, *arrays[index + 1 :]] for d in directions
        ]
        expected = [slope(m, POSE) for m in moved]
        error = directions.reshape(4, -1) @ found[name].ravel() - expected
        assert np.linalg.norm(error) <= 1e-3 * np.linalg.norm(expected), name
    expected = [slope(arrays, POSE @ se3.exp(step * axis)) for axis in np.eye(6)]
    assert np.linalg.norm(found["pose"] - expected) <= 1e-3 * np.linalg.norm(expected)


def test_blocks_in_their_own_frames_draw_as_one_scene(device):
    arrays, camera = random_scene(4, 320), camera_of(45, 35)
    expected, weights = gradients(render, arrays, camera, Smoothing(), device)
    whole = render(as_gaussians(arrays, device), camera, torch.tensor(POSE), Smoothing())
    packed, shifts = as_gaussians(arrays, device).packed(), np.array([[1.0, 2, 3], [-2, 0, 1]])
    parts = [packed[:, :96].contiguous(), packed[:, 96:].contiguous()]
    for part, shift in zip(parts, shifts, strict=True):
        part[:3] -= part.new_tensor(shift)[:, None]
    poses = se3.inverse(POSE) @ se3.compose(np.tile(np.eye(3), (2, 1, 1)), shifts)
    blocks = [Block(parts[0]), Block(parts[1], torch.zeros_like(parts[1]))]
    rasterizer = Rasterizer(Backend(device))
    with rasterizer.backend.running():
        image = torch.as_tensor(
            rasterizer.forward(blocks, poses, camera, Smoothing(), for_backward=True)
        )
        d_image = image.new_tensor(weights).permute(2, 0, 1).contiguous()
        d_pose = camera_twist_gradient(rasterizer.backward(image, d_image, for_pose=True))
    assert ((image.permute(1, 2, 0) - channels(whole)).abs() < 1e-3).float().mean() > 0.995
    assert np.linalg.norm(d_pose - expected["pose"]) < 1e-3 * np.linalg.norm(d_pose)
    d_means = blocks[1].state[:3].T.cpu().numpy()
    assert np.linalg.norm(d_means - expected["means"][96:]) < 1e-3 * np.linalg.norm(d_means)


@pytest.mark.parametrize("smoothing", ["plain", "moving"])
def test_broken_gaussians_are_culled(device, smoothing):
    good, camera = scene_of("sparse")
    broken = random_scene(5, 9)
    for row, (field, value) in enumerate(
        [(0, np.nan), (0, np.inf), (1, np.nan), (1, np.inf), (1, 1e30), (2, 0), (2, np.nan)]
    ):
        broken[field][row] = value
    broken[4][7], broken[0][8] = np.nan, 1e30
    arrays = [np.concatenate(pair) for pair in zip(good, broken, strict=True)]
    found, _ = gradients(render, arrays, camera, SMOOTHINGS[smoothing], device)
    expected = expected_gradients("sparse", smoothing)[0]
    for name in ["means", "scales", "quats", "opacities", "colors"]:
        assert not found[name][40:].any()
        error = np.linalg.norm(found[name][:40] - expected[name])
        assert error <= 1e-3 * np.linalg.norm(expected[name])


@pytest.mark.parametrize("seed", range(4))
def test_extreme_gaussians_give_bounded_images_and_finite_gradients(device, seed):
    rng = np.random.default_rng(seed)
    arrays, camera = random_scene(seed, 200), camera_of(*map(int, rng.integers(1, 70, 2)))
    for array in arrays[:3]:
        array *= np.where(
            rng.random(array.shape) < 0.15, 10 ** rng.uniform(-30, 30, array.shape), 1
        )
    arrays[1][::7] = 0
    smoothing = Smoothing(k0=int(rng.integers(1, 17)), motion=rng.random())
    view = render(as_gaussians(arrays, device), camera, torch.tensor(POSE), smoothing)
    assert view.silhouette.min() >= 0 and view.silhouette.max() <= 1 + 1e-5
    assert (view.color <= view.silhouette[..., None] + 1e-5).all()
    found, _ = gradients(render, arrays, camera, smoothing, device)
    assert all(np.isfinite(value).all() for value in found.values())


def test_exact_ties_still_give_k_neighbours(device):
    arrays = [[[0, 0, 1.0 + i] for i in range(4)], [[0.5] * 3] * 4, [[1.0, 0, 0, 0]] * 4, [0.3] * 4]
    arrays.append(np.eye(4)[:, :3].tolist())
    camera, smoothing = camera_of(9, 9), Smoothing(k0=2, position=False)
    view = render(as_gaussians(arrays, device), camera, torch.eye(4), smoothing)
    expected = oracle_image(arrays, camera, np.eye(4), smoothing)
    np.testing.assert_allclose(channels(view).cpu(), expected, atol=1e-4)


def test_smoothing_leaves_the_gaussians_alone(device):
    arrays, camera = scene_of("dense")
    gaussians = as_gaussians(arrays, device, grad=True)
    render(gaussians, camera, torch.tensor(POSE), Smoothing()).color.sum().backward()
    assert torch.equal(gaussians.packed(), as_gaussians(arrays, device).packed())


def test_several_graphs_at_once_and_a_retained_one(device):
    arrays, camera = scene_of("sparse")
    gaussians = as_gaussians(arrays, device, grad=True)
    poses = [torch.tensor(POSE @ se3.exp(np.full(6, 0.02 * i))) for i in range(4)]

    def gradient(loss):
        return torch.autograd.grad(loss, gaussians.means, retain_graph=True)[0]

    one_by_one = sum(gradient(render(gaussians, camera, pose).depth.sum()) for pose in poses)
    loss = sum(render(gaussians, camera, pose).depth.sum() for pose in poses)
    for _ in range(2):
        torch.testing.assert_close(gradient(loss), one_by_one, rtol=1e-3, atol=1e-3)


def test_the_thread_count_does_not_change_a_bit():
    arrays, camera, before = (
        random_scene(6, 9000, 0.02),
        camera_of(130, 99),
        torch.get_num_threads(),
    )
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(gradients(render, arrays, camera, Smoothing())[0])
    torch.set_num_threads(before)
    np.testing.assert_equal(*results)


def test_bad_arguments_are_named():
    arrays, camera = scene_of("sparse")
    with pytest.raises(InputError, match="quats"):
        Gaussians(*map(torch.tensor, [*arrays[:2], arrays[2][:, :3], *arrays[3:]]))
    with pytest.raises(InputError, match="T_world_camera"):
        render(as_gaussians(arrays), camera, torch.eye(3))
    with pytest.raises(InputError, match="k0"):
        Smoothing(k0=17)
