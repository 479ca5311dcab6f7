"""Time `render()` beside gsplat on a card, through autograd, on the same Gaussians and views."""

import statistics
import time
from collections.abc import Callable
from dataclasses import astuple
from functools import partial

import numpy as np
import torch
from splat_scene import Scene, room_scene

from cbknn_slam_core import Camera, Gaussians, Smoothing, render
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.rendering.types import View

COUNTS, WIDTH, REPEATS = (100_000, 500_000), 640, 20

Renderer = Callable[[Gaussians, Camera, np.ndarray], View]


def main() -> None:
    renderers: dict[str, Renderer] = {
        "plain": render,
        "CB-KNN": partial(render, smoothing=Smoothing()),
    }
    if gsplat_is_ready():
        renderers |= {"gsplat": gsplat_render, "gsplat packed": partial(gsplat_render, packed=True)}
    else:
        print("gsplat is not installed with its CUDA kernels, so it is left out.")
    print("Gaussians                  forward ms   both ms  / plain  colour gap")
    for count in COUNTS:
        compare(renderers, room_scene(WIDTH, count))


def gsplat_is_ready() -> bool:
    try:
        from gsplat.cuda._backend import _C
    except (ImportError, RuntimeError):  # the second is a failed compilation
        return False
    return _C is not None


def compare(renderers: dict[str, Renderer], scene: Scene) -> None:
    """The colour gap, the mean difference from the plain render, shows that all do one job."""
    gaussians = Gaussians(*(x.to("cuda").requires_grad_() for x in vars(scene.gaussians).values()))
    plain = render(gaussians, scene.camera, scene.poses[0]).color.detach()
    both = {}
    for name, renderer in renderers.items():
        draw = partial(renderer, gaussians, scene.camera)
        with torch.no_grad():
            gap = float((draw(scene.poses[0]).color - plain).abs().mean())
            forward = median_ms(draw, scene.poses)
        both[name] = median_ms(partial(with_backward, draw), scene.poses)
        figures = f"{forward:>12.2f}{both[name]:>10.2f}{both[name] / both['plain']:>9.2f}"
        print(f"{len(gaussians):>9}  {name:<14}{figures}{gap:>12.4f}", flush=True)


def with_backward(draw: Callable[[np.ndarray], View], T_world_camera: np.ndarray) -> None:
    view = draw(T_world_camera)
    (view.color.mean() + view.depth.mean() + view.silhouette.mean()).backward()


def median_ms(work: Callable[[np.ndarray], object], poses: np.ndarray) -> float:
    """The first pass over the views warms up, and is not counted."""
    seconds = []
    for T_world_camera in np.tile(poses, (1 + REPEATS, 1, 1)):
        start = time.perf_counter()
        work(T_world_camera)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[len(poses) :])


def gsplat_render(
    g: Gaussians, camera: Camera, T_world_camera: np.ndarray, packed: bool = False
) -> View:
    from gsplat import rasterization

    fx, fy, cx, cy, width, height = astuple(camera)
    # gsplat puts the centre of the first pixel at (0.5, 0.5).
    K = g.means.new_tensor([[[fx, 0, cx + 0.5], [0, fy, cy + 0.5], [0, 0, 1]]])
    T_camera_world = g.means.new_tensor(se3.inverse(T_world_camera[None]))
    splats = g.means, g.quats, g.scales, g.opacities, g.colors
    image, alpha, _ = rasterization(
        *splats, T_camera_world, K, width, height, packed=packed, render_mode="RGB+D"
    )
    return View(image[0, ..., :3], image[0, ..., 3], alpha[0, ..., 0])


if __name__ == "__main__":
    main()
