"""Wheel slip that the camera cannot see, as along a bare corridor: the wheels' speed changes and
the accelerometer feels nothing of it, or the other way round."""

import math
from dataclasses import dataclass, replace

from cbknn_slam_core.estimation import thresholds as limits

_MEMORY_SECONDS = 0.4
_PROOF = 0.01
"""m²/s of squared change of speed, over which the accelerometer must have followed the wheels."""


@dataclass(frozen=True)
class SlipDetector:
    """A complementary filter on the forward speed."""

    speed: float | None = None
    claimed: float = 0.0
    """The recent change of speed, by the wheels."""
    felt: float = 0.0
    slipping_for: float = 0.0
    onset: float = 0.0
    agreement: tuple[float, float] = (0.0, 0.0)
    """Sums of claimed times felt, and of claimed squared."""

    @property
    def excess(self) -> float:
        """m/s that the wheels report too much."""
        return self.claimed - self.felt if self.slipping_for else 0.0

    def advanced(self, speed: float, acceleration: float, seconds: float) -> "SlipDetector":
        if self.speed is not None and abs(speed - self.speed) > limits.FASTEST_SLIP:
            return SlipDetector(agreement=self.agreement)
        kept = 1.0 if self.slipping_for else math.exp(-seconds / _MEMORY_SECONDS)
        claimed = kept * self.claimed + (0.0 if self.speed is None else speed - self.speed)
        felt = kept * self.felt + acceleration * seconds
        now, excess = replace(self, speed=speed, claimed=claimed, felt=felt), claimed - felt
        if self.slipping_for:
            goes_on = excess / self.onset > 0.5 and self.slipping_for < limits.LONGEST_SLIP
            return (
                replace(now, slipping_for=self.slipping_for + seconds) if goes_on else now.cleared()
            )
        shared, total = self.agreement
        proven = total > _PROOF and 0.6 < shared / total < 1.5
        if proven and abs(excess) > max(limits.SLIP_SPEED, 0.6 * max(abs(claimed), abs(felt))):
            return replace(now, slipping_for=seconds, onset=excess)
        return replace(
            now, agreement=(shared + claimed * felt * seconds, total + claimed**2 * seconds)
        )

    def cleared(self) -> "SlipDetector":
        return SlipDetector(self.speed, agreement=self.agreement)
