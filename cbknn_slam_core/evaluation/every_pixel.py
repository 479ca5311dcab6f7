"""How the map looks at the camera's full size, with no pixel left out for lack of depth."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cbknn_slam_core.evaluation.image_quality import psnr, ssim
from cbknn_slam_core.frame import Frame

if TYPE_CHECKING:
    from cbknn_slam_core.rendering.types import View

VIEWS = 20
_LEAST_STEP = 15
"""So that scoring stays a small part of a short run."""
_DEPTH_RANGE = (0.1, 6.0)
"""In metres. Fixed, so that no setting can improve a score by hiding depth."""
_FLOATER_WINDOW = np.ones((15, 15), np.uint8)


def spread(poses: int) -> range:
    """About 20 of a trajectory's poses, each in the middle of its stretch."""
    step = max(poses // VIEWS, min(poses, _LEAST_STEP), 1)
    return range(step // 2, poses, step)


def score_every_pixel(
    views: Iterable[tuple[Frame, np.ndarray]], render: Callable[[np.ndarray], "View"]
) -> dict[str, float]:
    """The `every_pixel_` entries of metrics.json, from full-size frames and their poses."""
    scores = defaultdict(list)
    for frame, T_world_camera in views:
        rgb, depth = render(T_world_camera).rgbd()
        for name, value in (
            _color_scores(frame.rgb, rgb) | _depth_scores(frame.depth, depth)
        ).items():
            scores[name].append(value)
    means = {f"every_pixel_{name}": float(np.mean(values)) for name, values in scores.items()}
    return means | {"every_pixel_views": len(scores["ssim"])}


def _color_scores(seen: np.ndarray, drawn: np.ndarray) -> dict[str, float]:
    """After one least-squares gain for each colour, since cameras change their exposure."""
    a, b = (np.multiply(image, np.float32(1 / 255), order="C") for image in (seen, drawn))
    gains = np.divide(cv2.sumElems(a * b), np.add(cv2.sumElems(b * b), 1e-9))[:3]
    levels = np.minimum(np.arange(256)[:, None, None] / 255 * gains, 1).astype(np.float32)
    b = cv2.LUT(drawn, levels)
    return {"psnr_db": psnr(a, b), "ssim": ssim(a, b, border=True)}


def _depth_scores(seen: np.ndarray, drawn: np.ndarray) -> dict[str, float]:
    """A floater is drawn well before all that the camera measured within seven pixels."""
    valid = (seen > _DEPTH_RANGE[0]) & (seen < _DEPTH_RANGE[1])
    if not valid.any():
        return {}
    measured = np.where(valid, seen, np.float32(99))
    floaters = (drawn > 0) & (drawn < 0.9 * cv2.erode(measured, _FLOATER_WINDOW) - 0.05)
    return {
        "depth_l1_cm": 100 * cv2.mean(np.abs(drawn - measured), valid.view(np.uint8))[0],
        "floaters_percent": 100 * np.count_nonzero(floaters & valid) / np.count_nonzero(valid),
    }
