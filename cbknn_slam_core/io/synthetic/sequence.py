"""A camera carried along a path through a scene, with the faults of a real sensor."""

import math

import cv2
import numpy as np
from scipy.special import ndtri

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.sensors.streams import Sensors
from cbknn_slam_core.io.synthetic.path import Path
from cbknn_slam_core.io.synthetic.scene import Image, Scene

CAMERA = Camera(260.0, 260.0, 159.5, 119.5, 320, 240)
RATE = 30.0
FIRST_STAMP = 1000.0
"""The stamp at the scene's time zero. In ROS a stamp of zero means "the latest"."""

_NORMAL = ndtri((np.arange(256) + 0.5) / 256).astype(np.float32)
_COLOR_ERRORS = np.rint(2 * _NORMAL).astype(np.int8)
_INVERSE_DEPTH_ERRORS = 0.0012 * _NORMAL
_INVERSE_DEPTH_STEP = 0.002
"""In 1/m: a stereo sensor measures disparity, so its error in depth grows with range squared."""
_LEAST_INCIDENCES = np.cos(np.radians(82 + _NORMAL))
_MAX_RANGE = 8.0
_BLOTCH_ERROR = 0.004
"""In metres at one metre."""
_EXPOSURE_TARGET = 135
_GAINS = (0.7, 1.6)


class SyntheticSequence:
    """Frames are cast when read. Each is the same every time, in whatever order they are read."""

    synthetic = True

    def __init__(
        self,
        scene: Scene,
        path: Path,
        frames: int,
        *,
        camera: Camera = CAMERA,
        rate: float = RATE,
        noise: bool = True,
        seed: int = 0,
        name: str = "synthetic",
    ) -> None:
        self.scene, self.camera, self.name = scene, camera, name
        self.notes: list[str] = []
        self.sensors = Sensors()
        self._noise, self._seed = noise, seed
        self._times = np.arange(frames) / rate
        self.ground_truth = Trajectory(FIRST_STAMP + self._times, path(self._times))

    def __len__(self) -> int:
        return len(self._times)

    def read(self, index: int) -> Frame:
        image = self.scene.view(self.camera, self.ground_truth.poses[index], self._times[index])
        image = self._captured(image, index, np.random.default_rng([self._seed, index % len(self)]))
        return Frame(float(self.ground_truth.stamps[index]), image.rgb, image.depth)

    def _captured(self, image: Image, index: int, rng: np.random.Generator) -> Image:
        return with_noise(image, rng) if self._noise else image


def with_noise(image: Image, rng: np.random.Generator) -> Image:
    """Add colour noise, and quantised depth noise with holes at grazing angles and far away."""
    rgb = cv2.add(image.rgb, _draw(_COLOR_ERRORS, image.rgb.shape, rng), dtype=cv2.CV_8U)
    inverse = 1 / np.clip(image.depth, 1e-3, _MAX_RANGE)
    inverse += _draw(_INVERSE_DEPTH_ERRORS, inverse.shape, rng)
    depth = 1 / (np.rint(inverse / _INVERSE_DEPTH_STEP) * _INVERSE_DEPTH_STEP)
    depth *= image.incidence > _draw(_LEAST_INCIDENCES, depth.shape, rng)
    depth *= image.depth < _MAX_RANGE
    return Image(rgb, depth, image.incidence)


def as_stereo_camera(image: Image, rng: np.random.Generator) -> Image:
    """Besides that noise: auto-exposure, and depth whose errors and holes come in blotches."""
    height, width = image.depth.shape

    def blotches(across: int) -> np.ndarray:
        coarse = _draw(_NORMAL, (across * height // width + 2, across), rng)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    gain = np.clip(_EXPOSURE_TARGET / (image.rgb[::4, ::4].mean() + 1), *_GAINS)
    error = _BLOTCH_ERROR * (0.85 * blotches(64) + 0.5 * blotches(11))
    depth = image.depth * (1 + error * np.minimum(image.depth, _MAX_RANGE)) * (blotches(80) < 2.4)
    noisy = with_noise(
        Image(cv2.convertScaleAbs(image.rgb, alpha=gain), depth, image.incidence), rng
    )
    return noisy._replace(depth=noisy.depth * (depth > 0))


def _draw(quantiles: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Sample a distribution given by 256 quantiles: several times faster than `rng.normal`."""
    return cv2.LUT(np.frombuffer(rng.bytes(math.prod(shape)), np.uint8).reshape(shape), quantiles)
