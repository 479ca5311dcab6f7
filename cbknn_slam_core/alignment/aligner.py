"""Dense alignment of an image with references, and what the result is worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
    uncertainty: Callable[[], tuple[np.ndarray, np.ndarray]]
    """Gives, each (6, 6), the noise in `information`, and the scatter of the residuals' pulls."""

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
        kernels = self.backend.kernels
        task = native.Alignment(
            image.native,
            [
                (x.pyramid.native, x.T_world_reference, x.pyramid.levels - image.levels, x.weight)
                for x in references
            ],
            start,
            stages,
            band,
            noise or self.noise(),
            prior and (prior.T_world_camera, prior.information),
            exposures,
        )
        download = None
        if self.backend.device == CPU:
            kernels.align(task)
        else:
            image.request(image.check_level)
            state = self.backend.empty(native.ALIGNMENT_FLOATS)
            kernels.start_alignment(task, address(state))
            download = Download(state)

        def uncertainty(_keeps_the_images: object = (image, references)) -> Any:
            if not download:  # for a card, asking again would cost more than the pass
                kernels.add_uncertainty(task)
            return task.uncertainty()

        def result() -> AlignmentResult:
            if download:
                task.read(address(download.result()))
            pose, information, gradient, sums, exposures = task.result()
            stats = [AlignmentStats(*row) for row in sums]
            return AlignmentResult(
                pose, information, gradient, stats, exposures, image.typical_depth, uncertainty
            )

        return result
