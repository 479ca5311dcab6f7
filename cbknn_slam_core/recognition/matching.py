"""Which keyframes show the place in an image, and from where: geometric verification."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Reference
from cbknn_slam_core.alignment.features import Features, match_pose
from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.estimation.keyframe_graph import measured_edge
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.keyframe import OUTLINE_SIZE
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition import thresholds
from cbknn_slam_core.recognition.database import similar

_MOST_VIEWS = 40


@dataclass(frozen=True, eq=False)
class Match:
    keyframe: int
    fit: AlignmentResult
    """In the keyframe's frame."""
    doubt: np.ndarray | None = None
    """If it rests on one piece of furniture, the covariance that this adds in the world frame."""
    anonymous: bool = False
    """It was found by appearance, and has no more in common with the view than bare rooms have."""

    def covariance(self, snapshot: MapSnapshot) -> np.ndarray:
        """Relative to the keyframe, as a twist in the world frame."""
        own = se3.moved_covariance(self.T_world_camera(snapshot), self.fit.observability.covariance)
        return own if self.doubt is None else own + self.doubt

    def T_world_camera(self, snapshot: MapSnapshot) -> np.ndarray:
        return snapshot.poses[self.keyframe] @ self.fit.T_world_camera

    def edge_to(self, id: int, start: np.ndarray | None = None) -> Edge:
        """`start` is the covariance, in the camera frame, of the guess that the fit began at."""
        measured = self.fit.observability
        measured = measured if start is None else measured.made_at(start)
        return measured_edge(self.keyframe, id, self.fit.T_world_camera, measured.covariance)


def align_with(
    aligner: Aligner, image: Pyramid, other: Pyramid, T_other_image: np.ndarray
) -> AlignmentResult:
    return align_with_each(aligner, image, [(other, T_other_image)])[0]


def align_with_each(
    aligner: Aligner, image: Pyramid, others: Sequence[tuple[Pyramid, np.ndarray]]
) -> list[AlignmentResult]:
    """`others` come with a guess of T_other_image. A fit that fails on the coarse levels stops."""
    coarse, fine = aligner.coarse_stages(image), aligner.fine_stages(image)
    begun = [aligner.begin(image, [Reference(other)], guess, coarse) for other, guess in others]
    fits = [result() for result in begun]
    refined = {
        index: aligner.begin(image, [Reference(other)], fits[index].held_to(guess), fine)
        for index, (other, guess) in enumerate(others)
        if fits[index].stats[0].tracked
    }
    for index, result in refined.items():
        fit = result()
        fits[index] = replace(fit, T_world_camera=fit.held_to(others[index][1]))
    return fits


def recognise(
    aligner: Aligner, snapshot: MapSnapshot, ids: Iterable[int], image: Pyramid, features: Features
) -> list[Match]:
    """Matches by appearance, verified densely."""
    matches = []
    for keyframe in similar(snapshot, ids, features):
        if (start := match_pose(keyframe.features, features)) is not None:
            fit = align_with(aligner, image, keyframe.pyramid(aligner.backend), start)
            if fit.stats[0].recognised and fit.observability.complete:
                named = fit.stats[0].shares_rich_texture or (
                    _landmarks(features, keyframe.features, fit) >= thresholds.LANDMARKS
                )
                matches.append(Match(keyframe.id, fit, anonymous=not named))
    return matches


def _landmarks(ours: Features, theirs: Features, fit: AlignmentResult) -> int:
    """How many spots of the view look the same in both. One corner gives many features, and
    those along an edge all look alike, so each must be in just the same direction."""
    pairs, (size, tolerance) = ours.paired_with(theirs, fit.T_world_camera), thresholds.LANDMARK
    found, expected = pairs / np.linalg.norm(pairs, axis=2, keepdims=True)
    same = np.linalg.norm(found - expected, axis=1) < tolerance
    return len(np.unique(np.floor(expected[same, :2] / size), axis=0))


def match_at(
    aligner: Aligner, snapshot: MapSnapshot, ids: Iterable[int], image: Pyramid, pose: np.ndarray
) -> list[Match]:
    """With a keyframe that should show most of the image, if it was taken about there.
    That needs no features, so shape alone can confirm a good guess."""
    for id, overlap in list(snapshot.covisible(ids, pose, image.points).items())[
        : thresholds.GUESSES
    ]:
        if overlap < thresholds.LINK_OVERLAP:
            break
        start = se3.inverse(snapshot.poses[id]) @ pose
        fit = align_with(aligner, image, snapshot.keyframes[id].pyramid(aligner.backend), start)
        stats = fit.stats[0]
        close = se3.distance(se3.inverse(start) @ fit.T_world_camera) < thresholds.SAME_PLACE
        by_shape = stats.confirmed and not stats.has_texture and close
        if (stats.recognised or by_shape) and fit.observability.complete:
            return [Match(id, fit)]
    return []


def conflict(
    snapshot: MapSnapshot, ours: Sequence[int], others: list[int], T_new_old: np.ndarray
) -> float:
    """Once the keyframes `ours` are moved like this, the share of their surfaces and of the
    `others` around them that the opposite side sees through. A look-alike has a corner or a piece
    of furniture in common, but seldom the whole room."""
    theirs = nearby(snapshot, others, T_new_old @ snapshot.poses[ours[0]], thresholds.SCAN_RANGE)
    sides = [
        [(snapshot.keyframes[id].image, T @ snapshot.poses[id]) for id in ids[:_MOST_VIEWS]]
        for ids, T in ((ours, T_new_old), (theirs, np.eye(4)))
    ]
    seen, passed = np.sum([_seen(a, b, snapshot.levelled) for a, b in (sides, sides[::-1])], 0)
    return passed / max(seen + passed, 1)


def _seen(
    views: list[tuple[Image, np.ndarray]], witnesses: list[tuple[Image, np.ndarray]], levelled: bool
) -> tuple[int, int]:
    """Of the views' voxels, how many the witnesses see too, and how many they only see through."""
    clouds = [np.zeros((0, 3))]
    for image, pose in views:
        step = max(image.camera.width // OUTLINE_SIZE[0], 1)
        v, u = (step * index for index in np.nonzero(image.depth[::step, ::step] > 0))
        clouds.append(se3.transform(pose, image.camera.backproject(u, v, image.depth[v, u])))
    points = np.concatenate(clouds)
    if levelled and len(points):  # the floor fits anywhere
        points = points[points[:, 2] > np.percentile(points[:, 2], 5) + thresholds.CONFLICT_VOXEL]
    cells = np.floor(points / thresholds.CONFLICT_VOXEL) @ (1, 1 << 12, 1 << 24)
    points = points[np.unique(cells, return_index=True)[1]]
    seen, passed = np.zeros((2, len(points)), bool)
    for image, pose in witnesses:
        there = se3.transform(se3.inverse(pose), points)
        u, v, inside = image.camera.project(there)
        pixels, z = np.rint([v[inside], u[inside]]).astype(int), there[inside, 2]
        window = np.ones((image.camera.width // OUTLINE_SIZE[0] | 1,) * 2, np.uint8)
        margin = thresholds.CONFLICT_MARGIN[0] + thresholds.CONFLICT_MARGIN[1] * z
        seen[inside] |= np.abs(image.depth[tuple(pixels)] - z) < margin
        passed[inside] |= cv2.erode(image.depth, window)[tuple(pixels)] > z + margin
    return int(seen.sum()), int((passed & ~seen).sum())


def nearby(
    snapshot: MapSnapshot,
    ids: list[int],
    pose: np.ndarray,
    radius: float = thresholds.SEARCH_RADIUS,
) -> list[int]:
    distances = np.linalg.norm(snapshot.poses[ids, :3, 3] - pose[:3, 3], axis=1)
    return [ids[i] for i in np.argsort(distances, kind="stable") if distances[i] < radius]
