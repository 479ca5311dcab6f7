"""How well renders of the map match the camera's images, by SplaTAM's protocol."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.trajectory import Trajectory

if TYPE_CHECKING:
    from cbknn_slam_core.rendering.types import View

STRIDE = 5
MAX_VIEWS = 200
EXAMPLES = 6
_SSIM_RADIUS = 5
_SSIM_SIGMA = 1.5
_SSIM_ROWS = 96
"""So many are compared at a time, to stay in the cache."""
_LEAST_SQUARED_ERROR = 1e-10
_LPIPS_LEAST_SIDE = 31

ImageMetric = Callable[[np.ndarray, np.ndarray], float]
"""Compares two (H, W, 3) float32 images with values from 0 to 1."""


@dataclass(frozen=True)
class Example:
    """A frame, and the map drawn from its pose."""

    seen: Frame
    rendered: Frame
    psnr_db: float


@dataclass(frozen=True)
class ImageQuality:
    metrics: dict[str, float]
    """The entries of metrics.json. Those that start with `novel_` leave out the trained views."""
    examples: list[Example]


def scored_indices(frames: int, most: int = MAX_VIEWS) -> list[int]:
    """Every 5th frame, thinned evenly to `most`."""
    return (STRIDE * evenly(len(range(0, frames, STRIDE)), most)).tolist()


def evenly(count: int, limit: int) -> np.ndarray:
    """At most `limit` evenly spaced indices into `count` items, with the first and the last."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int)


def score_views(
    frames: Iterable[Frame],
    trajectory: Trajectory,
    render: Callable[[np.ndarray], "View"],
    trained_stamps: Iterable[float],
    lpips: ImageMetric | None = None,
) -> ImageQuality:
    """Compare frames with `render(T_world_camera)`. One without a pose or depth has no score."""
    poses = dict(zip(map(_key, trajectory.stamps), trajectory.poses, strict=True))
    trained = set(map(_key, trained_stamps))
    scores, novel_scores, examples = [], [], _EvenSample()
    for frame in frames:
        valid = (frame.depth > 0) & (frame.depth < np.inf)
        if _key(frame.stamp) not in poses or not valid.any():
            continue
        view = render(poses[_key(frame.stamp)])
        color, depth = to_host(view.color), to_host(view.depth)
        color = np.clip(color, 0, 1)
        scores.append(_score(frame, color, depth, valid, lpips))
        if _key(frame.stamp) not in trained:
            novel_scores.append(scores[-1])
        rendered = Frame(frame.stamp, cv2.convertScaleAbs(color, alpha=255), depth.copy())
        examples.offer(Example(frame, rendered, scores[-1]["psnr_db"]))
    return ImageQuality(_means(scores, "") | _means(novel_scores, "novel_"), examples.chosen())


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    """At most 100 dB, since JSON has no infinity."""
    return float(-10 * np.log10(max(cv2.norm(a, b, cv2.NORM_L2SQR) / a.size, _LEAST_SQUARED_ERROR)))


def ssim(a: np.ndarray, b: np.ndarray, border: bool = False) -> float:
    """Single-scale, with the 11x11 Gaussian window and the constants of Wang et al. (2004).

    Only with `border` do the pixels count whose window reaches out of the image.
    """
    height, width = a.shape[:2]
    r = min(_SSIM_RADIUS, (min(height, width) - 1) // 2)
    edge, total = 0 if border else r, 0.0
    for top in range(edge, height - edge, _SSIM_ROWS):
        bottom, first = min(top + _SSIM_ROWS, height - edge), max(top - r, 0)
        strip = _similarity(a[first : bottom + r], b[first : bottom + r], r)
        total += sum(cv2.sumElems(strip[top - first : bottom - first, edge : width - edge]))
    return total / (3 * (height - 2 * edge) * (width - 2 * edge))


def _similarity(a: np.ndarray, b: np.ndarray, r: int) -> np.ndarray:
    mean_a, mean_b, mean_product, mean_squares = (
        cv2.GaussianBlur(x, (2 * r + 1, 2 * r + 1), _SSIM_SIGMA)
        for x in (a, b, a * b, a * a + b * b)
    )
    product, squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    similarity = (2 * product + 0.01**2) * (2 * (mean_product - product) + 0.03**2)
    similarity /= (squares + 0.01**2) * (mean_squares - squares + 0.03**2)
    return similarity


def load_lpips() -> ImageMetric:
    """LPIPS with AlexNet, whose weights torchvision downloads on first use."""
    try:
        import torch
        from lpips import LPIPS

        network = LPIPS(net="alex", verbose=False)
    except ImportError as error:
        raise InputError(f"LPIPS needs `pip install lpips`: {error}") from None
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot load the LPIPS network: {error}") from None

    def distance(a: np.ndarray, b: np.ndarray) -> float:
        if min(a.shape[:2]) < _LPIPS_LEAST_SIDE:
            raise InputError(f"LPIPS needs images of {_LPIPS_LEAST_SIDE} pixels a side or more")
        with torch.no_grad():
            batches = (torch.from_numpy(x).permute(2, 0, 1)[None] for x in (a, b))
            return float(network(*batches, normalize=True))

    return distance


def _score(
    frame: Frame, color: np.ndarray, depth: np.ndarray, valid: np.ndarray, lpips: ImageMetric | None
) -> dict[str, float]:
    mask = valid.view(np.uint8)
    seen, rendered = cv2.copyTo(frame.rgb, mask) / np.float32(255), cv2.copyTo(color, mask)
    return {
        "psnr_db": psnr(seen, rendered),
        "ssim": ssim(seen, rendered),
        "depth_l1_cm": 100 * cv2.mean(np.abs(depth - frame.depth), mask)[0],
        **({"lpips": lpips(seen, rendered)} if lpips else {}),
    }


def _means(scores: list[dict[str, float]], prefix: str) -> dict[str, float]:
    names = scores[0] if scores else {}
    means = {prefix + name: float(np.mean([score[name] for score in scores])) for name in names}
    return means | {f"{prefix}scored_views": len(scores)}


def _key(stamp: float) -> str:
    """Trajectory files hold microseconds."""
    return f"{stamp:.6f}"


class _EvenSample:
    """Keeps a few evenly spaced examples out of a stream of unknown length."""

    def __init__(self) -> None:
        self._kept: list[Example] = []
        self._offered, self._step = 0, 1

    def offer(self, example: Example) -> None:
        if self._offered % self._step == 0:
            self._kept.append(example)
        if len(self._kept) > 4 * EXAMPLES:
            self._kept, self._step = self._kept[::2], 2 * self._step
        self._offered += 1

    def chosen(self) -> list[Example]:
        return [self._kept[index] for index in evenly(len(self._kept), EXAMPLES)]
