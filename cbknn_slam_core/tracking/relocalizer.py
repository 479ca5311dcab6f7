"""Finding the camera in the map, with the help of a hint if there is one."""

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition.matching import Match, relocalise
from cbknn_slam_core.tracking.thresholds import HINT_FRAMES


class Relocalizer:
    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner
        self._hint: np.ndarray | None = None
        self._hint_frames = 0

    @property
    def has_hint(self) -> bool:
        return self._hint is not None

    def hint(self, T_world_camera: np.ndarray) -> None:
        self._hint, self._hint_frames = T_world_camera, HINT_FRAMES

    def search(
        self, snapshot: MapSnapshot, ids: list[int], image: Pyramid, predicted: np.ndarray | None
    ) -> Match | None:
        """The user's hint goes before the `predicted` pose."""
        hint = predicted
        if self._hint is not None:
            hint, self._hint_frames = self._hint, self._hint_frames - 1
        match = relocalise(self._aligner, snapshot, ids, image, hint) if ids else None
        if match or not self._hint_frames:
            self._hint = None
        return match
