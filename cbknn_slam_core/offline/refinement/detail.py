"""Detail that an image shows and the map's render does not."""

import numpy as np
import torch

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.mapping.editing.densify import spheres
from cbknn_slam_core.rendering.types import OPACITY

WORST_SHARE = 0.01
FAINT = 0.1
"""A new Gaussian's opacity. Stronger ones of a wrong colour gather into dots before they fade."""


def detail_seeds(image: Image, render: torch.Tensor, gain: np.ndarray) -> torch.Tensor:
    """(14, N) in the camera's frame: one Gaussian for each of the pixels that are drawn worst."""
    drawn, depth = render.cpu().numpy(), image.depth.cpu().numpy()
    seen = image.color.cpu().numpy() / (255 * gain[:, None, None]).astype(np.float32)
    error = np.abs(drawn[:3] - seen).sum(0) * (depth > 0)
    v, u = np.nonzero(error > np.quantile(error, 1 - WORST_SHARE))
    new = spheres(image.camera, u, v, depth[v, u], 1, seen[:, v, u])
    new[OPACITY] = FAINT
    return torch.from_numpy(new)
