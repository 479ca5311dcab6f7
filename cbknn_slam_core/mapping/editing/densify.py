"""New Gaussians where a keyframe sees what the map lacks."""

import numpy as np
import torch

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.rendering.types import COLORS, MEANS, OPACITY, QUATS, SCALES

MIN_SILHOUETTE = 0.5
MEDIAN_ERRORS = 50
"""A surface is new if it is this many median depth errors before the map, or past the margin."""
MARGIN = 0.05
SEED_OPACITY = 0.9
SEED_SIZE = 0.6
"""Standard deviation, in seed spacings."""


def seeds(
    image: Image, render: torch.Tensor, spacing: int, small_changes: bool = True
) -> torch.Tensor:
    """(14, N) in the camera's frame, given the map's render (5, H, W) from there."""
    grid = slice(spacing // 2, None, spacing)
    depth, silhouette = render[3:, grid, grid].cpu().numpy()
    observed = image.depth[grid, grid].cpu().numpy()
    valid, covered = observed > 0, silhouette >= MIN_SILHOUETTE
    nearer = depth / np.maximum(silhouette, MIN_SILHOUETTE) - observed
    errors = np.abs(nearer[::2, ::2][(valid & covered)[::2, ::2]])
    typical = MEDIAN_ERRORS * np.median(errors) if len(errors) else np.inf
    limit = np.minimum(typical, MARGIN * (1 + observed)).clip(min=0.02)
    limit = limit if small_changes else typical
    rows, columns = np.nonzero(valid & (~covered | (nearer > limit)))
    z, u, v = observed[rows, columns], spacing * columns + grid.start, spacing * rows + grid.start

    parameters = np.zeros((native.PARAMETERS, len(z)), np.float32)
    parameters[MEANS] = image.camera.backproject(u, v, z).T
    parameters[SCALES] = SEED_SIZE * spacing / image.camera.fx * z
    parameters[QUATS.start], parameters[OPACITY] = 1, SEED_OPACITY
    parameters[COLORS] = image.color.cpu().numpy()[:, v, u] / 255
    return torch.from_numpy(parameters)
