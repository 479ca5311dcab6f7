"""The front end's states, and every transition between them."""

from enum import Enum, auto


class Phase(Enum):
    EMPTY = auto()
    """There is no map: the next frame with depth founds it."""
    SEARCHING = auto()
    """There is a map, and the camera's place in it is unknown."""
    IN_MAP = auto()
    OFF_MAP = auto()
    """Placed in the map, but nothing there confirms the pose."""
    DETACHED = auto()
    """Tracking in a segment that no loop has joined to the map: odometry only."""


class Event(Enum):
    MAP_CLEARED = auto()
    MAP_LOADED = auto()
    PLACED_IN_MAP = auto()
    """By founding it, by relocalisation, or by a loop that joins the segment."""
    PLACED_IN_SEGMENT = auto()
    CONFIRMED = auto()
    """The mapper has aligned a keyframe with the map."""
    UNCONFIRMED = auto()


_FROM_ANY = {
    Event.MAP_CLEARED: Phase.EMPTY,
    Event.MAP_LOADED: Phase.SEARCHING,
    Event.PLACED_IN_MAP: Phase.IN_MAP,
    Event.PLACED_IN_SEGMENT: Phase.DETACHED,
}
_FROM_ONE = {
    (Phase.IN_MAP, Event.UNCONFIRMED): Phase.OFF_MAP,
    (Phase.OFF_MAP, Event.CONFIRMED): Phase.IN_MAP,
}


def after(phase: Phase, event: Event) -> Phase:
    return _FROM_ANY.get(event) or _FROM_ONE.get((phase, event), phase)
