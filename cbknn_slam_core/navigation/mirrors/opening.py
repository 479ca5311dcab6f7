"""How wide the opening in a plane is: rays pass through a mirror, and end at the wall beside it."""

from collections.abc import Iterable

import numpy as np

from cbknn_slam_core.navigation.evidence import View
from cbknn_slam_core.navigation.mirrors.glass import Glass, margin
from cbknn_slam_core.navigation.mirrors.outline import turned_rays
from cbknn_slam_core.navigation.mirrors.thresholds import (
    CONFLICT_SHARE,
    LEAST_FACING,
    REACH,
    STRIP,
    TOP,
    WIDTH,
)

STRIPS = 800
"""The plane's origin is in their middle."""
_ROW_STEP = 3
_FEW_CONFLICTS = 4


def strip_of(along: np.ndarray) -> np.ndarray:
    return np.clip(np.floor(along / STRIP).astype(int) + STRIPS // 2, 0, STRIPS - 1)


def faces(glass: Glass, view: View) -> bool:
    """Whether the view stands before the plane, and has not turned its back on it."""
    inward, T = glass.axes[0], view.T_world_camera
    return bool(inward @ (T[:2, 3] - glass.origin) < 0 and inward @ T[:2, 2] > -0.5)


def rays_of(view: View, glass: Glass) -> np.ndarray:
    """(3, H, W): each pixel's ray at a depth of one: into the glass, to the left, and up."""
    R = np.vstack([glass.axes @ view.T_world_camera[:2, :3], view.plane[:3]])
    return turned_rays(view.depth()[1], R)


def rays_at(glass: Glass, view: View) -> np.ndarray:
    """(2, STRIPS): the view's rays that pass through each strip, and those that end at it."""
    start, aside = glass.local(view.T_world_camera[:2, 3])
    inward, left, up = rays_of(view, glass)[:, ::_ROW_STEP]
    z, measured = -start / np.maximum(inward, 1e-6), view.depth()[0][::_ROW_STEP]
    height = view.plane[3] + z * up
    asked = (inward > LEAST_FACING) & (z > 0) & (z < REACH) & (height > 0) & (height < TOP)
    beyond = (measured - z) * inward / (2 * margin(z))
    # What a mirror shows is often out of range.
    passing, ending = (beyond > 1) | (measured == 0), (np.abs(beyond) <= 1) & (measured > 0)
    strips = strip_of(aside + z * left)
    return np.array([np.bincount(strips[asked & each], None, STRIPS) for each in (passing, ending)])


def opening_around(
    glass: Glass, rays: Iterable[np.ndarray], tiles: np.ndarray
) -> tuple[Glass, bool]:
    """Widened up to a wall or a post, or to where no view has looked, and whether it is framed on
    both sides. Without a frame a mirror ends where its reflections do: `tiles` (2, STRIPS) counts
    those that conflict, and all of them."""
    passing, ending = sum(rays, np.zeros((2, STRIPS)))
    # A post may fill half a strip, and far rays lie more than a strip apart.
    solid, seen = 2 * ending > passing, passing + ending > 0
    shut, gains = solid | ~(seen | np.roll(seen, 1)), CONFLICT_SHARE * tiles[1] - tiles[0]
    sides = np.s_[STRIPS // 2 - 1 :: -1], np.s_[STRIPS // 2 :]
    right, left = ends = [_strips_to_the_end(shut[side], gains[side]) for side in sides]
    framed = all(solid[side][end : end + 1].any() for side, end in zip(sides, ends, strict=True))
    return glass.spanning(-STRIP * right, STRIP * left), framed


def _strips_to_the_end(shut: np.ndarray, gains: np.ndarray) -> int:
    """From strips in outward order. No slit is left that is too narrow to drive through."""
    end = np.r_[shut, True].argmax()
    sums = np.r_[0, np.cumsum(gains[:end])]
    reflecting = np.flatnonzero(sums >= sums.max() - _FEW_CONFLICTS)[-1]
    return int(reflecting if (end - reflecting) * STRIP > WIDTH[0] else end)
