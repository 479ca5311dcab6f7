"""Detail that an image shows and the map's render does not."""

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.arrays import Array, to_host
from cbknn_slam_core.mapping.editing.densify import spheres
from cbknn_slam_core.rendering.types import MIN_SILHOUETTE, OPACITY

WORST_SHARE = 0.01
BEFORE, GUESS_PIXELS = 0.97, 2
"""A guess's share of the depth that the map shows, and the pixels that it spans."""
FAINT = 0.1
"""A new Gaussian's opacity. Stronger ones of a wrong colour gather into dots before they fade."""


def detail_seeds(image: Image, render: Array, gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(14, N) in the camera's frame: one Gaussian for each of the pixels that are drawn worst.
    First those with a measured depth; then guesses, just before what the map shows there."""
    drawn, measured = to_host(render), to_host(image.depth)
    seen = to_host(image.color) / (255 * gain[:, None, None]).astype(np.float32)
    guessable = (measured == 0) & (drawn[4] > MIN_SILHOUETTE) & seen.any(0)
    error = np.abs(drawn[:3] - seen.clip(max=1)).sum(0) * ((measured > 0) | guessable)
    v, u = np.nonzero(error > np.quantile(error, 1 - WORST_SHARE))
    guessed = guessable[v, u]
    z = np.where(guessed, BEFORE * drawn[3, v, u] / drawn[4, v, u].clip(0.1), measured[v, u])
    new = spheres(image.camera, u, v, z, np.where(guessed, GUESS_PIXELS, 1), seen[:, v, u])
    new[OPACITY] = FAINT
    return new[:, ~guessed], new[:, guessed]
