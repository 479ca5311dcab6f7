"""Whether the map accepts a session's pose: one state machine, stepped once for each job.

    state        a poor fit that lasts    a full fit    travel without either
    TRACKED      the scene has changed    TRACKED       TRACKED
    UNCHECKED    CONTRADICTED             TRACKED       TRACKED, with a wider covariance
    CONTRADICTED the pose is lost         TRACKED       the pose is lost

A pose is UNCHECKED after a gap in tracking, after a hint, or while it rests on one piece of
furniture. A hinted pose is never lost, and edits nothing until it is TRACKED.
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


class Trust:
    def __init__(self, hinted: bool) -> None:
        self.state, self.hinted = State.UNCHECKED if hinted else State.TRACKED, hinted
        self.misfit: float | None = None
        """How long the fit has been poor, as a share of `LASTING`. None while it is not."""
        self._travel = 0.0

    @property
    def tracked(self) -> bool:
        return self.state is State.TRACKED

    @property
    def contradicted(self) -> bool:
        return self.state is State.CONTRADICTED

    @property
    def overdue(self) -> bool:
        """Nothing has spoken for or against the pose for so long that mapping must go on."""
        return self.state is State.UNCHECKED and self._travel > UNCHECKED_TRAVEL

    def interrupt(self) -> None:
        if self.tracked:
            self.state = State.UNCHECKED

    def accept(self) -> None:
        self.state, self.hinted, self._travel = State.TRACKED, False, 0.0

    def note(self, agreement: Agreement, seconds: float, travel: float) -> None:
        """A job, and the time and travel since the one before."""
        if agreement not in POOR:
            self.misfit = None
        elif self.misfit is None:
            self.misfit = 0.0
        else:
            # Limited, so that it takes several views however far apart they are.
            self.misfit += min(max(seconds / LASTING[0], travel / LASTING[1]), 0.45)
        if self.tracked:
            return
        self._travel += travel
        if agreement is Agreement.FIXED:
            self.accept()
        elif agreement is Agreement.CONSISTENT:
            self.state = State.UNCHECKED
        elif agreement is Agreement.CONTRADICTED or (self.misfit or 0) >= 1:
            self.state = State.CONTRADICTED

    def standing(self, agreement: Agreement, has_odometry: bool) -> Standing:
        if self.hinted:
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
