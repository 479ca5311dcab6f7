"""Whether the map accepts a session's pose: one state machine, stepped once for each job.

    State          After a poor fit that lasts   After a full fit   After travel with neither
    TRACKED        the scene has changed         TRACKED            TRACKED
    UNCHECKED      CONTRADICTED                  TRACKED            TRACKED
    CONTRADICTED   lost, without odometry        TRACKED            lost

Until the pose is TRACKED, its `Basis` says what it rests on.
"""

from enum import Enum, auto

from cbknn_slam_core.mapping.keyframe_context import POOR, Agreement
from cbknn_slam_core.tracking.handover import Standing

LASTING = 0.85, 0.25
"""Seconds, or metres of travel, after which a poor fit is no longer put down to a passer-by."""
UNCHECKED_TRAVEL = 3.0
"""Travel in metres before an unchecked pose is trusted. Twice that loses a contradicted one."""


class State(Enum):
    TRACKED = auto()
    UNCHECKED = auto()
    CONTRADICTED = auto()


class Basis(Enum):
    TRACKER = auto()
    """Its own poses, perhaps across a gap. This is the only basis on which the map is edited."""
    HINT = auto()
    """The user's word, which is never given up."""
    FURNITURE = auto()
    """A match with one piece, which a further fit with that piece does not check."""


class Trust:
    def __init__(self) -> None:
        self.state, self.basis = State.TRACKED, Basis.TRACKER
        self.misfit: float | None = None
        """How long the fit has been poor, as a share of `LASTING`. None while it is not."""
        self._travel = 0.0
        """Since the pose was last TRACKED."""

    @property
    def tracked(self) -> bool:
        return self.state is State.TRACKED

    @property
    def contradicted(self) -> bool:
        return self.state is State.CONTRADICTED

    @property
    def may_be_elsewhere(self) -> bool:
        return self.contradicted or self.basis is not Basis.TRACKER

    @property
    def overdue(self) -> bool:
        """Nothing has checked the pose for so long that mapping must go on without that."""
        return self.state is State.UNCHECKED and self._travel > UNCHECKED_TRAVEL

    def interrupt(self) -> None:
        if self.tracked:
            self.state = State.UNCHECKED

    def rest_on(self, basis: Basis) -> None:
        self.basis = basis
        self.interrupt()

    def accept(self) -> None:
        self.state, self.basis, self._travel = State.TRACKED, Basis.TRACKER, 0.0

    def note(self, agreement: Agreement, seconds: float, travel: float) -> None:
        """A job, and the time and travel since the one before."""
        if agreement not in POOR:
            self.misfit = None
        elif self.misfit is None:
            self.misfit = 0.0
        else:
            # Capped, so that a long pause between two views does not count as watching.
            self.misfit += min(max(seconds / LASTING[0], travel / LASTING[1]), 0.45)
        if self.tracked:
            return
        self._travel += travel
        if agreement is Agreement.FIXED and self.basis is not Basis.FURNITURE:
            self.accept()
        elif agreement in (Agreement.FIXED, Agreement.CONSISTENT):
            self.state = State.UNCHECKED
        elif agreement is Agreement.CONTRADICTED or (self.misfit or 0) >= 1:
            self.state = State.CONTRADICTED

    def standing(self, agreement: Agreement, has_odometry: bool) -> Standing:
        if self.basis is Basis.HINT:
            return Standing.UNVERIFIED
        if self.contradicted:
            # Without odometry there is nothing to go on with while the map is searched.
            adrift = not has_odometry and (self.misfit or 0) > 2.5
            lost = adrift or self._travel > 2 * UNCHECKED_TRAVEL
            return Standing.LOST if lost else Standing.UNVERIFIED
        if self.misfit is not None and self.misfit < 1:
            return Standing.UNVERIFIED
        fits = agreement in (Agreement.FIXED, Agreement.CONSISTENT)
        return Standing.CONFIRMED if fits else Standing.UNSEEN
