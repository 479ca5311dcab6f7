"""Poses over time."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.geometry import se3

_SAME_STAMP = 1e-3


@dataclass(frozen=True)
class Trajectory:
    stamps: np.ndarray
    """(N,) seconds."""
    poses: np.ndarray
    """(N, 4, 4) T_world_camera, optical frame."""

    def __len__(self) -> int:
        return len(self.stamps)

    def near(self, stamp: float) -> np.ndarray:
        """The pose between the two around the stamp; beyond an end, the pose at that end."""
        place = float(np.interp(stamp, *self._around(stamp)))
        before, share = self.poses[int(place)], place % 1
        if share == 0:
            return before
        return before @ se3.exp(share * se3.log(se3.inverse(before) @ self.poses[int(place) + 1]))

    def at(self, stamp: float, max_gap: float) -> np.ndarray | None:
        """The same, but None beyond the ends, and between poses over `max_gap` seconds apart."""
        stamps = self._around(stamp)[0]
        inside = len(stamps) == 2 and stamps[1] - stamps[0] <= max_gap
        return self.near(stamp) if inside or np.abs(stamps - stamp).min() < _SAME_STAMP else None

    def _around(self, stamp: float) -> tuple[np.ndarray, np.ndarray]:
        """The stamps and indices of the poses on either side."""
        after = int(np.searchsorted(self.stamps, stamp))
        indices = np.arange(max(after - 1, 0), min(after + 1, len(self)))
        return self.stamps[indices], indices


def nearest_stamps(stamps: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """For each query, the index of the nearest of `stamps`, in any order; the earlier in a tie."""
    order = np.argsort(stamps, kind="stable")
    ordered = stamps[order]
    after = np.minimum(np.searchsorted(ordered, queries), len(ordered) - 1)
    before = np.maximum(after - 1, 0)
    earlier = queries - ordered[before] <= np.abs(ordered[after] - queries)
    return order[np.where(earlier, before, after)]
