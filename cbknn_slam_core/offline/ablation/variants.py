"""The forms of CB-KNN that are compared, and what the paper reports for them."""

from dataclasses import dataclass
from typing import Any

from cbknn_slam_core.config import Config

SCORES = ("depth_l1_cm", "ate_rmse_cm", "psnr_db")


@dataclass(frozen=True)
class Variant:
    name: str
    smoothing: dict[str, Any]
    """Changes to the `smoothing` settings."""
    published: tuple[float, float, float] | None = None
    """The paper's SCORES on all of TUM fr1/desk."""

    def applied_to(self, config: Config) -> Config:
        return config.updated({"smoothing": self.smoothing})


PLAIN = Variant("neither", {"position": False, "color": False}, (2.93, 3.36, 21.85))
BOTH = Variant("both", {"position": True, "color": True}, (2.03, 1.86, 24.41))
TABLE = (
    PLAIN,
    Variant("colour only", {"position": False, "color": True}, (2.59, 2.65, 23.52)),
    Variant("position only", {"position": True, "color": False}, (2.30, 2.28, 22.61)),
    BOTH,
)
SWEPT: dict[str, tuple[Any, ...]] = {
    "k0": (3, 5, 8, 12),
    "alpha": (0.1, 0.2, 0.3),
    "beta": (0.0, 0.3, 3.0),
}


def sweep(config: Config) -> list[Variant]:
    """Both kinds of smoothing, with one setting at a time changed from the config's."""
    return [
        Variant(f"{name}={str(value).lower()}", BOTH.smoothing | {name: value})
        for name, values in SWEPT.items()
        for value in values
        if value != getattr(config.smoothing, name)
    ]
