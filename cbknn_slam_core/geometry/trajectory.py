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
