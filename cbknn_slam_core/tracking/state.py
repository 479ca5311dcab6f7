"""The front end's states, and every transition between them."""

from enum import Enum, auto

import numpy as np

from cbknn_slam_core.tracking.thresholds import HIDDEN_DRIFT, HIDDEN_SECONDS, HIDDEN_SHARE


class Phase(Enum):
    EMPTY = auto()
    """There is no map: the next frame with depth founds it."""
    SEARCHING = auto()
    """There is a map, and the camera's place in it is unknown."""
    IN_MAP = auto()
    OFF_MAP = auto()
    """Placed in the map, but nothing there confirms the pose."""
    UNVERIFIED = auto()
    """The pose is from odometry or the user, and the mapper has yet to accept it."""
    DETACHED = auto()
    """Tracking in a segment that no loop has joined to the map: odometry only."""


class Event(Enum):
    MAP_CLEARED = auto()
    MAP_LOADED = auto()
    PLACED_IN_MAP = auto()
    """By founding it, by relocalisation, or by a loop that joins the segment."""
    PLACED_IN_SEGMENT = auto()
    PLACED_BY_HINT = auto()
    GAVE_UP = auto()
    """Lost in a map that may not grow."""
    DOUBTED = auto()
    """The camera sees again after a gap, or the map contradicts it."""
    CONFIRMED = auto()
    """The mapper has aligned a keyframe with the map."""
    UNCONFIRMED = auto()
    """The map has nothing to say of a keyframe."""


_FROM_ANY = {
    Event.MAP_CLEARED: Phase.EMPTY,
    Event.MAP_LOADED: Phase.SEARCHING,
    Event.GAVE_UP: Phase.SEARCHING,
    Event.PLACED_IN_MAP: Phase.IN_MAP,
    Event.PLACED_IN_SEGMENT: Phase.DETACHED,
    Event.PLACED_BY_HINT: Phase.UNVERIFIED,
}
_WITH_A_MAP_POSE = {
    Event.DOUBTED: Phase.UNVERIFIED,
    Event.CONFIRMED: Phase.IN_MAP,
    Event.UNCONFIRMED: Phase.OFF_MAP,
}


def has_map_pose(phase: Phase) -> bool:
    return phase in _WITH_A_MAP_POSE.values()


def after(phase: Phase, event: Event) -> Phase:
    return _FROM_ANY.get(event) or (_WITH_A_MAP_POSE[event] if has_map_pose(phase) else phase)


class Occlusion:
    """Whether something that moves hides the room, or did and has left the pose less sure."""

    def __init__(self) -> None:
        self._last_hidden, self._variance_before = -np.inf, 0.0

    def lingers(self, stamp: float, hidden: float, covariance: np.ndarray) -> bool:
        variance = sum(covariance.diagonal()[:3].tolist())
        if hidden > HIDDEN_SHARE:
            self._last_hidden = stamp
            return True
        recent = 0 <= stamp - self._last_hidden < HIDDEN_SECONDS
        if recent and variance > self._variance_before + HIDDEN_DRIFT**2:
            return True
        self._last_hidden, self._variance_before = -np.inf, variance
        return False
