"""Runs a day with default settings, and says whether the pose could be believed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbknn_slam_core import Config, Slam, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.sequence import FIRST_STAMP
from cbknn_slam_core.runner import Run
from random_days.day import Day

MISLEADING = 0.1
"""Metres. A frame is misled if it says `tracking` while farther off than this, and than 3 sigma."""
AFTERMATH = 2.0
"""Seconds after an event that still belong to it."""


@dataclass(frozen=True)
class Outcome:
    """A value for each frame. Without a pose, its error and sigma are NaN."""

    times: np.ndarray
    errors: np.ndarray
    sigmas: np.ndarray
    tracking: np.ndarray
    quiet: np.ndarray
    """Outside every event."""

    @property
    def covered(self) -> np.ndarray:
        """For each frame with a pose, whether it is within 3 sigma."""
        return (self.errors <= 3 * self.sigmas)[~np.isnan(self.errors)]

    @property
    def misled(self) -> np.ndarray:
        return self.tracking & (self.errors > np.maximum(MISLEADING, 3 * self.sigmas))


def live_through(days: list[Day], folder: Path, config: Config | None = None) -> Outcome:
    """The last day's outcome. Each starts from the map that the one before has saved."""
    for day in days:
        with Slam(day.camera, config or Config()) as slam:
            if day is not days[0]:
                slam.load(folder / "map.cbknn")
            (run := Run(slam, day)).track()
            if day is not days[-1]:
                slam.save(folder / "map.cbknn")
    stamps, online = day.ground_truth.stamps, run.online
    posed = np.searchsorted(stamps, online.stamps)
    truth = se3.inverse(days[0].T_world_map) @ day.ground_truth.poses[posed]
    errors, times = np.full(len(day), np.nan), stamps - FIRST_STAMP
    errors[posed] = np.linalg.norm((online.poses - truth)[:, :3, 3], axis=1)
    quiet = np.ones(len(day), bool)
    for event in day.script.events:
        quiet &= (times < event.start) | (times > event.end + AFTERMATH)
    sigmas = np.array([each[0] if each else np.nan for each in run.deviations])
    tracking = np.array([state == State.TRACKING for _, state in run.states])
    return Outcome(times, errors, sigmas, tracking, quiet)
