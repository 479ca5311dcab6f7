"""How a camera's exposure and white balance stand to the map's colours."""

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.arrays import Array
from cbknn_slam_core.backend.transfers import on_host, request
from cbknn_slam_core.mapping import thresholds as limit

_SAMPLES = 1200
_PRIOR_PIXELS = 2.0
"""So many white pixels at a gain of 1 keep a view that shows little of the map near that."""


def shows_colour(image: Image) -> bool:
    """Whether it is neither dark nor saturated."""
    color = _sampled(image.color)
    lit = np.mean(color.mean(0) > limit.DARK) > limit.MIN_LIT_SHARE
    return bool(lit and np.mean(color.min(0) >= limit.CLIPPED) < limit.MAX_CLIPPED_SHARE)


def gain_of(image: Image, render: Array) -> np.ndarray | None:
    """(3,): each colour of the image over that of the map's render (5, H, W). None if the light
    is so unlike the map's that the image can teach it no colour."""
    color, drawn, depth = _sampled(image.color), _sampled(render), _sampled(image.depth)
    same = np.abs(drawn[3] - depth * drawn[4]) < limit.SAME_SURFACE * depth
    both, clipped = same & (drawn[4] > limit.WELL_COVERED), color.max(0) >= limit.CLIPPED
    seen, drawn = color[:, both & ~clipped] / np.float32(255), drawn[:3, both & ~clipped]
    gain = _ratio(seen, drawn)
    if seen.size:  # again, without what has changed its colour
        errors = np.abs(gain[:, None] * drawn - seen).sum(0)
        usual = errors <= 3 * np.median(errors)
        gain = _ratio(seen[:, usual], drawn[:, usual])
    dazzled = gain.mean() > limit.MAX_GAIN and clipped.mean() > 1 - limit.MAX_CLIPPED_SHARE
    if dazzled or gain.mean() < limit.MIN_GAIN or not shows_colour(image):
        return None
    return gain


def energy(render: Array) -> np.ndarray:
    """(3,): the sum of each colour's squares, roughly."""
    return render.shape[1] * render.shape[2] * np.mean(_sampled(render)[:3] ** 2, axis=1)


def _ratio(seen: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    return (_PRIOR_PIXELS + seen.sum(1)) / (_PRIOR_PIXELS + drawn.sum(1))


def request_samples(render: Array) -> None:
    request(render, _step(render))


def _step(planes: Array) -> int:
    return max(int((planes.shape[-2] * planes.shape[-1] / _SAMPLES) ** 0.5), 1)


def _sampled(planes: Array) -> np.ndarray:
    return on_host(planes, _step(planes)).reshape(*planes.shape[:-2], -1)
