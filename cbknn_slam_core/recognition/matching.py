"""Which keyframes show the place in an image, and from where: geometric verification."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Reference
from cbknn_slam_core.alignment.features import Features, match_pose
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.estimation.keyframe_graph import measured_edge
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition.database import similar
from cbknn_slam_core.recognition.thresholds import GUESSES, LINK_OVERLAP, SAME_PLACE, SEARCH_RADIUS


@dataclass(frozen=True, eq=False)
class Match:
    keyframe: int
    fit: AlignmentResult
    """In the keyframe's frame."""
    doubt: np.ndarray | None = None
    """If it rests on one piece of furniture, the covariance that this adds in the world frame."""

    def covariance(self, snapshot: MapSnapshot) -> np.ndarray:
        """Relative to the keyframe, as a twist in the world frame."""
        own = se3.moved_covariance(self.T_world_camera(snapshot), self.fit.observability.covariance)
        return own if self.doubt is None else own + self.doubt

    def T_world_camera(self, snapshot: MapSnapshot) -> np.ndarray:
        return snapshot.poses[self.keyframe] @ self.fit.T_world_camera

    def edge_to(self, id: int) -> Edge:
        fit = self.fit
        return measured_edge(self.keyframe, id, fit.T_world_camera, fit.observability.covariance)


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
                matches.append(Match(keyframe.id, fit))
    return matches


def match_at(
    aligner: Aligner, snapshot: MapSnapshot, ids: Iterable[int], image: Pyramid, pose: np.ndarray
) -> list[Match]:
    """With a keyframe that should show most of the image, if it was taken about there.
    That needs no features, so shape alone can confirm a good guess."""
    for id, overlap in list(snapshot.covisible(ids, pose, image.points).items())[:GUESSES]:
        if overlap < LINK_OVERLAP:
            break
        start = se3.inverse(snapshot.poses[id]) @ pose
        fit = align_with(aligner, image, snapshot.keyframes[id].pyramid(aligner.backend), start)
        stats = fit.stats[0]
        close = se3.distance(se3.inverse(start) @ fit.T_world_camera) < SAME_PLACE
        by_shape = stats.confirmed and not stats.has_texture and close
        if (stats.recognised or by_shape) and fit.observability.complete:
            return [Match(id, fit)]
    return []


def nearby(
    snapshot: MapSnapshot, ids: list[int], pose: np.ndarray, radius: float = SEARCH_RADIUS
) -> list[int]:
    distances = np.linalg.norm(snapshot.poses[ids, :3, 3] - pose[:3, 3], axis=1)
    return [ids[i] for i in np.argsort(distances, kind="stable") if distances[i] < radius]
