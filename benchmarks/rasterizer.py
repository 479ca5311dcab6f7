"""Time the native rasterizer as the mapper calls it, plain and with CB-KNN: on each of the
processor's instruction sets and on two threads, or on a card."""

import time
from pathlib import Path

import numpy as np
import torch
from splat_scene import Scene, room_scene, saved_scene

from cbknn_slam_core import InputError, Smoothing
from cbknn_slam_core.backend.arrays import CPU, to_host, zeros
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.backend.transfers import upload
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.config import WORKING_WIDTH
from cbknn_slam_core.devices.choice import choose
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer, padded

SMOOTHINGS = None, Smoothing()


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--map", type=Path, help="a map.cbknn, in place of the synthetic room")
    parser.add_argument("--width", type=int, help="of the room's views; default: the working width")
    parser.add_argument("--gaussians", type=int, help="in the room; default: one per 2x2 pixels")
    parser.add_argument("--repeats", type=int, default=5, help="the best time of each view counts")
    arguments = parser.parse_args()
    device = choose(arguments.device).device
    if arguments.map:
        scene = saved_scene(arguments.map)
    else:
        scene = room_scene(arguments.width or WORKING_WIDTH[device.type], arguments.gaussians)
    print(f"{len(scene.gaussians)} Gaussians at {scene.camera.width}x{scene.camera.height}")
    backends = cpu_backends() if device == CPU else {torch.cuda.get_device_name(): Backend(device)}
    report(measure(backends, scene, arguments.repeats))


def cpu_backends() -> dict[str, Backend]:
    """Slowest first."""
    targets, backends = native.cpu_targets(), {}
    for target, threads in [*((target, 1) for target in reversed(targets)), (targets[0], 2)]:
        backend = backends[f"{target} x{threads}"] = Backend(CPU)
        backend.kernels = native.cpu_backend(target, threads)
    return backends


def measure(backends: dict[str, Backend], scene: Scene, repeats: int) -> dict[str, np.ndarray]:
    """Milliseconds (smoothing, forward or backward). The back ends take turns, so that a busy spell
    of the machine falls on all alike."""
    rasterizers = {name: Rasterizer(backend) for name, backend in backends.items()}
    rounds = [
        {name: time_views(rasterizer, scene) for name, rasterizer in rasterizers.items()}
        for _ in range(1 + repeats)
    ]
    return {name: 1000 * np.min([r[name] for r in rounds], 0).mean(0) for name in backends}


def time_views(rasterizer: Rasterizer, scene: Scene) -> np.ndarray:
    """Seconds (view, smoothing, forward or backward)."""
    backend = rasterizer.backend
    packed = upload(padded(to_host(scene.gaussians.packed())), backend.device)
    blocks = [Block(packed, zeros(backend.device, *packed.shape))]
    seconds = np.zeros((len(scene.poses), len(SMOOTHINGS), 2))
    for view, kind in np.ndindex(seconds.shape[:2]):
        pose, start = se3.inverse(scene.poses[view]), time.perf_counter()
        with backend.running():
            image = rasterizer.forward(blocks, pose, scene.camera, SMOOTHINGS[kind], True)
        middle = time.perf_counter()
        with backend.running():
            rasterizer.backward(image, image)
        seconds[view, kind] = middle - start, time.perf_counter() - middle
    return seconds


def report(times: dict[str, np.ndarray]) -> None:
    """The ratios are of forward and backward together."""
    width, first = max(map(len, times)), next(iter(times))
    print(f"{'':{width}}          plain, ms         CB-KNN, ms    CB-KNN   speed / {first}")
    print(f"{'':{width}}  forward  backward  forward  backward   / plain    plain   CB-KNN")
    for name, ms in times.items():
        (plain, smoothed), speeds = ms.sum(1), times[first].sum(1) / ms.sum(1)
        columns = "".join(f"{forward:9.2f}{backward:10.2f}" for forward, backward in ms)
        print(f"{name:{width}}{columns}{smoothed / plain:10.2f}{speeds[0]:9.2f}{speeds[1]:9.2f}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(error) from None
