"""How long a pose stays `degraded` for something that moved through the view."""

import numpy as np

from cbknn_slam_core.tracking.thresholds import HIDDEN_DRIFT, HIDDEN_SECONDS, HIDDEN_SHARE


class Occlusion:
    """Whether something that moves hides the room, or did and has left the pose less sure."""

    def __init__(self) -> None:
        self._last_hidden, self._variance_before = -np.inf, 0.0

    def lingers(self, stamp: float, hidden: float, covariance: np.ndarray) -> bool:
        variance = covariance[:3, :3].trace()
        if hidden > HIDDEN_SHARE:
            self._last_hidden = stamp
            return True
        recent = 0 <= stamp - self._last_hidden < HIDDEN_SECONDS
        if recent and variance > self._variance_before + HIDDEN_DRIFT**2:
            return True
        self._last_hidden, self._variance_before = -np.inf, variance
        return False
