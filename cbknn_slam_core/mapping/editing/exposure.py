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
    return _is_usable(_sampled(image.color))


def gain_of(image: Image, render: Array) -> np.ndarray | None:
    """(3,): each colour of the image over that of the map's render (5, H, W). None if the light
    is so unlike the map's that the image can teach it no colour."""
    color, drawn, depth = _sampled(image.color), _sampled(render), _sampled(image.depth)
    same = np.abs(drawn[3] - depth * drawn[4]) < limit.SAME_SURFACE * depth
    clipped = color.max(0) >= limit.CLIPPED
    used = same & (drawn[4] > limit.WELL_COVERED) & ~clipped
    seen, drawn = color.compress(used, 1) / np.float32(255), drawn[:3].compress(used, 1)
    gain = _ratio(seen.sum(1), drawn.sum(1))
    if seen.size:  # again, without what has changed its colour
        errors = np.abs(gain[:, None] * drawn - seen).sum(0)
        median = np.partition(errors, len(errors) // 2)[len(errors) // 2]
        usual = (errors <= 3 * median).astype(np.float32)
        gain = _ratio(seen @ usual, drawn @ usual)
    brightness = gain.sum() / 3
    dazzled = brightness > limit.MAX_GAIN and _share(clipped) > 1 - limit.MAX_CLIPPED_SHARE
    return None if dazzled or brightness < limit.MIN_GAIN or not _is_usable(color) else gain


def energy(render: Array) -> np.ndarray:
    """(3,): the sum of each colour's squares, roughly."""
    color = _sampled(render)[:3]
    return render.shape[1] * render.shape[2] / color.shape[1] * (color * color).sum(1)


def _is_usable(color: np.ndarray) -> bool:
    lit = _share(color.sum(0, np.uint16) > 3 * limit.DARK) > limit.MIN_LIT_SHARE
    return lit and _share(color.min(0) >= limit.CLIPPED) < limit.MAX_CLIPPED_SHARE


def _share(mask: np.ndarray) -> float:
    return int(np.count_nonzero(mask)) / max(mask.size, 1)


def _ratio(seen: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    return (_PRIOR_PIXELS + seen) / (_PRIOR_PIXELS + drawn)


def request_samples(render: Array) -> None:
    request(render, _step(render))


def _step(planes: Array) -> int:
    return max(int((planes.shape[-2] * planes.shape[-1] / _SAMPLES) ** 0.5), 1)


def _sampled(planes: Array) -> np.ndarray:
    return on_host(planes, _step(planes)).reshape(*planes.shape[:-2], -1)
