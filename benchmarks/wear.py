"""Whether a map keeps its look: parked for an hour, on patrol for 20 laps, and in the dark.

The mapper gets a still frame every 0.3 s, so a parked camera runs at that rate here.
"""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from cbknn_slam_core import Camera, Config, Frame, Slam
from cbknn_slam_core.alignment.pyramid import working_images
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic import path, rooms
from cbknn_slam_core.io.synthetic.sequence import CAMERA, SyntheticSequence

Figures = dict[str, float]
STILL_PERIOD = 0.31


def psnr(slam: Slam, T_world_camera: np.ndarray, view: Frame) -> float:
    error = slam.render(T_world_camera).color.numpy() - view.rgb / 255
    return float(-10 * np.log10(np.mean(error[view.depth > 0] ** 2)))


def noisy(view: Frame, stamp: float, random: np.random.Generator) -> Frame:
    """Fresh noise, about a Kinect's, with a hundredth of the depth missing."""
    rgb = view.rgb + 2.5 * random.standard_normal(view.rgb.shape, np.float32)
    depth = view.depth + 0.0015 * view.depth**2 * random.standard_normal(view.depth.shape, "f4")
    depth[random.random(depth.shape, np.float32) < 0.01] = 0
    return Frame(stamp, np.rint(rgb.clip(0, 255)).astype(np.uint8), depth)


def _summary(scores: list[float], sizes: list[int], counts: list[int]) -> Figures:
    return {
        "best_psnr_db": max(scores),
        "last_psnr_db": scores[-1],
        "gaussians_half_way": counts[len(counts) // 2],
        "gaussians": counts[-1],
        "map_mb_half_way": sizes[len(sizes) // 2] / 1e6,
        "map_mb": sizes[-1] / 1e6,
    }


def parked(camera: Camera, view: Frame, seconds: float, config: Config) -> Figures:
    random, scores, sizes, counts = np.random.default_rng(0), [], [], []
    frames, start = int(seconds / STILL_PERIOD), time.process_time()
    with Slam(camera, config, record=False) as slam:
        slam.start_at(np.eye(4))
        for n in range(frames):
            slam.process(noisy(view, n * STILL_PERIOD, random))
            if n % 20 == 19:
                scores.append(psnr(slam, np.eye(4), view))
                sizes.append(slam.statistics().map_bytes)
                counts.append(slam.statistics().gaussians)
    cost = {"cpu_ms_a_frame": 1000 * (time.process_time() - start) / frames}
    return _summary(scores, sizes, counts) | cost


def patrol(camera: Camera, views: list[Frame], laps: int, config: Config) -> Figures:
    """Along the views and back. Each lap is scored at the poses that it was given."""
    random, scores, sizes, counts = np.random.default_rng(0), [], [], []
    lap, stamp = views + views[-2:0:-1], 0.0
    with Slam(camera, config, record=False) as slam:
        for _ in range(laps):
            poses = [
                slam.process(noisy(v, stamp := stamp + 0.1, random)).T_world_camera for v in lap
            ]
            scored = [(T, view) for T, view in zip(poses, lap, strict=True) if T is not None][::4]
            scores.append(float(np.mean([psnr(slam, T, view) for T, view in scored])))
            sizes.append(slam.statistics().map_bytes)
            counts.append(slam.statistics().gaussians)
    return _summary(scores, sizes, counts)


def bad_light(
    camera: Camera, spoil: Callable[[np.ndarray], np.ndarray], seconds: float, config: Config
) -> Figures:
    """The camera maps a corner, and goes on looking about while `spoil` changes its colours."""
    stops = [(0, -0.2, -0.6, 1.35, 70, 20), (2, 0.2, -0.5, 1.35, 120, 18)]
    sequence = SyntheticSequence(rooms.demo_room(), path.through(stops), 60, camera=camera)
    views, middle = list(map(sequence.read, range(0, 60, 3))), sequence.ground_truth.poses[30]
    lap = views[::-1] + views
    with Slam(camera, config) as slam:
        slam.start_at(sequence.ground_truth.poses[0])
        for n, view in enumerate(views + lap):
            slam.process(replace(view, stamp=n / 10))
        before = slam.render(middle).color.numpy()
        for n in range(int(10 * seconds)):
            view = lap[n % len(lap)]
            slam.process(Frame(6 + n / 10, spoil(view.rgb), view.depth))
        slam.finish()
    return {"brightness": float(slam.render(middle).color.numpy().mean() / before.mean())}


def _real(folder: str, indices: range, binning: int) -> tuple[Camera, list[Frame]]:
    sequence, limits = open_input(folder), Config().depth
    frames = map(sequence.read, indices)
    views = [Frame(0, *working_images(frame, binning, limits)) for frame in frames]
    return sequence.camera.binned(binning), views


def cases(folder: str, config: Config) -> Iterator[tuple[str, Figures]]:
    camera, views = _real(folder, range(0, 120, 2), 4)
    yield "30 s of darkness", bad_light(CAMERA.binned(2), np.zeros_like, 30, config)
    yield "20 laps", patrol(camera, views, 20, config)
    yield "parked for an hour", parked(camera, views[0], 3600, config)


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("input", help="a real recording, whose first 120 frames are used")
    for name, figures in cases(parser.parse_args().input, Config(device="cpu", threads=1)):
        print(
            name, json.dumps({key: round(value, 3) for key, value in figures.items()}), flush=True
        )
