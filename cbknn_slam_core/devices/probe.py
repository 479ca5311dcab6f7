"""Whether a card computes what the CPU does."""

import numpy as np

from cbknn_slam_core.backend.arrays import CPU, Device
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.devices.trials import results

TOLERANCE = 0.01
"""Of a row's norm: ten times what the tests allow a card's rounding, and far below a fault."""


def disagreement(card: Device) -> str:
    """What the card computes otherwise than the CPU, or an empty string."""
    expected = results(Backend(CPU))
    for name, found in results(Backend(card)).items():
        if not (error := relative_error(found, expected[name])) < TOLERANCE:
            return f"its {name} differs from the CPU's by {error:.0%}"
    return ""


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """Of the worst row. Rows have different units, so a large one would hide a fault in another."""
    if found.shape != expected.shape:
        return 1.0
    errors, sizes = (
        np.linalg.norm(rows.reshape(len(rows), -1).astype(float), axis=1)
        for rows in (found - expected, expected)
    )
    return float((errors / sizes).max())
