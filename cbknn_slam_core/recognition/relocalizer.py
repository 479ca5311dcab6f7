"""Finding the camera in the map from one frame."""

from dataclasses import replace

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition.furniture import Piece, doubt_from
from cbknn_slam_core.recognition.matching import Match, match_at, nearby, recognise
from cbknn_slam_core.recognition.thresholds import SEARCH_RADIUS
from cbknn_slam_core.recognition.verifier import PoseBelief, Verifier


class Relocalizer:
    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner
        # When tracking is lost, a single matching frame is enough to relocalise.
        self._verifier = Verifier(confirming_seconds=0.0)

    def search(
        self, snapshot: MapSnapshot, ids: list[int], image: Pyramid, belief: PoseBelief
    ) -> Match | None:
        features = Features.of(image)
        if (match := self._find(snapshot, ids, image, features, belief)) is None:
            return None
        id, pose = match.keyframe, match.T_world_camera(snapshot)
        doubt = doubt_from(snapshot, id, belief.stamp, pose, belief.covariance)
        if doubt is None:
            return match
        piece = Piece.matched(snapshot, id, image, features, pose)
        if piece.is_all_of(snapshot) or piece.is_borne_out(
            self._aligner, snapshot, [id], image, pose
        ):
            return match
        return replace(match, doubt=doubt)

    def _find(
        self,
        snapshot: MapSnapshot,
        ids: list[int],
        image: Pyramid,
        features: Features,
        belief: PoseBelief,
    ) -> Match | None:
        """Near the believed pose first, which decides between places that look alike."""
        pose = belief.T_world_camera
        if not ids:
            return None
        if belief.is_sharp:
            near = nearby(snapshot, ids, pose)
            matches = recognise(self._aligner, snapshot, near, image, features)
            matches = matches or match_at(self._aligner, snapshot, near, image, pose)
            if any(
                belief.allows(match.keyframe, match.T_world_camera(snapshot)) for match in matches
            ):
                return self._verifier.judge(snapshot, belief, matches)
        matches = recognise(self._aligner, snapshot, ids, image, features)
        if belief.covariance is None:
            matches = [_where_last_seen(snapshot, match) for match in matches]
        return self._verifier.judge(snapshot, belief, matches)


def _where_last_seen(snapshot: MapSnapshot, match: Match) -> Match:
    """A loop that was switched off shows that a place has a look-alike. If mapping ended in the
    look-alike, the camera is more likely still there."""
    newest, pose = max(snapshot.keyframes), match.T_world_camera(snapshot)
    T_newest_world, segments = se3.inverse(snapshot.poses[newest]), snapshot.segments
    for loop in snapshot.loops:
        sides = segments[[loop.old, loop.young]].tolist()
        if (
            loop.on
            or loop.jump < 2 * SEARCH_RADIUS
            or sides != [segments[match.keyframe], segments[newest]]
        ):
            continue
        T_newest_camera = T_newest_world @ se3.inverse(loop.correction(snapshot.poses)) @ pose
        if se3.distance(T_newest_camera) < SEARCH_RADIUS:
            return Match(newest, replace(match.fit, T_world_camera=T_newest_camera))
    return match


def nearest_keyframe(snapshot: MapSnapshot, T_world_camera: np.ndarray) -> int:
    ids = snapshot.ids()
    offsets = snapshot.poses[ids, :3, 3] - T_world_camera[:3, 3]
    return ids[int(np.linalg.norm(offsets, axis=1).argmin())]
