"""Dense alignment of an image with references, and what the result is worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cbknn_slam_core.alignment.observability import Observability
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.quality import AlignmentStats
from cbknn_slam_core.alignment.thresholds import DEPTH_GATE, NOISE_GRADIENT
from cbknn_slam_core.backend.arrays import CPU, address
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.backend.transfers import Download
from cbknn_slam_core.config import TrackingConfig
from cbknn_slam_core.geometry import se3

COARSE_ITERATIONS = 10
FINE_ITERATIONS = 5
IGNORED = 1e4
"""A noise so large that its residual has no say."""


@dataclass(frozen=True)
class Reference:
    pyramid: Pyramid
    T_world_reference: np.ndarray = field(default_factory=lambda: np.eye(4))
    weight: float = 1.0


@dataclass(frozen=True)
class AlignmentResult:
    """`world` is whichever frame the references were placed in."""

    T_world_camera: np.ndarray
    information: np.ndarray
    """(6, 6) J'WJ of x, for the pose T_world_camera exp(x), as if pixels were independent."""
    gradient: np.ndarray
    stats: list[AlignmentStats]
    exposures: list[tuple[float, float]]
    depth: float
    uncertainty: Callable[[], np.ndarray]
    """Gives (2, 6, 6): the noise in `information`, and the scatter of the residuals' pulls."""

    @cached_property
    def observability(self) -> Observability:
        noise, scatter = self.uncertainty()
        return Observability.of(self.information, noise, scatter, self.depth)

    def held_to(self, T_world_prior: np.ndarray) -> np.ndarray:
        """The fitted pose, with the prior's in the directions that the scene leaves free."""
        if self.observability.complete:
            return self.T_world_camera
        change = se3.log(se3.inverse(T_world_prior) @ self.T_world_camera)
        return T_world_prior @ se3.exp(self.observability.keep @ change)


@dataclass(frozen=True)
class Prior:
    T_world_camera: np.ndarray
    information: Sequence[float]


class Aligner:
    """Stages are counted in levels from the coarsest, which has the same angular resolution for
    every camera."""

    def __init__(self, backend: Backend, config: TrackingConfig) -> None:
        self.backend, self.config = backend, config

    def noise(self, color: bool = True, depth: bool = True, widen: float = 1.0) -> Any:
        return native.Noise(
            widen * self.config.intensity_noise if color else IGNORED,
            widen * self.config.depth_noise if depth else IGNORED,
            widen * DEPTH_GATE,
            NOISE_GRADIENT,
        )

    def coarse(
        self,
        image: Pyramid,
        references: Sequence[Reference],
        start: np.ndarray,
        prior: Prior | None = None,
        noise: Any = None,
    ) -> AlignmentResult:
        return self.solve(image, references, start, self.coarse_stages(image), prior, noise)

    def fine(
        self,
        image: Pyramid,
        references: Sequence[Reference],
        start: np.ndarray,
        prior: Prior | None = None,
    ) -> AlignmentResult:
        return self.solve(image, references, start, self.fine_stages(image), prior)

    def coarse_stages(self, image: Pyramid) -> list[tuple[int, int]]:
        """The two coarsest levels, for a wide basin."""
        return [(image.levels - 1, COARSE_ITERATIONS), (image.check_level, COARSE_ITERATIONS)]

    def fine_stages(self, image: Pyramid) -> list[tuple[int, int]]:
        """From the check level down, then a look at the result on the check level."""
        stages = [(level, FINE_ITERATIONS) for level in range(image.check_level, 0, -1)]
        return [*stages, (0, self.config.iterations), (image.check_level, 0)]

    def solve(
        self,
        image: Pyramid,
        references: Sequence[Reference],
        start: np.ndarray,
        stages: Sequence[tuple[int, int]],
        prior: Prior | None = None,
        noise: Any = None,
    ) -> AlignmentResult:
        """`stages` are (level, iterations). The sums in the result are those of the last one."""
        return self.begin(image, references, start, stages, prior, noise)()

    def begin(
        self,
        image: Pyramid,
        references: Sequence[Reference],
        start: np.ndarray,
        stages: Sequence[tuple[int, int]],
        prior: Prior | None = None,
        noise: Any = None,
        band: tuple[int, int] = (0, 1),
        exposures: list[tuple[float, float]] | None = None,
    ) -> Callable[[], AlignmentResult]:
        """`solve`, with the result on call. Those begun together share one wait for a card."""
        # Solving about the start keeps single precision exact however large the map is.
        T_start_world = se3.inverse(start)
        shifts = [reference.pyramid.levels - image.levels for reference in references]
        weights = [reference.weight for reference in references]
        align = partial(
            self.backend.kernels.align,
            image.native,
            [reference.pyramid.native for reference in references],
            T_start_world @ [reference.T_world_reference for reference in references],
            shifts,
        )
        noise = noise or self.noise()
        answer = self._answer(
            image,
            len(references),
            partial(
                align,
                [(level, iterations, weights) for level, iterations in stages],
                band,
                noise,
                _IDENTITY,
                se3.inverse(T_start_world @ prior.T_world_camera) if prior else _IDENTITY,
                prior.information if prior else _NO_PRIOR,
                exposures or [(1.0, 0.0)] * len(references),
            ),
        )

        def result() -> AlignmentResult:
            T_camera_start, information, gradient, sums, exposures, spread = answer()
            if not np.isfinite(information.sum() + gradient.sum() + sums.sum()):
                # Sums that overflowed show nothing, like images that do not overlap.
                information, gradient, sums = map(np.zeros_like, (information, gradient, sums))
            cameras = [
                reference.pyramid.cameras[max(stages[-1][0] + shift, 0)]
                for reference, shift in zip(references, shifts, strict=True)
            ]
            stats = [
                AlignmentStats(camera.width * camera.height, *row)
                for camera, row in zip(cameras, sums.tolist(), strict=True)
            ]

            def uncertainty(_keeps_the_images: object = (image, references)) -> np.ndarray:
                if not information.any():
                    return np.zeros((2, 6, 6))
                sums, last = spread, [(stages[-1][0], 0, [0.0] * len(weights))]
                if self.backend.device == CPU:
                    at = T_camera_start, _IDENTITY, _NO_PRIOR, exposures
                    *_, sums = align(last, band, noise, *at, True, 0)
                # Several references meet the same image, whose errors they share.
                total = np.nan_to_num(np.einsum("k,kij->ij", weights, sums), posinf=0, neginf=0)
                return (total * [[1], [sum(weights)]])[:, _TRIANGLE]

            pose, depth = start @ se3.inverse(T_camera_start), image.typical_depth
            return AlignmentResult(
                pose, information, -gradient, stats, exposures, depth, uncertainty
            )

        return result

    def _answer(self, image: Pyramid, references: int, align: Any) -> Callable[[], Any]:
        """The CPU finds the uncertainty only if asked. For a card, asking would cost more."""
        if self.backend.device == CPU:
            answer = align(False, 0)
            return lambda: answer
        image.request(image.check_level)
        state = self.backend.empty(native.ALIGNMENT_FLOATS)
        align(True, address(state))
        download = Download(state)
        return lambda: native.read_alignment(address(download.result()), references)


_IDENTITY = np.eye(4)
_NO_PRIOR = (0.0,) * 6
_TRIANGLE = np.zeros((6, 6), int)
_TRIANGLE[np.triu_indices(6)] = _TRIANGLE.T[np.triu_indices(6)] = np.arange(21)
