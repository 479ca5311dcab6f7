"""Which witnesses agree. A witness is a sensor's reading, or one surface's fit.

Dismissing a witness has a cost: the negative logarithm of the chance that it is wrong. The cheapest
set of witnesses that agree is the likeliest explanation of the motion.
"""

import math
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.kalman import Belief


def chi_square(deviations: float) -> np.ndarray:
    """For 0 to 6 degrees of freedom, the value that is as rare as a normal variable over these
    deviations (Wilson and Hilferty). A witness with none has nothing to disagree with."""
    degrees = np.arange(1, 7)
    spread = 2 / (9 * degrees)
    return np.r_[np.inf, degrees * (1 - spread + deviations * np.sqrt(spread)) ** 3]


USUAL, SUSPECT, WRONG = map(chi_square, limits.DEVIATIONS)


@dataclass(frozen=True)
class Witnesses:
    """Each says that its rows of `jacobian @ state` are its `values`, with unit noise."""

    jacobian: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    """(N,) each one's rows."""
    costs: np.ndarray
    dismissed: np.ndarray
    """(N,) those that were wrong a moment ago. They must agree closely to be believed again."""
    suspects: np.ndarray
    """(N,) those that there is other reason to doubt."""


@dataclass(frozen=True)
class Agreement:
    members: np.ndarray
    """(N,) bool."""
    distances: np.ndarray
    """(N,) each witness's chi-square from the other members."""
    mean: np.ndarray
    """The state, given the members."""
    cost: float


def agreements(belief: Belief, witnesses: Witnesses) -> list[Agreement]:
    """The largest sets that agree. Usually there is one, which holds every witness.

    A witness that is only suspect is tried both in and out. Keeping it costs a little on each
    frame, so an error that grows slowly is found before it has dragged the pose far.
    """
    found: dict[bytes, Agreement] = {}
    counts, costs = witnesses.counts, witnesses.costs
    count, usual, order = len(counts), USUAL[counts], np.argsort(-costs, kind="stable")
    for gates in (WRONG[counts], SUSPECT[counts] * ~witnesses.suspects):
        sets = native.agreeing_sets(
            belief.mean,
            belief.covariance,
            witnesses.jacobian,
            witnesses.values,
            counts.cumsum(),
            np.where(witnesses.dismissed, usual, gates),
            order,
        )
        members, means = sets[:, count : 2 * count] > 0, sets[:, 3 * count :]
        steps = sets[:, 2 * count : 3 * count] * members
        strains = np.fmin(np.fmax(steps - usual, 0) / 2, limits.JOLT_COST)
        totals = ~members @ costs + strains.sum(1)
        for each in map(Agreement, members, sets[:, :count], means, totals.tolist()):
            key = each.members.tobytes()
            found[key] = min(found.get(key, each), each, key=lambda x: x.cost)
        if not (witnesses.suspects | (steps > SUSPECT[counts])).any():
            break
    return list(found.values())


class NoiseScale:
    """The factor on a witness's variance at which one reading in ten is beyond `USUAL`."""

    def __init__(self, least: float = 1.0, most: float = limits.MOST_NOISE) -> None:
        self.value, self._least, self._most = 1.0, least, most

    def learn(self, unusual_share: float, seconds: float) -> None:
        change = math.exp((unusual_share - 0.1) * min(seconds / limits.NOISE_SECONDS, 1))
        self.value = min(max(self.value * change, self._least), self._most)
