"""A pose that rests on one piece of furniture is as uncertain as that furniture is movable.

The piece is taken to be the ball that holds most of the matched features. If the surfaces outside
it give the same pose by themselves, it has not been moved.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Image, Pyramid, masked_exactly
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.backend.transfers import on_host
from cbknn_slam_core.estimation.thresholds import MAP_POSITION
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition import thresholds
from cbknn_slam_core.recognition.matching import align_with


@dataclass(frozen=True)
class Piece:
    """What a view has matched in one keyframe."""

    keyframe: int
    centre: np.ndarray
    """(3,) in the keyframe's frame."""

    @classmethod
    def matched(
        cls, snapshot: MapSnapshot, id: int, image: Pyramid, features: Features, pose: np.ndarray
    ) -> "Piece":
        """Without features that agree at this pose, all of the view counts."""
        T_keyframe_camera = se3.inverse(snapshot.poses[id]) @ pose
        points, theirs = features.paired_with(snapshot.keyframes[id].features, T_keyframe_camera)
        points = points[np.linalg.norm(points - theirs, axis=1) < thresholds.JUMP[0]]
        if not len(points):
            points = se3.transform(T_keyframe_camera, np.vstack([image.points, np.zeros(3)]))
        near = np.linalg.norm(points[:, None] - points, axis=2) < thresholds.FURNITURE_RADIUS
        held = points[near[near.sum(axis=1).argmax()]]
        return cls(id, np.percentile(held, [5, 95], axis=0).mean(axis=0))

    def hidden_in(
        self, backend: Backend, snapshot: MapSnapshot, image: Image, pose: np.ndarray
    ) -> Pyramid:
        """The pyramid of an image that was taken at this pose, with the piece masked."""
        T_camera_keyframe = se3.inverse(pose) @ snapshot.poses[self.keyframe]
        depth, centre = on_host(image.depth), se3.transform(T_camera_keyframe, self.centre[None])
        v, u = np.mgrid[: depth.shape[0], : depth.shape[1]]
        distances = np.linalg.norm(image.camera.backproject(u, v, depth) - centre, axis=-1)
        # A pixel without depth may show the piece too.
        inside = (distances < thresholds.FURNITURE_RADIUS) | (depth <= 0)
        return Pyramid.of_image(backend, masked_exactly(image, inside))

    def is_all_of(self, snapshot: MapSnapshot) -> bool:
        """Whether no keyframe mostly shows something else. The piece then defines the map frame."""
        centre = se3.transform(snapshot.poses[self.keyframe], self.centre[None])
        for id, keyframe in snapshot.keyframes.items():
            points = se3.transform(snapshot.poses[id], keyframe.features.points)
            outside = np.linalg.norm(points - centre, axis=1) > thresholds.FURNITURE_RADIUS
            if 2 * outside.sum() > len(outside):
                return False
        return True

    def is_borne_out(
        self,
        aligner: Aligner,
        snapshot: MapSnapshot,
        ids: Iterable[int],
        image: Pyramid,
        pose: np.ndarray,
        rival: np.ndarray | None = None,
    ) -> bool:
        """Whether the rest of one of these keyframes fixes the same pose in all six directions,
        and not the `rival` pose."""
        metres, radians = thresholds.LEAST_DEVIATION
        if rival is not None:
            apart = float(se3.distance(se3.inverse(pose) @ rival))
            metres = min(metres, max(apart / 3, MAP_POSITION))
        overlaps = snapshot.covisible(ids, pose, image.points)
        for id in list(snapshot.likeness(overlaps, pose, image.typical_depth))[
            : thresholds.GUESSES
        ]:
            backend, start = aligner.backend, se3.inverse(snapshot.poses[id]) @ pose
            rest = self.hidden_in(
                backend, snapshot, snapshot.keyframes[id].image, snapshot.poses[id]
            )
            fit = align_with(aligner, image, rest.as_reference(backend), start)
            same = se3.within(start, fit.T_world_camera, metres, radians)
            if same and fit.stats[0].confirmed and fit.observability.complete:
                return True
        return False


@dataclass(frozen=True)
class Doubt:
    """An error that the pose may have, until surfaces other than one piece of furniture fix it."""

    piece: Piece
    covariance: np.ndarray
    """Of a twist in the frame of the piece's keyframe."""
    nodes: int
    """Only the keyframes before this can settle it. Later ones share the error."""

    @classmethod
    def of(cls, snapshot: MapSnapshot, piece: Piece, in_world: np.ndarray) -> "Doubt":
        T_keyframe_world = se3.inverse(snapshot.poses[piece.keyframe])
        return cls(piece, se3.moved_covariance(T_keyframe_world, in_world), len(snapshot.poses))

    def in_world(self, poses: np.ndarray) -> np.ndarray:
        return se3.moved_covariance(poses[self.piece.keyframe], self.covariance)


def may_have_moved(snapshot: MapSnapshot, id: int, stamp: float, has_odometry: bool) -> bool:
    """Whether a surprise is put down to the keyframe's furniture before the tracker. A camera
    without odometry has no better claim than a keyframe of a minute ago."""
    return has_odometry or doubt_from(snapshot, id, stamp, np.eye(4), None) is not None


def deviation(pose: np.ndarray, covariance: np.ndarray) -> float:
    """The largest one of the position, from the covariance of a twist in the world frame."""
    in_camera = se3.moved_covariance(se3.inverse(pose), covariance)
    return float(np.sqrt(max(np.linalg.eigvalsh(in_camera[:3, :3])[-1], 0)))


def doubt_from(
    snapshot: MapSnapshot, id: int, stamp: float, pose: np.ndarray, before: np.ndarray | None
) -> np.ndarray | None:
    """The covariance of a pose that rests on one piece in this keyframe, as a twist in the world.
    It is at most what it was `before` the match. None if that is too little to matter."""
    metres, radians = thresholds.FURNITURE_SHIFT
    upright = not snapshot.levelled
    spread = np.diag(np.square([metres, metres, metres * upright, 0, 0, radians]))
    at_camera = se3.compose(np.eye(3), pose[:3, 3])
    age = math.inf if id < snapshot.loaded_nodes else abs(stamp - snapshot.keyframes[id].stamp)
    moved = min(age / thresholds.FURNITURE_SECONDS, 1) * se3.moved_covariance(at_camera, spread)
    least = min([moved] if before is None else [moved, before], key=lambda x: deviation(pose, x))
    return least if deviation(pose, least) > thresholds.JUMP[0] else None
