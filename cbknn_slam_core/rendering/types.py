"""What `render()` takes and gives. There they hold tensors; within the system, NumPy arrays."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.backend.arrays import Array, is_tensor, library, to_host, torch
from cbknn_slam_core.config import MAX_NEIGHBOURS, SmoothingConfig
from cbknn_slam_core.errors import InputError

# The rows of a packed (14, N) array, as in csrc/common/types.h.
MEANS, SCALES, QUATS, OPACITY, COLORS = slice(0, 3), slice(3, 6), slice(6, 10), 10, slice(11, 14)

MIN_SILHOUETTE = 0.5
"""A pixel that the map covers less has no depth."""

_DEFAULTS = SmoothingConfig()


@dataclass(frozen=True)
class Gaussians:
    means: Array
    """(N, 3) metres."""
    scales: Array
    """(N, 3) standard deviations in metres."""
    quats: Array
    """(N, 4) w x y z, of any length but zero."""
    opacities: Array
    """(N,) from 0 to 1."""
    colors: Array
    """(N, 3) RGB from 0 to 1."""

    def __post_init__(self) -> None:
        n = len(self.means)
        shapes = {"means": (n, 3), "scales": (n, 3), "quats": (n, 4), "opacities": (n,)}
        for name, shape in {**shapes, "colors": (n, 3)}.items():
            if (given := tuple(getattr(self, name).shape)) != shape:
                raise InputError(f"{name} of {n} Gaussians must have shape {shape}, not {given}")

    def __len__(self) -> int:
        return len(self.means)

    def packed(self) -> Array:
        """(14, N): one row a parameter."""
        rows = [self.means.T, self.scales.T, self.quats.T, self.opacities[None], self.colors.T]
        return library(self.means).vstack(rows)

    @classmethod
    def unpack(cls, packed: Array) -> "Gaussians":
        return cls(*(_last(packed[rows]) for rows in _FIELDS))

    def as_tensors(self) -> "Gaussians":
        return Gaussians(*map(torch().as_tensor, vars(self).values()))


_FIELDS: tuple[slice | int, ...] = (MEANS, SCALES, QUATS, OPACITY, COLORS)


@dataclass(frozen=True)
class Smoothing:
    """CB-KNN. `motion` is the paper's gamma, from 0 to 1; `alpha` is in pixels."""

    k0: int = _DEFAULTS.k0
    alpha: float = _DEFAULTS.alpha
    motion: float = 0.0
    position: bool = _DEFAULTS.position
    color: bool = _DEFAULTS.color
    beta: float = _DEFAULTS.beta

    @classmethod
    def of(cls, config: SmoothingConfig, motion: float = 0.0) -> "Smoothing":
        return cls(motion=motion, **config.model_dump())

    def __post_init__(self) -> None:
        if not 1 <= self.k0 <= MAX_NEIGHBOURS:
            raise InputError(f"k0 must be from 1 to {MAX_NEIGHBOURS}, not {self.k0}")
        for name in ("alpha", "motion", "beta"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise InputError(f"{name} must be finite and not negative, not {value}")


@dataclass(frozen=True)
class View:
    """Composited front to back, and not divided by the silhouette."""

    color: Array
    """(H, W, 3)."""
    depth: Array
    """(H, W) metres."""
    silhouette: Array
    """(H, W)."""

    @classmethod
    def of(cls, channels: Array) -> "View":
        """From (5, H, W)."""
        color = _last(channels[:3]) if is_tensor(channels) else cv2.merge([*channels[:3]])
        return cls(color, channels[3], channels[4])

    def as_tensors(self) -> "View":
        return View(*map(torch().as_tensor, vars(self).values()))

    def rgbd(self) -> tuple[np.ndarray, np.ndarray]:
        """As an RGB-D camera gives them: 8-bit colour, and metres that are 0 where unknown."""
        color, depth, silhouette = map(to_host, (self.color, self.depth, self.silhouette))
        metres = (silhouette >= MIN_SILHOUETTE) * depth / np.maximum(silhouette, MIN_SILHOUETTE)
        return np.rint(255 * color.clip(0, 1)).astype(np.uint8), metres


def _last(planes: Array) -> Array:
    """The first axis becomes the last, in memory too."""
    turned = library(planes).moveaxis(planes, 0, -1)
    return turned.contiguous() if is_tensor(turned) else np.ascontiguousarray(turned)
