"""Aligning a keyframe with the map's CB-KNN render, and with the keyframes most like it."""

from dataclasses import dataclass
from enum import Enum, auto

import cv2
import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Reference
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.backend.arrays import Array
from cbknn_slam_core.backend.transfers import on_host, request
from cbknn_slam_core.config import Config
from cbknn_slam_core.estimation.attitude import Attitude, levelled
from cbknn_slam_core.estimation.kalman import Belief, Measurement, diagonal
from cbknn_slam_core.estimation.thresholds import CONFLICT
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping.gradient_pose import descend
from cbknn_slam_core.mapping.thresholds import LOOKING_DRAFT
from cbknn_slam_core.recognition.furniture import Doubt, Piece, may_have_moved
from cbknn_slam_core.recognition.verifier import PoseBelief
from cbknn_slam_core.rendering.rasterizer import CHANNELS
from cbknn_slam_core.rendering.types import Smoothing
from cbknn_slam_core.tracking.handover import KeyframeJob

PARTNERS = 2
STALE_PIXELS = 2.0
MIN_SAMPLED_FOCAL_LENGTH = 180
"""Pixels. For so fine a camera the map is drawn only at the pixels that get seeds."""
BASIN = 0.03, 0.02
"""Metres and radians. A pose that is less sure is first aligned on the coarse levels."""
WIDE_TURN = 0.1
"""Radians between the headings from which that starts."""
_RENDER_BIAS = diagonal(0.01, 0.004)
"""Of a render that no keyframe backs: it shows surfaces from where they were not trained."""


class Agreement(Enum):
    """What the map says of a pose."""

    FIXED = auto()
    """It fits, in all six directions."""
    CONSISTENT = auto()
    NOTHING = auto()
    WEAK = auto()
    """The map is in view, and fits poorly."""
    CONTRADICTED = auto()


POOR = Agreement.WEAK, Agreement.CONTRADICTED


@dataclass(frozen=True)
class RenderedView:
    """The map as seen from one pose."""

    T_world_camera: np.ndarray
    render: Array
    surface: Pyramid
    overlaps: dict[int, float]
    """The covisible keyframes, by the smoothed depth."""

    def enlarged(self, camera: Camera) -> np.ndarray:
        """The render (5, H, W) at the keyframe's size."""
        result = np.empty((CHANNELS, camera.height, camera.width), np.float32)
        for plane, target in zip(on_host(self.render), result, strict=True):
            cv2.resize(plane, target.shape[::-1], target, interpolation=cv2.INTER_NEAREST_EXACT)
        return result


class KeyframeContext:
    """A job under way, and the best knowledge so far of where it was taken."""

    def __init__(
        self,
        map: Map,
        config: Config,
        job: KeyframeJob,
        anchor: int,
        pose: np.ndarray,
    ) -> None:
        self._map, self._config, self.job = map, config, job
        self.smoothing = Smoothing.of(config.smoothing, job.motion)
        self.anchor, self.T_world_camera, self.local = anchor, pose, self._around(anchor)
        self._features: Features | None = None
        self.unmoved = job.deskewed.pyramid
        """The image, without a piece of furniture that has moved since it was mapped."""
        self.dispute: Doubt | None = None
        """Set if tracker and map conflict, and nothing in the view says which is right."""
        self.look()

    @property
    def features(self) -> Features:
        self._features = self._features or Features.of(self.job.deskewed.pyramid)
        return self._features

    def look(self) -> None:
        map, pose, camera = self._map, self.T_world_camera, self.job.deskewed.image.camera
        draft = LOOKING_DRAFT
        if self._config.mapping.seed_spacing > 1 and camera.fx >= MIN_SAMPLED_FOCAL_LENGTH:
            camera, draft = camera.every_second_pixel(1, 1), draft._replace(stride=2)

        def draw() -> tuple[Array, Pyramid]:
            render = map.render(list(self.local), pose, camera, self.smoothing, draft=draft)
            if not self.job.read_only:
                request(render)
            return render, Pyramid.of_render(map.backend, render, camera)

        render, surface = map.rasterizer.with_one_wait(draw)
        self.view = RenderedView(
            pose, render, surface, map.snapshot.covisible(self.local, pose, surface.points)
        )

    def refine(
        self,
        aligner: Aligner,
        covariance: np.ndarray,
        attitude: Attitude | None,
        floor_height: float | None,
        doubtful: bool,
        sure: bool,
    ) -> tuple[Agreement, np.ndarray]:
        """Fuse the tracker's pose, which has this covariance in the world, with the map's. The
        anchor becomes the most alike keyframe that fits. Returns the new covariance too.
        No fit overrules a pose that is `sure`."""
        start, image = self.T_world_camera, self.job.deskewed.pyramid
        if self.job.still and not doubtful:
            return self._agreement_here(aligner), covariance
        if self._config.mapping.pose_solver == "gradient_descent":
            return self._descend(), covariance
        belief = Belief(np.zeros(6), se3.moved_covariance(se3.inverse(start), covariance))
        if (np.diag(belief.covariance) > np.diag(diagonal(*BASIN))).any():
            self._search_widely(aligner, belief.covariance)
        partners = self._partners()
        fit = aligner.fine(image, self._references(partners), self.T_world_camera)
        if (agreement := _agreement(fit)) is Agreement.CONSISTENT:
            agreement, belief = self._weigh(aligner, belief, start, fit, partners, doubtful, sure)
        elif agreement is Agreement.NOTHING and (here := self._agreement_here(aligner)) in POOR:
            agreement = here  # the fit has run off what the map shows
        if attitude is not None:
            belief, _ = belief.given(levelled(start, attitude, floor_height))
        self.T_world_camera = se3.orthonormalized(start @ se3.exp(belief.mean))
        if self.view.T_world_camera is not start and agreement is not Agreement.FIXED:
            self.look()
        if agreement is Agreement.FIXED:
            best = _best_partner(partners, fit)
            self.anchor = self.anchor if best is None else best
        return agreement, se3.moved_covariance(start, belief.covariance)

    def move(self, anchor: int, pose: np.ndarray, map_changed: bool) -> None:
        """Take a better pose, and render again if the view is no longer the same."""
        self.anchor, self.T_world_camera, self.local = anchor, pose, self._around(anchor)
        change, deskewed = se3.inverse(self.view.T_world_camera) @ pose, self.job.deskewed
        radians = se3.angle(change) + se3.distance(change) / deskewed.pyramid.typical_depth
        if map_changed or radians * deskewed.image.camera.fx > STALE_PIXELS:
            self.look()

    def _weigh(
        self,
        aligner: Aligner,
        belief: Belief,
        start: np.ndarray,
        fit: AlignmentResult,
        partners: list[int],
        doubtful: bool,
        sure: bool,
    ) -> tuple[Agreement, Belief]:
        """Fuse a confirmed fit. If it surprises the tracker, either that was surer than it should
        have been, or what was fitted has moved. The rest of the view decides."""
        map, deskewed = self._map, self.job.deskewed
        # Most of a fit's variance is an error that successive views share, and hides no surprise.
        spread = belief.covariance + fit.observability.covariance / 4
        tracked = PoseBelief(deskewed.stamp, start, se3.moved_covariance(start, spread))
        measured, verdict = fit.held_to(start), _fused(belief, start, fit, sure)
        id = _best_partner(partners, fit)
        if id is None or tracked.expects(id, measured, map.levelled):
            return verdict
        snapshot = map.snapshot
        if not may_have_moved(snapshot, id, deskewed.stamp, self.job.estimate.has_odometry):
            return verdict
        piece = Piece.matched(snapshot, id, deskewed.pyramid, self.features, measured)
        rest = piece.hidden_in(map.backend, snapshot, deskewed.image, measured)
        refit = aligner.fine(rest, self._references(partners), start)
        if _agreement(refit) is Agreement.CONSISTENT:
            if not tracked.expects(id, refit.held_to(start), map.levelled):
                return (
                    _fused(belief, start, refit, sure) if refit.observability.complete else verdict
                )
            self.unmoved, verdict = rest, _fused(belief, start, refit, sure)
        elif not doubtful:
            self.unmoved, verdict = rest, (Agreement.CONSISTENT, belief)
        if self.unmoved is not rest or verdict[0] is not Agreement.FIXED:
            change = se3.log(measured @ se3.inverse(start))
            self.dispute = Doubt.of(snapshot, piece, np.outer(change, change))
        return verdict

    def _around(self, anchor: int) -> dict[int, float]:
        """The two sides of an open loop are kept apart only so that no edit mixes them."""
        return self._map.local(anchor, across_loops=self.job.read_only)

    def _agreement_here(self, aligner: Aligner) -> Agreement:
        """Of the render, at the pose as it is."""
        image = self.job.deskewed.pyramid
        stages = [(image.check_level, 0)]
        return _agreement(aligner.solve(image, self._references([]), self.T_world_camera, stages))

    def _partners(self) -> list[int]:
        depth = self.job.deskewed.pyramid.typical_depth
        # The anchor serves even if the render shows too little to find it covisible.
        overlaps = {self.anchor: 0.0} if self.anchor in self.local else {}
        likeness = self._map.snapshot.likeness(
            overlaps | self.view.overlaps, self.T_world_camera, depth
        )
        return list(likeness)[:PARTNERS]

    def _references(self, partners: list[int]) -> list[Reference]:
        map, view = self._map, self.view
        return [
            Reference(view.surface, view.T_world_camera, self._config.tracking.map_weight),
            *(Reference(map.pyramid(map.keyframes[id]), map.graph.poses[id]) for id in partners),
        ]

    def _descend(self) -> Agreement:
        partners, image = self._partners(), self.job.deskewed.image
        self.T_world_camera = descend(
            self._map, list(self.local), image, self.T_world_camera, self.smoothing, self._config
        )
        self.anchor = partners[0] if partners else self.anchor
        return Agreement.FIXED if partners else Agreement.NOTHING

    def _search_widely(self, aligner: Aligner, covariance: np.ndarray) -> None:
        start, image = self.T_world_camera, self.job.deskewed.pyramid
        vertical, references, fits = start[2, :3], self._references([]), []
        turns = min(int(2 * np.sqrt(vertical @ covariance[3:, 3:] @ vertical) / WIDE_TURN), 3)
        for turn in range(-turns, turns + 1):
            pose = start @ se3.exp(np.r_[0, 0, 0, turn * WIDE_TURN * vertical])
            for widen in (4, 1):
                fit = aligner.coarse(image, references, pose, noise=aligner.noise(widen=widen))
                pose = fit.T_world_camera
            fits.append(fit)
        best = max(fits, key=lambda fit: fit.stats[0].score)
        if best.stats[0].tracked:
            self.T_world_camera = best.held_to(start)
            self.look()


def _best_partner(partners: list[int], fit: AlignmentResult) -> int | None:
    return next((id for id, x in zip(partners, fit.stats[1:], strict=True) if x.confirmed), None)


def _agreement(fit: AlignmentResult) -> Agreement:
    if any(stats.confirmed for stats in fit.stats):
        return Agreement.CONSISTENT
    if not any(stats.is_informative for stats in fit.stats):
        return Agreement.NOTHING
    refuted = any(stats.refuted for stats in fit.stats) and not any(
        stats.tracked for stats in fit.stats
    )
    return Agreement.CONTRADICTED if refuted else Agreement.WEAK


def _fused(
    belief: Belief, start: np.ndarray, fit: AlignmentResult, sure: bool
) -> tuple[Agreement, Belief]:
    measured = fit.observability.made_at(belief.covariance)
    rows, noise = measured.rows_beside(belief.covariance), measured.row_covariance
    backed = any(stats.confirmed for stats in fit.stats[1:])
    noise = noise if backed else noise + rows @ _RENDER_BIAS @ rows.T
    change = se3.log(se3.inverse(start) @ fit.T_world_camera)
    measurement = Measurement(rows, rows @ change, noise)
    posterior, distance = belief.given(measurement)
    agreement = Agreement.FIXED if fit.observability.complete else Agreement.CONSISTENT
    if distance < CONFLICT:
        return agreement, posterior
    if sure or agreement is Agreement.CONSISTENT or not any(x.recognised for x in fit.stats):
        return Agreement.WEAK, belief
    # The place is recognised, so it is the tracker that was surer than it should have been.
    widened = Belief(belief.mean, belief.covariance + np.outer(change, change))
    return agreement, widened.given(measurement)[0]
