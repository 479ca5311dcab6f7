"""Finding the camera in the map from one frame."""

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition.matching import Match, match_at, nearby, recognise
from cbknn_slam_core.recognition.verifier import PoseBelief, Verifier


class Relocalizer:
    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner
        # The next frame shows the same as this one, and there is no pose to go on with meanwhile.
        self._verifier = Verifier(confirmations=1)

    def search(
        self, snapshot: MapSnapshot, ids: list[int], image: Pyramid, belief: PoseBelief
    ) -> Match | None:
        """Near the believed pose first, which decides between places that look alike."""
        features, pose = Features.of(image), belief.T_world_camera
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
        return self._verifier.judge(snapshot, belief, matches)


def nearest_keyframe(snapshot: MapSnapshot, T_world_camera: np.ndarray) -> int:
    ids = snapshot.ids()
    offsets = snapshot.poses[ids, :3, 3] - T_world_camera[:3, 3]
    return ids[int(np.linalg.norm(offsets, axis=1).argmin())]
