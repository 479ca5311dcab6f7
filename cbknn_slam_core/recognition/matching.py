"""Which keyframe shows the place in an image, and from where."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Reference
from cbknn_slam_core.alignment.features import Features, match_pose
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition.database import similar
from cbknn_slam_core.recognition.thresholds import HINT_RADIUS, SAME_PLACE


@dataclass(frozen=True)
class Match:
    keyframe: int
    fit: AlignmentResult
    """In the keyframe's frame."""

    def T_world_camera(self, snapshot: MapSnapshot) -> np.ndarray:
        return snapshot.poses[self.keyframe] @ self.fit.T_world_camera


def align_with(
    aligner: Aligner, image: Pyramid, other: Pyramid, T_other_image: np.ndarray
) -> AlignmentResult:
    """A wrong match is given up after the cheap levels."""
    rough = aligner.coarse(image, [Reference(other)], T_other_image)
    if not rough.stats[0].tracked:
        return rough
    fit = aligner.fine(image, [Reference(other)], rough.held_to(T_other_image))
    return replace(fit, T_world_camera=fit.held_to(T_other_image))


def recognise(
    aligner: Aligner, keyframes: Sequence[Keyframe], image: Pyramid, features: Features
) -> Iterator[Match]:
    """Matches by appearance, verified densely."""
    for keyframe in similar(keyframes, features):
        if (start := match_pose(keyframe.features, features)) is not None:
            yield from _verified(aligner, keyframe, image, start)


def relocalise(
    aligner: Aligner,
    snapshot: MapSnapshot,
    ids: Iterable[int],
    image: Pyramid,
    hint: np.ndarray | None,
) -> Match | None:
    """Where the image was taken. Between places that look alike, only a hint can decide."""
    keyframes, features = [snapshot.keyframes[id] for id in ids], Features.of(image)
    if hint is not None and (
        match := _near_hint(aligner, snapshot, keyframes, image, features, hint)
    ):
        return match
    return unambiguous(snapshot, list(recognise(aligner, keyframes, image, features)))


def unambiguous(snapshot: MapSnapshot, matches: Sequence[Match]) -> Match | None:
    """The best match in the oldest segment, unless a rival there is nearly as good."""
    if not matches:
        return None
    segment = min(snapshot.segments[match.keyframe] for match in matches)
    rivals = [match for match in matches if snapshot.segments[match.keyframe] == segment]
    best = max(rivals, key=lambda match: match.fit.stats[0].inliers)
    T_best_world = se3.inverse(best.T_world_camera(snapshot))
    apart = [se3.distance(T_best_world @ rival.T_world_camera(snapshot)) for rival in rivals]
    return best if max(apart) < SAME_PLACE else None


def _near_hint(
    aligner: Aligner,
    snapshot: MapSnapshot,
    keyframes: Sequence[Keyframe],
    image: Pyramid,
    features: Features,
    hint: np.ndarray,
) -> Match | None:
    near = [
        k for k in keyframes if se3.distance(se3.inverse(hint) @ snapshot.poses[k.id]) < HINT_RADIUS
    ]
    if match := unambiguous(snapshot, list(recognise(aligner, near, image, features))):
        return match
    # Without texture there are no features, but shape may still confirm a good hint.
    for id in list(snapshot.covisible([k.id for k in near], hint, image.points))[:1]:
        start = se3.inverse(snapshot.poses[id]) @ hint
        fit = align_with(aligner, image, snapshot.keyframes[id].pyramid(aligner.backend), start)
        stats = fit.stats[0]
        by_shape = stats.confirmed and not stats.has_texture and fit.observability.complete
        close = se3.distance(se3.inverse(start) @ fit.T_world_camera) < SAME_PLACE
        if stats.recognised or (by_shape and close):
            return Match(id, fit)
    return None


def _verified(
    aligner: Aligner, keyframe: Keyframe, image: Pyramid, start: np.ndarray
) -> Iterator[Match]:
    fit = align_with(aligner, image, keyframe.pyramid(aligner.backend), start)
    if fit.stats[0].recognised and fit.observability.complete:
        yield Match(keyframe.id, fit)
