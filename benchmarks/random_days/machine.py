"""A random robot: its body, its camera, and which other sensors it has, each with its errors."""

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.sensors.streams import Sensors, fixed
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.robot import Imu, Robot, base_poses
from cbknn_slam_core.io.synthetic.sequence import FIRST_STAMP
from random_days.events import NOSE
from random_days.script import HZ, PITCH, ROLL, YAW, Script, Z, poses_of

BODIES = {"differential": 0.55, "skid-steer": 0.15, "omni": 0.1, "legged": 0.1, "drone": 0.1}
"""Each with its share of the days."""
_ODOMETRY_STRIDE = 3


class Machine:
    def __init__(self, rng: np.random.Generator) -> None:
        self.body = body = str(rng.choice(list(BODIES), p=list(BODIES.values())))
        self.wheeled = body not in ("legged", "drone")
        self.has_odometry = body != "drone" and rng.random() < 0.9
        self.has_imu = body == "drone" or rng.random() < 0.7
        self.rate = int(rng.choice([10, 15, 30], p=[0.5, 0.4, 0.1]))
        height = int(rng.choice([180, 240]))
        focal = 160 / np.tan(np.radians(rng.uniform(55, 88)) / 2)
        self.camera = Camera(focal, focal, 159.5, (height - 1) / 2, 320, height)
        self.depth_scale, self.least_depth = rng.uniform(0.98, 1.02), rng.uniform(0.15, 0.5)
        up = rng.uniform(0.15, 1.2 if self.wheeled else 0.4)
        position = rng.uniform(-0.1, NOSE), rng.uniform(-0.1, 0.1), up
        self.T_base_camera = pose(position, pitch=rng.uniform(0, 20) * up)
        self._rng = rng

    def bases(self, script: Script) -> np.ndarray:
        """T_world_base at each step of the script, with the body's own motion."""
        rng, places = self._rng, script.places.copy()
        walked = np.cumsum(np.abs(np.gradient(places[:, :3], axis=0)) @ (1, 1, 0.2))
        stride = np.sin(np.outer(walked, rng.uniform(10, 24, 3)))
        forward = np.gradient(np.gradient(places[:, :2], axis=0), axis=0) @ (1, 1j) * HZ**2
        forward *= np.exp(-1j * places[:, YAW])
        if self.body == "drone":
            time = np.arange(len(places)) / HZ
            places[:, Z] += 0.6 + rng.uniform(0, 0.3) * np.sin(rng.uniform(0.3, 1) * time)
            places[:, [PITCH, ROLL]] += np.arctan(np.c_[forward.real, -forward.imag] / 9.81)
        else:
            swing = (0, 0.002, 0.002) if self.wheeled else rng.uniform(0.3, 1) * np.full(3, 0.03)
            places[:, [Z, PITCH, ROLL]] += swing * stride
            rocking = np.convolve(forward.real.clip(-2, 2), np.hanning(31) / 15, "same")
            places[:, PITCH] -= rng.choice([0, rng.uniform(0, 0.04)]) * rocking
        return poses_of(places)

    def sensors(self, script: Script, bases: np.ndarray) -> Sensors:
        """As the robot reports them: its mount is a little off, and so are its clocks."""
        rng, times = self._rng, np.arange(len(bases)) / HZ
        error = se3.exp(rng.normal(0, [0.003] * 3 + [np.radians(0.4)] * 3))
        sensors = Sensors(mount=fixed(self.T_base_camera @ error))
        if self.has_odometry:
            stamps = FIRST_STAMP + times + rng.normal(0, 0.01)
            poses = self._odometry(script, bases)
            sensors.odometry = Trajectory(stamps[::_ODOMETRY_STRIDE], poses[::_ODOMETRY_STRIDE])
        if self.has_imu:
            cameras = bases @ self.T_base_camera
            biases = Robot(
                gyro_bias=tuple(rng.normal(0, 0.004, 3)),
                accelerometer_bias=tuple(rng.normal(0, 0.05, 3)),
            )
            sensors.imu = Imu(biases, cameras[0], rng).feel(times[1:], cameras[1:])[1:]
            sensors.imu[:, 0] += FIRST_STAMP + rng.normal(0, 0.003)
            if rng.random() < 0.04:  # its frame is wrong by quarter turns
                turn = np.eye(6)[rng.integers(3, 6)] * rng.integers(1, 4) * np.pi / 2
                sensors.imu_mount = fixed(se3.exp(turn))
        return sensors

    def _odometry(self, script: Script, bases: np.ndarray) -> np.ndarray:
        rng, (ahead, left, turn) = self._rng, script.rolled.T
        metres = np.hypot(ahead, left)
        turn_scale = rng.uniform(1.2, 1.7) if self.body == "skid-steer" else rng.normal(1, 0.015)
        turn = rng.normal(
            turn_scale * turn + np.radians(rng.normal(0, 0.4)) * ahead,
            0.003 * np.sqrt(metres) + 0.005 * np.sqrt(np.abs(turn)),
        )
        steps = rng.normal(1, 0.02) * (ahead + 1j * left) + rng.normal(0, 0.002 * np.sqrt(metres))
        position = np.cumsum(steps * np.exp(1j * (turn.cumsum() - turn / 2)))
        poses = base_poses(np.c_[position.real, position.imag, turn.cumsum()])
        if self.body == "legged" and rng.random() < 0.5:  # it also reports its body's own motion
            return poses @ se3.inverse(poses_of(script.places)) @ bases
        glitches = rng.random(len(poses)) < rng.choice([0, 0.002], p=[0.9, 0.1])
        return poses @ se3.exp(np.outer(glitches, np.radians(0.3) * np.eye(6)[4]))
