"""Rolling shutters, and depth taken at another time than colour: undoing and measuring them.

Both bend a moving camera's images by several pixels, which limits accuracy more than noise does.
A timing is (colour readout, depth readout, depth delay) in seconds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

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
_ROWS = (np.arange(BANDS) + 0.5) / BANDS - 0.5
_TIMES = np.array([times for row in _ROWS for times in ((row, 0, 0), (0, row, 1))])
"""When each band's colour and then its depth were taken, as factors of the timing."""


@dataclass(frozen=True)
class ShutterMotion:
    """How a camera moved while it took an image, and the timing that has been undone in it."""

    velocity: np.ndarray = field(default_factory=lambda: np.zeros(6))
    timing: np.ndarray = field(default_factory=lambda: np.zeros(3))
    depth_lag: float = 0.0
    """The depth's stamp less the colour's, which has been undone too."""

    @property
    def delays(self) -> tuple[float, float, float]:
        color_readout, depth_readout, depth_delay = self.timing.tolist()
        return color_readout, depth_readout, depth_delay + self.depth_lag

    def pixels(self, focal_length: float) -> float:
        """Roughly the most that a pixel moves, for a scene a metre away."""
        color_readout, depth_readout, depth_delay = self.delays
        delay = abs(depth_delay) + max(abs(color_readout), abs(depth_readout)) / 2
        return math.hypot(*self.velocity.tolist()) * delay * focal_length


def deskew(backend: Backend, image: Image, shutter: ShutterMotion) -> Image:
    """The image as a global shutter would have taken it, at the time of the middle colour row."""
    if shutter.pixels(image.camera.fx) < NEGLIGIBLE_PIXELS:
        return image
    result = Image(image.camera, *map(library(image.depth).empty_like, (image.color, image.depth)))
    backend.kernels.deskew(
        *image.addresses(backend),
        native_camera(image.camera),
        shutter.delays,
        shutter.velocity.tolist(),
        *result.addresses(backend),
    )
    return result


def deskew_levels(
    backend: Backend, pyramid: Pyramid, first: int, shutter: ShutterMotion
) -> Pyramid:
    """The same for a pyramid, from this level up."""
    result = Pyramid(backend, pyramid.cameras[first])
    backend.kernels.deskew_pyramid(
        pyramid.native,
        first,
        shutter.delays,
        shutter.velocity.tolist(),
        result.native,
        result.levels,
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
        if math.dist(own, theirs) < 0.1 or not self._aligner.config.rolling_shutter:
            return lambda: None
        aligner, references = self._aligner, [Reference(other)]
        stages = [(max(image.check_level - 1, 0), 0)]
        senses = aligner.noise(depth=False), aligner.noise(color=False)
        parts = [
            aligner.begin(
                image,
                references,
                fit.T_world_camera,
                stages,
                None,
                noise,
                (band, BANDS),
                fit.exposures,
            )
            for band in range(BANDS)
            for noise in senses
        ]
        undone = np.outer(_TIMES @ shutter.timing, own)
        undone -= np.outer(_TIMES @ other_shutter.timing, theirs)
        return lambda: self._learn([part() for part in parts], own - theirs, undone)

    def _learn(
        self, parts: Sequence[AlignmentResult], velocity: np.ndarray, undone: np.ndarray
    ) -> None:
        """`velocity` is relative, and `undone` (N, 6) the motion taken out of each part so far."""
        # The unknowns are a correction of the pose, then the timing.
        jacobians = np.empty((len(parts), 6, 9))
        jacobians[..., :6], jacobians[..., 6:] = np.eye(6), velocity[:, None] * _TIMES[:, None]
        information = np.array([part.information for part in parts])
        pulls = (
            np.array([part.gradient for part in parts]) - (information @ undone[..., None])[..., 0]
        )
        stacked = jacobians.reshape(-1, 9).T
        hessian = stacked @ (information @ jacobians).reshape(-1, 9)
        gradient = stacked @ pulls.ravel()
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
