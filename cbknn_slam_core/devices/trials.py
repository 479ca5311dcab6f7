"""A small task for each kernel that runs on a card.

A task starts from the host's inputs, so that a fault shows under its own name. Where a kernel
changes its input only a little, the result is that change.
"""

from collections.abc import Iterator

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import MASKED, Image, Pyramid
from cbknn_slam_core.alignment.shutter import ShutterMotion, deskew, deskew_levels
from cbknn_slam_core.backend.arrays import Array, address, to_host, zeros
from cbknn_slam_core.backend.kernels import Backend, native, native_camera
from cbknn_slam_core.backend.transfers import upload
from cbknn_slam_core.config import TrackingConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.rendering.rasterizer import Block, Draft, Rasterizer, block_table
from cbknn_slam_core.rendering.types import COLORS, MEANS, OPACITY, QUATS, SCALES, Smoothing

Results = Iterator[tuple[str, Array]]

_CAMERA = Camera(50.0, 50.0, 23.5, 15.5, 48, 32)
_POSE = se3.exp(np.array([0.04, -0.03, 0.02, 0.01, 0.02, -0.01]))
_DRAFT = Draft(min_alpha=1 / 32, min_transmittance=0.05)
_SMOOTHING = Smoothing(motion=0.5)


def results(backend: Backend) -> dict[str, np.ndarray]:
    """By name. Each has a row for each quantity, and no row is all zero."""
    mapping = _renders, _guesses, _adam, _losses, _carving
    tracking = _pyramids, _deskewing, _alignment
    with backend.running():
        return {
            name: np.array(to_host(result))
            for trial in (_arithmetic, *mapping, *tracking)
            for name, result in trial(backend)
        }


def _arithmetic(backend: Backend) -> Results:
    gaussians = upload(_gaussians(), backend.device)
    yield "arithmetic in torch", (gaussians * gaussians).sum(1)


def _renders(backend: Backend) -> Results:
    rasterizer, gaussians = Rasterizer(backend), upload(_gaussians(), backend.device)
    gradient = upload(_render(), backend.device)
    for name, smoothing, draft in (
        ("render", None, None),
        ("CB-KNN render", _SMOOTHING, None),
        ("draft", None, _DRAFT),
        ("CB-KNN draft", _SMOOTHING, _DRAFT),
    ):
        block = Block(gaussians, zeros(backend.device, *gaussians.shape))
        render = rasterizer.forward([block], _POSE, _CAMERA, smoothing, True, draft=draft)
        pose_gradient = rasterizer.backward(render, gradient, for_pose=True)
        yield name, render
        yield f"{name}'s backward pass", block.state
        yield f"{name}'s pose gradient", pose_gradient[None]


def _guesses(backend: Backend) -> Results:
    """After a small scene a card guesses too little room for the whole, and then enough."""
    rasterizer, whole = Rasterizer(backend), _gaussians()
    few = np.ascontiguousarray(whole[:, :: whole.shape[1] // native.BLOCK_ALIGNMENT])
    small, large = ([Block(upload(each, backend.device))] for each in (few, whole))
    rasterizer.forward(small, _POSE, _CAMERA)
    for name in ("render after a short guess", "render with room to spare"):
        yield name, rasterizer.with_one_wait(lambda: rasterizer.forward(large, _POSE, _CAMERA))


def _adam(backend: Backend) -> Results:
    """The second step has another gradient, so that momentum counts. The faintest are pruned."""
    rasterizer, before = Rasterizer(backend), _gaussians()
    state = zeros(backend.device, native.ADAM_PLANES, before.shape[1])
    block = Block(upload(before.copy(), backend.device), state)
    adam = native.Adam(0.002, 0.02, 0.05, 0.1, 0.02, 0.3, 0.5, 400, 0.25, 4)
    for gradient in (_render(), -0.3 * _render(shift=5)):
        render = rasterizer.forward([block], _POSE, _CAMERA, None, True, adam)
        rasterizer.backward(render, upload(gradient, backend.device))
    yield "Adam step", to_host(block.parameters) - before
    yield "Adam state", state


def _losses(backend: Backend) -> Results:
    image, render = _image(backend), upload(_render(shift=0.5), backend.device)
    inputs = address(render), *image.addresses(backend), _CAMERA.width * _CAMERA.height
    loss = native.Loss(0.6, 1, 0.2, 0.02, 0.1, (0.8, 0.9, 1.2))
    loss.cover_weight = 0.1
    loss.stress_detail(0.5, 2, _CAMERA.width)
    plain, exposed = (zeros(backend.device, *render.shape) for _ in range(2))
    yield "loss", np.array(backend.kernels.loss(*inputs, loss, address(plain), True))
    yield "loss's gradient", plain
    exposure = native.Exposure(0.2, (300, 400, 500), 0.3, 0.2, 4)
    backend.kernels.exposed_loss(*inputs, loss, exposure, loss, address(exposed))
    yield "exposed loss's gradient", exposed


def _carving(backend: Backend) -> Results:
    """The left half of the view sees through the wall, and the right half ends before it."""
    depth = np.full((_CAMERA.height, _CAMERA.width), 1, np.float32)
    depth[:, : _CAMERA.width // 2] = 3
    before, seen = _gaussians(), upload(depth, backend.device)
    block = Block(upload(before.copy(), backend.device))
    space = native_camera(_CAMERA), address(seen), native.Margin(0.02, 0.01, 1)
    count = backend.kernels.carve_gaussians(block_table(backend, [block]), _POSE, *space)
    yield "carving", (to_host(block.parameters) - before)[None]
    yield "count of carved Gaussians", np.array([count])


def _pyramids(backend: Backend) -> Results:
    yield "pyramid of an image", _texels(Pyramid.of_image(backend, _image(backend)))
    render = upload(_render(), backend.device)
    yield "pyramid of a render", _texels(pyramid := Pyramid.of_render(backend, render, _CAMERA))
    yield "surface", np.hstack(pyramid.surface_points()).T


def _deskewing(backend: Backend) -> Results:
    shutter = ShutterMotion(np.array([0.3, -0.2, 0.4, 1, -2, 0.5]), np.array([0.05, 0.04, 0.02]))
    before = _image(backend)
    after = deskew(backend, before, shutter)
    yield "deskewed colour", to_host(after.color).astype(int) - to_host(before.color)
    yield "deskewed depth", (to_host(after.depth) - to_host(before.depth))[None]
    pyramid = Pyramid.of_image(backend, before)
    deskewed = deskew_levels(backend, pyramid, 0, shutter)
    yield "deskewed pyramid", _texels(deskewed) - _texels(pyramid)


def _alignment(backend: Backend) -> Results:
    """A card iterates within one block of threads, and spreads a single step over many."""
    image, render = _image(backend), upload(_render(shift=1), backend.device)
    references = [Reference(Pyramid.of_render(backend, render, _CAMERA))]
    fit = Aligner(backend, TrackingConfig()).solve(
        Pyramid.of_image(backend, image), references, np.eye(4), [(1, 3), (0, 1), (0, 0)]
    )
    yield "alignment", se3.log(fit.T_world_camera)[None]
    yield "alignment's uncertainty", np.array([fit.information, *fit.uncertainty()])


def _wall(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The colour (3, ...) and the depth of a wavy wall."""
    color = 0.5 + 0.4 * np.sin([5 * x, 6 * y, 4 * (x + y)])
    return color, 2 + 0.2 * np.sin(3 * x + 1) * np.cos(4 * y + 1)


def _gaussians() -> np.ndarray:
    """(14, N) on the wall. No two are equally deep, so rounding has no say in their order."""
    y, x = np.mgrid[-0.8:0.8:16j, -1.2:1.2:24j].reshape(2, -1)
    wall = np.zeros((native.PARAMETERS, len(x)), np.float32)
    wall[COLORS], z = _wall(x, y)
    wall[MEANS], wall[SCALES] = (x, y, z), [[0.09], [0.06], [0.03]]
    wall[QUATS] = np.ones_like(x), *(0.3 * np.cos([2 * y, 3 * x, x - y]))
    wall[OPACITY] = np.where(np.arange(len(x)) % 17, 0.9, 0.1)
    return wall


def _render(shift: float = 0) -> np.ndarray:
    """(5, H, W) of the wall, moved by so many pixels."""
    v, u = np.mgrid[: _CAMERA.height, : _CAMERA.width] + shift
    color, depth = _wall(u / 25, v / 25)
    return (0.99 * np.array([*color, depth, np.ones_like(depth)])).astype(np.float32)


def _image(backend: Backend) -> Image:
    """Of the wall, with a hole in its depth and a masked part."""
    planes = _render()
    color, depth = (255 * planes[:3]).astype(np.uint8), planes[3]
    depth[4:6, 8:10], depth[20:22, 30:32] = 0, MASKED
    return Image(_CAMERA, color, depth).to(backend.device)


def _texels(pyramid: Pyramid) -> np.ndarray:
    """(2, N): the intensities and depths of all levels. An unknown intensity is -1."""
    levels = [pyramid.texels(level).reshape(-1, 2) for level in range(pyramid.levels)]
    return np.nan_to_num(np.vstack(levels).T, nan=-1)
