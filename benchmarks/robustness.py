"""The hard cases at full length, with default settings on the CPU.

python benchmarks/robustness.py real DATA     # DATA holds fr1/desk and the half-size fr1/rpy
python benchmarks/robustness.py seeds DATA
python benchmarks/robustness.py people DATA
python benchmarks/robustness.py synthetic | robot | sensors | places | laps | explore | area
"""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import robot_scenarios
import scenarios
import trust_scenarios
from robot_scenarios import CAMERA_ALONE, DAMAGES, run, without
from scenarios import Figures, frames_of, replay

from cbknn_slam_core import Config, Frame
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.images.intrinsics import parse_intrinsics
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.recording import InputOptions
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_core.io.synthetic import sites
from cbknn_slam_core.io.synthetic.drive import Drive
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_core.io.synthetic.sequence import CAMERA

Rows = Iterator[tuple[str, Figures]]
MIRROR = 3e9
LAP_FRAMES = 1100
ROBOTS = (
    Robot(),
    Robot(
        (0.1, 0.05, 0.6),
        15,
        0.6,
        wheel_scale=0.95,
        wheel_turn_scale=1.04,
        wheel_degrees_per_metre=-0.8,
        slip=((8, 10),),
    ),
    Robot(
        (-0.1, 0, 1.2),
        25,
        0.8,
        wheel_scale=1.06,
        wheel_turn_scale=0.96,
        gyro_bias=(0.01, -0.012, 0.006),
    ),
)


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


def robot(config: Config, _: Path) -> Rows:
    """Through the corridor building with three seeds, mounts and sets of wheel errors."""
    for seed, base in enumerate(ROBOTS):
        scene, route = sites.corridor_building(3), sites.corridor_loop(3)
        drive = Drive(scene, route, base, dark=((22, 25),), seed=seed)
        frames = list(frames_of(drive))
        for name, damage in (
            ("wheels and IMU", without()),
            ("wheels", without("R_gyro_camera", "acceleration")),
        ):
            yield (
                f"robot {seed}, {name}",
                run(CAMERA, damage(frames), drive.ground_truth, config).figures(),
            )
    yield "100 m hand-held", robot_scenarios.long_walk(18, config, CAMERA.binned(2))


def sensors(config: Config, _: Path) -> Rows:
    """Each fault of the odometry, the IMU or the mount, beside the camera alone."""
    drive = Drive(sites.corridor_building(), sites.corridor_loop(), camera=CAMERA.binned(2))
    frames = list(frames_of(drive))
    for name, (damage, words) in ({"camera alone": (CAMERA_ALONE, "")} | DAMAGES).items():
        outcome = run(drive.camera, damage(frames), drive.ground_truth, config)
        named = any(words in fault for fault in outcome.slam.sensors().faults)
        yield name, outcome.figures() | {"named": float(named)}


def places(config: Config, _: Path) -> Rows:
    """At 160x120."""
    camera = CAMERA.binned(2)
    for case in trust_scenarios.TWIN_CASES:
        yield f"twin room, {case}", trust_scenarios.twin_room(case, config, camera)
    yield "identical aisles", trust_scenarios.aisles(4, config, camera)
    for localises in (False, True):
        yield (
            "carried off" + localises * ", localising",
            trust_scenarios.carried(config, camera, localises),
        )
    for injected in (False, True):
        yield (
            "a false loop" if injected else "no false loop",
            trust_scenarios.false_loop(injected, config, camera),
        )
    for joins, seconds in itertools.product((False, True), (0, 1, 3, 5, 8)):
        yield (
            f"a false {'join' if joins else 'loop'}, finished and loaded after {seconds} s",
            trust_scenarios.false_loop(True, config, camera, joins, seconds, finishes=True),
        )


def people(config: Config, data: Path) -> Rows:
    for name, sequence in recordings(data).items():
        frames, camera = list(frames_of(sequence)), sequence.camera
        for walk, figures in trust_scenarios.person(frames, camera, 150, config).items():
            yield f"{name}, {walk}", figures
        repeated = trust_scenarios.with_repeated_stamps(frames)
        stamps = np.array([frame.stamp for frame in frames])
        poses = (
            run(camera, repeated, Trajectory(stamps, np.eye(4)[None]), config)
            .slam.trajectories()[0]
            .poses
        )
        yield (
            f"{name}, repeated stamps",
            {"ate_cm": scenarios.ate_cm(Trajectory(stamps, poses), sequence.ground_truth)},
        )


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
    groups = {
        group.__name__: group
        for group in (real, seeds, people, synthetic, robot, sensors, places, laps, area, explore)
    }
    parser = Parser(description=__doc__)
    parser.add_argument("group", choices=groups)
    parser.add_argument("data", type=Path, nargs="?", default=Path("data"))
    parser.add_argument("--threads", type=int, default=0)
    arguments = parser.parse_args()
    config = Config(device="cpu", threads=arguments.threads)
    for name, figures in groups[arguments.group](config, arguments.data):
        print(f"{name}:", *(f"{k}={np.round(v, 3):g}" for k, v in figures.items()), flush=True)


if __name__ == "__main__":
    main()
