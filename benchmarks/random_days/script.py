"""What happens in a day, written down one move after another."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.scene import Scene

HZ = 150
X, Y, YAW, Z, PITCH, ROLL = range(6)
"""The columns of a place."""


@dataclass(frozen=True)
class Thing:
    scene: Scene
    place: Callable[[float], np.ndarray | None]
    """At a time; None while it is not there."""


@dataclass(frozen=True)
class Event:
    kind: str
    start: float
    end: float


class Script:
    """Time advances with each move of the base, which goes from rest to rest."""

    def __init__(self, start: ArrayLike, speed: float, turn_rate: float, rise: float) -> None:
        """`start` is x, y and yaw; `rise` is the seconds from rest to full speed."""
        self.speed, self._turn_rate, self._rise = speed, turn_rate, rise
        self.places = np.r_[start, 0, 0, 0][None]
        self.rolled = np.zeros((1, 3))
        """What true wheels would report for each step: metres ahead and left, and radians."""
        self.things: list[Thing] = []
        self.events: list[Event] = []
        self.dark: list[tuple[float, float, bool]] = []
        """From, until, and whether depth goes too."""
        self.storeys = [0.0]
        """The heights of those that are visited."""

    @property
    def now(self) -> float:
        return (len(self.places) - 1) / HZ

    @property
    def here(self) -> np.ndarray:
        return self.places[-1].copy()

    def place_at(self, time: float) -> np.ndarray:
        return self.places[min(max(round(time * HZ), 0), len(self.places) - 1)]

    def wait(self, seconds: float) -> None:
        self.follow(np.tile(self.here, (max(round(seconds * HZ), 1), 1)))

    def turn(self, radians: float) -> None:
        share = self._progress(abs(radians) / self._turn_rate, self._rise)
        self.follow(self.here + np.outer(share * radians, np.eye(6)[YAW]))

    def face(self, goal: np.ndarray) -> None:
        if np.linalg.norm(way := goal - self.here[:2]) > 1e-6:
            self.turn(math.remainder(math.atan2(way[1], way[0]) - self.here[YAW], math.tau))

    def move(self, goal: np.ndarray, weave: float = 0.0, braking: float | None = None) -> None:
        """Without turning first. It may `weave` that many metres to the left on the way, and stop
        within `braking` seconds."""
        way = goal - self.here[:2]
        if (length := float(np.linalg.norm(way))) < 1e-6:
            return
        share = self._progress(length / self.speed, braking or self._rise)
        aside = weave / length * np.sin(np.pi * share) ** 2
        places = np.tile(self.here, (len(share), 1))
        places[:, :2] += np.outer(share, way) + np.outer(aside, (-way[1], way[0]))
        places[:, YAW] += np.arctan(weave / length * np.pi * np.sin(2 * np.pi * share))
        self.follow(places)

    def follow(self, places: np.ndarray, rolling: bool = True) -> None:
        steps = np.diff(places, axis=0, prepend=self.places[-1:])
        heading = places[:, YAW] - steps[:, YAW] / 2
        ahead = (steps[:, X] + 1j * steps[:, Y]) * np.exp(-1j * heading)
        rolled = rolling * np.c_[ahead.real, ahead.imag, steps[:, YAW]]
        self.places, self.rolled = (
            np.vstack([self.places, places]),
            np.vstack([self.rolled, rolled]),
        )

    def spin_wheels(self, start: float, end: float, speed: float, turn_rate: float = 0.0) -> None:
        """In a span that has passed, the wheels turned this much faster than the base moved."""
        self.rolled[round(start * HZ) : round(end * HZ)] += np.array([speed, 0, turn_rate]) / HZ

    def note(self, kind: str, start: float, end: float | None = None) -> None:
        self.events.append(Event(kind, start, self.now if end is None else end))

    def _progress(self, seconds: float, braking: float) -> np.ndarray:
        """From just over 0 to 1."""
        time = np.arange(1, math.ceil((seconds + (self._rise + braking) / 2) * HZ) + 1) / HZ
        speed = eased(time, 0, self._rise) * eased(time[::-1], 0, braking)
        return np.cumsum(speed) / speed.sum()


def eased(time: ArrayLike, start: float, end: float) -> np.ndarray:
    """Rises smoothly from 0 to 1."""
    share = np.clip((np.asarray(time) - start) / (end - start), 0, 1)
    return share * share * (3 - 2 * share)


def poses_of(places: np.ndarray) -> np.ndarray:
    turns = Rotation.from_euler("ZYX", places[..., [YAW, PITCH, ROLL]]).as_matrix()
    return se3.compose(turns, places[..., [X, Y, Z]])
