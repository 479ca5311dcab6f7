"""The hard cases at full length, with default settings on the CPU.

python benchmarks/robustness.py real DATA     # DATA holds fr1/desk and the half-size fr1/rpy
python benchmarks/robustness.py seeds DATA
python benchmarks/robustness.py synthetic | laps | explore | area
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import scenarios
from scenarios import Figures, frames_of, replay

from cbknn_slam_core import Config, Frame
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.images.intrinsics import parse_intrinsics
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.recording import InputOptions
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_core.io.synthetic.sequence import CAMERA

Rows = Iterator[tuple[str, Figures]]
MIRROR = 3e9
LAP_FRAMES = 1100


def recordings(data: Path) -> dict[str, Sequence]:
    half = InputOptions(intrinsics=parse_intrinsics("258.65,258.25,159.05,127.4"))
    return {
        "fr1/desk": open_input(data / "rgbd_dataset_freiburg1_desk"),
        "fr1/rpy": open_input(data / "rgbd_dataset_freiburg1_rpy_half", half),
    }


def real(config: Config, data: Path) -> Rows:
    desk = recordings(data)["fr1/desk"]
    truth, every_third = desk.ground_truth, range(0, len(desk), 3)
    yield "stride 3", replay(desk.camera, frames_of(desk, every_third), truth, config)
    blank = scenarios.blanked(frames_of(desk), desk.read(313).stamp, 2.0)  # colour image 330
    yield "blank for 2 s", replay(desk.camera, blank, truth, config)
    with tempfile.TemporaryDirectory() as folder:  # colour images 0 to 399, and from 450 on
        yield (
            "localise",
            scenarios.localise(desk, range(383), range(433, 596), config, Path(folder)),
        )


def seeds(config: Config, data: Path) -> Rows:
    """Each seed also starts that many frames later."""
    for name, sequence in recordings(data).items():
        truth = sequence.ground_truth
        assert truth is not None
        mirrored = Trajectory(MIRROR - truth.stamps, truth.poses)
        for seed in range(3):
            seeded, indices = config.updated({"seed": seed}), range(len(sequence))
            frames = frames_of(sequence, indices[seed:])
            yield f"{name} seed {seed}", replay(sequence.camera, frames, truth, seeded)
            frames = _backwards(frames_of(sequence, indices[::-1][seed:]))
            yield f"{name} seed {seed} backwards", replay(sequence.camera, frames, mirrored, seeded)


def _backwards(frames: Iterable[Frame]) -> Iterator[Frame]:
    for frame in frames:
        stamp = MIRROR - frame.stamp
        yield replace(frame, stamp=stamp, depth_stamp=stamp - frame.depth_lag)


def synthetic(config: Config, _: Path) -> Rows:
    yield "loop, look-alike rooms", scenarios.loop(0.6, config, look_alike=True)
    yield "crossing box", scenarios.crossing_box(0.5, config)
    yield "blank wall", scenarios.blank_wall(150, config)
    yield "still camera", scenarios.still_camera(5000, config)


def laps(config: Config, _: Path) -> Rows:
    """50,000 frames round four rooms, at 160x120."""
    for figures in scenarios.long_run(50_000, 50_000 // LAP_FRAMES, 4, config, CAMERA.binned(2)):
        yield "lap", figures


def area(config: Config, _: Path) -> Rows:
    """Ever new rooms, twenty of them, at 160x120."""
    for figures in scenarios.long_run(5700, 10, 20, config, CAMERA.binned(2)):
        yield "two more rooms", figures


def explore(config: Config, data: Path) -> Rows:
    """The same in 16 MB."""
    return area(config.updated({"mapping.memory_budget": 16}), data)


def main() -> None:
    groups = {group.__name__: group for group in (real, seeds, synthetic, laps, area, explore)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=groups)
    parser.add_argument("data", type=Path, nargs="?", default=Path("data"))
    parser.add_argument("--threads", type=int, default=0)
    arguments = parser.parse_args()
    config = Config(device="cpu", threads=arguments.threads)
    for name, figures in groups[arguments.group](config, arguments.data):
        print(f"{name}:", *(f"{k}={np.round(v, 3):g}" for k, v in figures.items()), flush=True)


if __name__ == "__main__":
    main()
