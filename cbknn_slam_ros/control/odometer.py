"""Tells a camera that is exploring from one that is parked."""

import numpy as np

from cbknn_slam_core.geometry import se3

_STEP = 0.1
_TURN = np.radians(5)


class Odometer:
    def __init__(self) -> None:
        self.steps = 0
        self._mark: np.ndarray | None = None

    def note(self, T_odom_camera: np.ndarray, founding: bool) -> None:
        """Founding a map counts as a step. Waking up in a loaded one does not."""
        moved = np.eye(4) if self._mark is None else se3.inverse(self._mark) @ T_odom_camera
        stepped = bool(founding or se3.distance(moved) > _STEP or se3.angle(moved) > _TURN)
        self.steps += stepped
        if stepped or self._mark is None:
            self._mark = T_odom_camera
