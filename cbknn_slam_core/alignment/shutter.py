"""Rolling shutters, and depth taken at another time than colour: undoing and measuring them.

Both bend a moving camera's images by several pixels, which limits accuracy more than noise does.
A timing is (colour readout, depth readout, depth delay) in seconds.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Reference
from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.alignment.thresholds import CORRELATED_PIXELS
from cbknn_slam_core.backend.arrays import library
from cbknn_slam_core.backend.kernels import Backend, native_camera
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

NEGLIGIBLE_PIXELS = 0.15
MAX_SECONDS = 0.05
PRIOR_SECONDS = 0.01
BANDS = 4


@dataclass(frozen=True)
class ShutterMotion:
    """How a camera moved while it took an image, and the timing that has been undone in it."""

    velocity: np.ndarray = field(default_factory=lambda: np.zeros(6))
    timing: np.ndarray = field(default_factory=lambda: np.zeros(3))
    depth_lag: float = 0.0
    """The depth's stamp less the colour's, which has been undone too."""

    @property
    def delays(self) -> tuple[float, float, float]:
        color_readout, depth_readout, depth_delay = self.timing
        return color_readout, depth_readout, depth_delay + self.depth_lag

    def pixels(self, focal_length: float) -> float:
        """Roughly the most that a pixel moves, for a scene a metre away."""
        delay = abs(self.timing[2] + self.depth_lag) + np.abs(self.timing[:2]).max() / 2
        return float(np.linalg.norm(self.velocity) * delay * focal_length)


def deskew(backend: Backend, image: Image, shutter: ShutterMotion) -> Image:
    """The image as a global shutter would have taken it, at the time of the middle colour row."""
    if shutter.pixels(image.camera.fx) < NEGLIGIBLE_PIXELS:
        return image
    result = Image(image.camera, *map(library(image.depth).empty_like, (image.color, image.depth)))
    backend.kernels.deskew(
        *image.addresses(backend),
        native_camera(image.camera),
        shutter.delays,
        shutter.velocity,
        *result.addresses(backend),
    )
    return result


def deskew_levels(
    backend: Backend, pyramid: Pyramid, first: int, shutter: ShutterMotion
) -> Pyramid:
    """The same for a pyramid, from this level up."""
    result = Pyramid(backend, pyramid.cameras[first])
    backend.kernels.deskew_pyramid(
        pyramid.native, first, shutter.delays, shutter.velocity, result.native, result.levels
    )
    return result


class ShutterCalibration:
    """Least squares over aligned pairs of images.

    If the timing is off, each band of rows asks for its own pose, and depth for another than
    colour, in proportion to how differently the camera moved during the two images.
    """

    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner
        self._camera: Camera | None = None
        self._start_from(np.zeros(3))

    def use(self, camera: Camera, known: Callable[[Camera], np.ndarray]) -> None:
        """A timing belongs to one camera. Another starts from what is `known` of it."""
        if camera != self._camera and self._aligner.config.rolling_shutter:
            self._camera = camera
            self._start_from(known(camera))

    def _start_from(self, timing: np.ndarray) -> None:
        self._information = np.eye(3) / PRIOR_SECONDS**2
        self._evidence, self.timing = self._information @ timing, timing

    def begin_observing(
        self,
        image: Pyramid,
        shutter: ShutterMotion,
        other: Pyramid,
        other_shutter: ShutterMotion,
        fit: AlignmentResult,
    ) -> Callable[[], None]:
        """`fit` aligns `image` with `other`, placed at the origin. Call the result to finish."""
        own = shutter.velocity
        theirs = se3.adjoint(se3.inverse(fit.T_world_camera)) @ other_shutter.velocity
        if np.linalg.norm(own - theirs) < 0.1 or not self._aligner.config.rolling_shutter:
            return lambda: None
        parts = []
        for band in range(BANDS):
            row = (band + 0.5) / BANDS - 0.5
            for is_color, times in ((True, (row, 0, 0)), (False, (0, row, 1))):
                part = self._aligner.begin(
                    image,
                    [Reference(other)],
                    fit.T_world_camera,
                    [(max(image.check_level - 1, 0), 0)],
                    noise=self._aligner.noise(color=is_color, depth=not is_color),
                    band=(band, BANDS),
                    exposures=fit.exposures,
                )
                jacobian = np.c_[np.eye(6), np.outer(own - theirs, times)]
                undone = own * (shutter.timing @ times) - theirs * (other_shutter.timing @ times)
                parts.append((part, jacobian, undone))
        return lambda: self._learn((part(), *rest) for part, *rest in parts)

    def _learn(self, parts: Iterable[tuple[Any, ...]]) -> None:
        # The unknowns are a correction of the pose, then the timing.
        hessian, gradient = np.zeros((9, 9)), np.zeros(9)
        for part, jacobian, undone in parts:
            hessian += jacobian.T @ part.information @ jacobian
            gradient += jacobian.T @ (part.gradient - part.information @ undone)
        # Schur complement: marginalise the pose, and forget old pairs slowly.
        through_pose = np.linalg.solve(hessian[:6, :6] + np.eye(6), hessian[:6, 6:]).T
        self._information = (
            0.97 * self._information
            + (hessian[6:, 6:] - through_pose @ hessian[:6, 6:]) / CORRELATED_PIXELS
        ) + 0.03 * np.eye(3) / PRIOR_SECONDS**2
        self._evidence = (
            0.97 * self._evidence - (gradient[6:] - through_pose @ gradient[:6]) / CORRELATED_PIXELS
        )
        self.timing = np.linalg.solve(self._information, self._evidence).clip(
            -MAX_SECONDS, MAX_SECONDS
        )
