"""The two lens models that can be undone: OpenCV's standard one, and its fisheye."""

import math
import re
from collections.abc import Sequence

from cbknn_slam_core.errors import InputError

STANDARD, RATIONAL, FISHEYE = "plumb_bob", "rational_polynomial", "equidistant"
STANDARD_TERMS = (
    "k1",
    "k2",
    "p1",
    "p2",
    "k3",
    "k4",
    "k5",
    "k6",
    "s1",
    "s2",
    "s3",
    "s4",
    "taux",
    "tauy",
)
FISHEYE_TERMS = ("k1", "k2", "k3", "k4")
# The RealSense SDK projects in the same direction with all three of its Brown Conrady models.
_NAMES = {
    STANDARD: "|plumbbob|(pinhole)?radtan|radialtangential|(inverse|modified)?brown(conrady)?"
    "|opencv|(simple)?(pinhole|radial)|perspective|rectified|standard",
    RATIONAL: "rational(polynomial|6kt)?|fullopencv|radtan8|brownconradyk6",
    FISHEYE: "(pinhole)?equi(distant)?|(opencv|(simple)?radial)?fisheye|kannalabrandt[48]?|kb[48]",
}


class UnusableLens(InputError):
    """A camera is described, but with a lens that we cannot undo."""


def plain(name: object) -> str:
    """A name without its case and punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower())


def known_model(name: str) -> str | None:
    """ROS's name for the model that ROS, Kalibr, COLMAP, ORB-SLAM or the RealSense SDK means."""
    name = re.sub("^(rs2)?distortion", "", plain(name))
    return next((model for model, names in _NAMES.items() if re.fullmatch(names, name)), None)


def unusable_model(name: str) -> UnusableLens:
    return UnusableLens(
        f"its camera model is {name[:40]!r}, which cannot be used; calibrate as {STANDARD}, "
        f"{RATIONAL} or {FISHEYE}, or rectify the images"
    )


def checked_model(name: str, terms: Sequence[float]) -> str:
    """The model for a list of terms. As in ROS, any name will do if all of them are zero."""
    if not all(map(math.isfinite, terms)):
        raise UnusableLens("the lens distortion coefficients must be finite")
    if not (model := known_model(name)):
        if any(terms):
            raise unusable_model(name)
        return STANDARD
    if any(terms[len(FISHEYE_TERMS if model == FISHEYE else STANDARD_TERMS) :]):
        raise UnusableLens(f"{name or model} has no {len(terms)} distortion coefficients")
    return model
