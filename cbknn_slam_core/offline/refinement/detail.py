"""What an image shows that the map's render does not: another exposure, and finer detail."""

import numpy as np
import torch

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.alignment.thresholds import SOLID_SILHOUETTE
from cbknn_slam_core.mapping.editing.densify import seeds
from cbknn_slam_core.rendering.types import COLORS, OPACITY

SAMPLE_SPACING = 8
TRUST = 0.5
"""A gain goes only this far from 1, which ties the map's colours to the images' mean exposure."""
SPACING = 1
WORST_SHARE = 0.01
FAINT = 0.1
"""A new Gaussian's opacity. Stronger ones of a wrong colour gather into dots before they fade."""


def exposure(image: Image, render: torch.Tensor) -> np.ndarray:
    """(3,): each colour of the image over that of the render (5, H, W)."""
    drawn, color, depth = (
        each[..., ::SAMPLE_SPACING, ::SAMPLE_SPACING].cpu().numpy()
        for each in (render, image.color, image.depth)
    )
    both = (drawn[4] > SOLID_SILHOUETTE) & (depth > 0)
    # The ones keep a view that has few such pixels, or is black, near a gain of 1.
    ratio = (1 + color[:, both].sum(1) / 255) / (1 + drawn[:3, both].sum(1))
    return 1 + TRUST * (ratio - 1)


def detail_seeds(image: Image, render: torch.Tensor, gain: np.ndarray) -> torch.Tensor:
    """(14, N) in the camera's frame: one Gaussian for each of the pixels that are drawn worst."""
    drawn, depth = render.cpu().numpy(), image.depth.cpu().numpy()
    seen = image.color.cpu().numpy() / (255 * gain[:, None, None]).astype(np.float32)
    error = np.abs(drawn[:3] - seen).sum(0) * (depth > 0)
    worst = error > np.quantile(error, 1 - WORST_SHARE)
    wanted = Image(image.camera, image.color, torch.from_numpy(depth * worst))
    new = seeds(wanted, torch.zeros(render.shape), SPACING)
    new[OPACITY] = FAINT
    new[COLORS] = (new[COLORS] / new.new_tensor(gain)[:, None]).clamp(max=1)
    return new
