"""Whether an alignment can be believed."""

import math
from dataclasses import dataclass

from cbknn_slam_core.alignment import thresholds


@dataclass(frozen=True)
class AlignmentStats:
    """How a reference's pixels fare in the image; see csrc/common/alignment_types.h."""

    pixels: int
    """Those that are looked at, which on a fine level are not all."""
    usable: float
    in_view: float
    compared: float
    inliers: float
    seen_through: float
    cross_gradient: float
    reference_gradient: float
    image_gradient: float

    @property
    def overlap(self) -> float:
        """The share of the reference that the image confirms."""
        return self.inliers / max(self.usable, 1)

    @property
    def inlier_share(self) -> float:
        return self.inliers / max(self.compared, 1)

    @property
    def has_depth(self) -> bool:
        return self.compared > thresholds.MIN_COMPARED_SHARE * self.pixels

    @property
    def has_texture(self) -> bool:
        least = min(self.reference_gradient, self.image_gradient)
        return least > thresholds.FAINT_TEXTURE * max(self.in_view, 0.05 * self.pixels)

    @property
    def correlation(self) -> float:
        """Of the two images' gradients: near 0 for a wrong pose, whatever the exposure."""
        return self.cross_gradient / math.sqrt(
            self.reference_gradient * self.image_gradient + 1e-12
        )

    @property
    def shares_texture(self) -> bool:
        return (
            self.correlation > thresholds.TRACKED[1]
            and self.cross_gradient > 0.1 * thresholds.FAINT_TEXTURE * self.in_view
        )

    @property
    def shares_rich_texture(self) -> bool:
        return self.cross_gradient > thresholds.RICH_TEXTURE * self.in_view

    @property
    def sees_through(self) -> bool:
        return self.seen_through >= thresholds.MAX_SEEN_THROUGH * self.compared

    @property
    def tracked(self) -> bool:
        """Enough to go on from a pose that was predicted."""
        if not self.has_depth:
            wide = self.in_view > thresholds.COLOR_ONLY_VIEW * self.pixels
            return self.has_texture and wide and self.correlation > thresholds.STRONG_CORRELATION
        if not self.has_texture:
            return self.inlier_share > thresholds.TRACKED_BY_SHAPE
        return self.inlier_share > thresholds.TRACKED[0] and self.shares_texture

    @property
    def score(self) -> float:
        """Ranks poses of one image."""
        return (self.inliers + 0.1 * self.in_view) * (self.correlation if self.has_texture else 0.5)

    @property
    def confirmed(self) -> bool:
        """No other pose nearby is worth trying; enough to tie two keyframes."""
        return (
            self.inliers > thresholds.MIN_CONFIRMED_SHARE * self.pixels
            and self.inlier_share > thresholds.CONFIRMED[0]
            and (
                self.correlation > thresholds.CONFIRMED[1]
                if self.has_texture
                else self.inlier_share > thresholds.CONFIRMED_BY_SHAPE
            )
        )

    @property
    def recognised(self) -> bool:
        """Enough to believe that this is the same place, with no other reason to."""
        return (
            self.confirmed
            and self.has_texture
            and self.correlation > thresholds.STRONG_CORRELATION
            and not self.sees_through
        )

    @property
    def is_informative(self) -> bool:
        """So much is compared that a right pose would have been confirmed."""
        return self.compared > thresholds.INFORMATIVE_SHARE * self.pixels

    @property
    def refuted(self) -> bool:
        """This is another place."""
        inliers, correlation = thresholds.REFUTED
        other_look = self.has_texture and self.correlation < correlation
        return self.is_informative and (self.inlier_share < inliers or other_look)
