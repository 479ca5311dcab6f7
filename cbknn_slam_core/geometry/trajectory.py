"""Poses over time."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Trajectory:
    stamps: np.ndarray
    """(N,) seconds."""
    poses: np.ndarray
    """(N, 4, 4) T_world_camera, optical frame."""

    def __len__(self) -> int:
        return len(self.stamps)


def nearest_stamps(stamps: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """For each query, the index of the nearest of `stamps`, in any order; the earlier in a tie."""
    order = np.argsort(stamps, kind="stable")
    ordered = stamps[order]
    after = np.minimum(np.searchsorted(ordered, queries), len(ordered) - 1)
    before = np.maximum(after - 1, 0)
    earlier = queries - ordered[before] <= np.abs(ordered[after] - queries)
    return order[np.where(earlier, before, after)]
