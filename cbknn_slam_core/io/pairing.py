"""Which depth image goes with which colour image."""

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.trajectory import nearest_stamps

MAX_GAP_S = 0.02
_ROUNDING_S = 5e-7  # of the difference between two Unix times in float64


def pair_by_stamp(
    color: np.ndarray, depth: np.ndarray, every_depth: bool = False
) -> list[tuple[int, int]]:
    """Indices of each colour stamp and its nearest depth stamp within 20 ms, in time order.

    A depth image may serve twice. Of images with the same stamp, only the first is used. With
    `every_depth`, each depth stamp is paired with its nearest colour stamp as well.
    """
    if len(color) == 0 or len(depth) == 0:
        raise InputError(f"no usable frame: {len(color)} colour and {len(depth)} depth images")
    color, color_index = np.unique(color, return_index=True)
    depth, depth_index = np.unique(depth, return_index=True)
    pairs = np.column_stack([np.arange(len(color)), nearest_stamps(depth, color)])
    if every_depth:
        others = np.column_stack([nearest_stamps(color, depth), np.arange(len(depth))])
        pairs = np.unique(np.concatenate([pairs, others]), axis=0)
    gaps = np.abs(color[pairs[:, 0]] - depth[pairs[:, 1]])
    pairs = pairs[gaps <= MAX_GAP_S + _ROUNDING_S]
    if len(pairs) == 0:
        raise InputError(
            f"no usable frame: colour and depth stamps are at least {gaps.min():.3f} s apart, "
            f"and a pair must be within {MAX_GAP_S} s"
        )
    return [(int(color_index[i]), int(depth_index[j])) for i, j in pairs]
