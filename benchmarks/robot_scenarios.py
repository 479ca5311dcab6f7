"""A wheeled robot's hard cases, each a function that returns its figures. `robustness.py` runs
them at full length, and the tests run short forms."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scenarios import Figures, ate_cm, frames_of, posed
from scipy.spatial.transform import Rotation

from cbknn_slam_core import Camera, Config, Frame, Result, Slam, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.sequence import CAMERA, SyntheticSequence

Damage = Callable[[list[Frame]], list[Frame]]


@dataclass(frozen=True)
class Outcome:
    slam: Slam
    results: list[Result]
    truth: Trajectory
    """In the map's frame, one pose for each result."""

    @property
    def errors(self) -> np.ndarray:
        """(N, 3) metres; NaN without a pose."""
        missing = np.full((4, 4), np.nan)
        poses = [missing if r.T_world_camera is None else r.T_world_camera for r in self.results]
        return (np.array(poses) - self.truth.poses)[:, :3, 3]

    @property
    def distances(self) -> np.ndarray:
        return np.linalg.norm(self.errors, axis=1)

    @property
    def sigmas(self) -> np.ndarray:
        """The largest deviation of each position."""
        covariances = [np.eye(6) if r.covariance is None else r.covariance for r in self.results]
        return np.sqrt(np.linalg.eigvalsh(np.array(covariances)[:, :3, :3])[:, -1])

    @property
    def tracking(self) -> np.ndarray:
        return np.array([result.state == State.TRACKING for result in self.results])

    def figures(self) -> Figures:
        known = np.isfinite(self.distances)
        errors, sigmas = self.distances[known], self.sigmas[known]
        return {
            "share_posed": known.mean(),
            "online_ate_cm": ate_cm(posed(self.results), self.truth),
            "ate_cm": ate_cm(self.slam.trajectories()[0], self.truth),
            "worst_cm": 100 * errors.max(),
            "end_cm": 100 * errors[-1],
            "worst_height_cm": 100 * np.abs(self.errors[known, 2]).max(),
            "rms_error_cm": 100 * np.sqrt(np.mean(errors**2)),
            "rms_sigma_cm": 100 * np.sqrt(np.mean(sigmas**2)),
            "within_3_sigma": np.mean(errors < 3 * sigmas),
            "loops": self.slam.statistics().loops,
        }


def run(
    camera: Camera,
    frames: Iterable[Frame],
    truth: Trajectory,
    config: Config,
    prepare: Callable[[Slam], None] | None = None,
) -> Outcome:
    """The map starts at the true pose, unless `prepare` starts it."""
    with Slam(camera, config) as slam:
        prepare(slam) if prepare else slam.start_at(truth.poses[0], levelled=True)
        results = [slam.process(frame) for frame in frames]
        slam.finish()
    return Outcome(slam, results, truth)


def localising(path: Path, hint: np.ndarray | None = None) -> Callable[[Slam], None]:
    def prepare(slam: Slam) -> None:
        slam.load(path)
        slam.localization_only = True
        if hint is not None:
            slam.hint(hint)

    return prepare


def misplaced(T_world_camera: np.ndarray, metres: float = 0.2, degrees: float = 6) -> np.ndarray:
    """As someone would click it in RViz."""
    pose = se3.exp(np.r_[0, 0, 0, 0, 0, np.radians(degrees)]) @ T_world_camera
    pose[:3, 3] = T_world_camera[:3, 3] + metres * np.array([0.6, -0.8, 0])
    return pose


def without(*fields: str) -> Damage:
    return lambda frames: [replace(frame, **dict.fromkeys(fields)) for frame in frames]


def _odometry(change: Callable[[np.ndarray], np.ndarray]) -> Damage:
    """`change` takes and gives all of T_odom_base."""

    def damage(frames: list[Frame]) -> list[Frame]:
        mount = frames[0].T_base_camera
        poses = change(np.array([frame.T_odom_camera for frame in frames]) @ se3.inverse(mount))
        return [replace(f, T_odom_camera=T @ mount) for f, T in zip(frames, poses, strict=True)]

    return damage


def _gyro(change: np.ndarray) -> Damage:
    """`change` (3, 3) acts on the rates."""

    def damage(frames: list[Frame]) -> list[Frame]:
        attitudes = [np.eye(3) if f.R_gyro_camera is None else f.R_gyro_camera for f in frames]
        steps = (
            Rotation.from_matrix(attitudes[:-1]).inv() * Rotation.from_matrix(attitudes[1:])
        ).as_rotvec()
        for index, turn in enumerate(Rotation.from_rotvec(steps @ change.T).as_matrix()):
            attitudes[index + 1] = attitudes[index] @ turn
        return [replace(f, R_gyro_camera=R) for f, R in zip(frames, attitudes, strict=True)]

    return damage


def _accelerometer(change: np.ndarray) -> Damage:
    return lambda frames: [
        f if f.acceleration is None else replace(f, acceleration=change @ f.acceleration)
        for f in frames
    ]


def _late(field: str, count: int) -> Damage:
    return lambda frames: [
        replace(frame, **{field: getattr(frames[max(index - count, 1)], field)})
        for index, frame in enumerate(frames)
    ]


def _gaps(frames: list[Frame]) -> list[Frame]:
    bare = without("T_odom_camera", "R_gyro_camera", "acceleration")(frames)
    return [(bare if index % 45 > 30 else frames)[index] for index in range(len(frames))]


def _reset(poses: np.ndarray) -> np.ndarray:
    half = len(poses) // 2
    return np.concatenate([poses[:half], se3.inverse(poses[half]) @ poses[half:]])


def _wrong_mount(frames: list[Frame]) -> list[Frame]:
    error = se3.exp(np.radians([0, 0, 0, 3, 2, 1.5]))
    return [
        replace(f, T_base_camera=f.T_base_camera @ error, T_odom_camera=f.T_odom_camera @ error)
        for f in frames
    ]


_MIRROR = np.diag([1.0, -1, 1, 1])
_SWAP = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
CAMERA_ALONE = without("T_odom_camera", "R_gyro_camera", "acceleration", "T_base_camera")
DAMAGES: dict[str, tuple[Damage, str]] = {
    "gaps": (_gaps, ""),
    "odometry reset": (_odometry(_reset), "odometry jumped"),
    "odometry in mm": (
        _odometry(lambda T: se3.compose(T[:, :3, :3], 1000 * T[:, :3, 3])),
        "give them in metres",
    ),
    "odometry mirrored": (_odometry(lambda T: _MIRROR @ T @ _MIRROR), "odometry's turns are about"),
    "odometry late": (_late("T_odom_camera", 6), "odometry's stamps"),
    "gyro in degrees": (_gyro(np.degrees(np.eye(3))), "give them in radians"),
    "gyro axes": (_gyro(_SWAP), "gyro's turns are about"),
    "gyro late": (_late("R_gyro_camera", 6), "gyro's stamps"),
    "accelerometer in g": (_accelerometer(np.eye(3) / 9.81), "give m/s²"),
    "accelerometer axes": (_accelerometer(_SWAP), "accelerometer's axes"),
    "mount": (_wrong_mount, "mount is"),
}
"""Each with words that the fault's report must hold."""


def long_walk(room_count: int, config: Config, camera: Camera = CAMERA) -> Figures:
    """Hand-held, once round a ring of rooms. Depth reads 1 % long on one side, so it drifts."""
    route, lap = rooms.building_loop(room_count, speed=0.8)
    sequence = SyntheticSequence(
        rooms.building(room_count), route, int(15 * (lap + 4)), camera=camera, rate=15
    )
    skew = np.linspace(1, 1.01, camera.width, dtype=np.float32)
    frames = (replace(frame, depth=frame.depth * skew) for frame in frames_of(sequence))
    outcome = run(camera, frames, sequence.ground_truth, config)
    sigmas = 100 * outcome.sigmas
    return outcome.figures() | {"largest_sigma_cm": sigmas.max(), "last_sigma_cm": sigmas[-1]}
