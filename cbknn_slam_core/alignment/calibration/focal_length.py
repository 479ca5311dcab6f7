"""The focal length from keyframes: with a wrong one, things change shape as the camera turns."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.alignment.calibration import thresholds
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

_STEPS = 7
_DAMPING = 1e-6 * np.eye(7)


@dataclass(frozen=True)
class Corners:
    pixels: np.ndarray
    """(N, 3) column, row and depth."""
    descriptors: np.ndarray

    @staticmethod
    def of(grey: np.ndarray, depth: np.ndarray) -> "Corners":
        around = np.ones((5, 5), np.uint8)
        smooth = cv2.dilate(depth, around) < 1.08 * cv2.erode(depth, around)
        orb = cv2.ORB.create(thresholds.FEATURES, nlevels=2, edgeThreshold=16, fastThreshold=12)
        found, descriptors = orb.detectAndCompute(grey, smooth.astype(np.uint8) * 255)
        if not found:
            return Corners(np.empty((0, 3)), np.empty((0, 32), np.uint8))
        pixels = np.array([corner.pt for corner in found])
        columns, rows = np.rint(pixels).astype(int).T
        return Corners(np.c_[pixels, depth[rows, columns]], descriptors)


def log_factor(camera: Camera, a: Corners, b: Corners) -> tuple[float, float] | None:
    """The logarithm of what the focal lengths should be multiplied by, and its standard error.

    That is large if the camera has hardly turned, or has only rolled, however many points match.
    """
    if (matched := _matched(camera, a, b)) is None:
        return None
    p, q = matched
    T, logarithm = se3.fit(p, q), 0.0
    for _ in range(_STEPS):
        errors, J = _linearised(T, np.exp(logarithm), p, q)
        weights = 1 / (1 + (errors**2).sum(axis=1) / 4)
        weighted = (J * weights[:, None, None]).reshape(-1, 7)
        H = weighted.T @ J.reshape(-1, 7) + _DAMPING
        step = -np.linalg.solve(H, weighted.T @ errors.ravel())
        T, logarithm = se3.exp(step[:6]) @ T, logarithm + step[6]
        if not abs(logarithm) < 1:
            return None
    if weights.sum() < thresholds.MIN_MATCHES / 3:
        return None
    variance = np.linalg.inv(H)[6, 6] * weights.sum() / thresholds.INDEPENDENT_MATCHES
    return float(logarithm), float(np.sqrt(variance))


def pooled(estimates: list[tuple[float, float]]) -> tuple[float, float]:
    """The mean of several of `log_factor`'s answers, and its standard error."""
    values, errors = np.array(estimates).T
    weights = 1 / (errors**2 + ((values - np.median(values)) / 3) ** 2)  # outliers count little
    weights /= weights.sum()
    mean = weights @ values
    own = max(np.sum((weights * errors) ** 2), np.sum((weights * (values - mean)) ** 2))
    shared = thresholds.PAIR_CORRELATION * (weights @ errors) ** 2
    return float(mean), float(np.sqrt(own + shared))


def _matched(camera: Camera, a: Corners, b: Corners) -> tuple[np.ndarray, np.ndarray] | None:
    """The same points in both cameras' frames."""
    if min(len(a.pixels), len(b.pixels)) < thresholds.MIN_MATCHES:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(a.descriptors, b.descriptors)
    pairs = np.array([(m.queryIdx, m.trainIdx) for m in matches if m.distance < 50])
    if len(pairs) < thresholds.MIN_MATCHES:
        return None
    p, q = (camera.backproject(*x.pixels[n].T) for x, n in zip((a, b), pairs.T, strict=True))
    # Right matches keep their distances from most others, even with a focal length that is off.
    spans = [np.linalg.norm(x[:, None] - x[:: 1 + len(x) // 30], axis=2) for x in (p, q)]
    support = (np.abs(spans[0] - spans[1]) < 0.02 * p[:, 2:] + 0.03 * spans[0]).mean(axis=1)
    good = support > 0.6 * support.max()
    return (p[good], q[good]) if good.sum() >= thresholds.MIN_MATCHES else None


def _linearised(
    T: np.ndarray, factor: float, p: np.ndarray, q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Errors (N, 3), and their derivatives (N, 3, 7) by a twist and the factor's logarithm.

    They are measured as the given camera would, or a longer lens would win by shrinking them all.
    """
    stretch = np.array([factor, factor, 1])
    across = (p * [1, 1, 0] / factor) @ T[:3, :3].T
    moved = across + p[:, 2:] * T[:3, 2] + T[:3, 3]
    by_factor = moved * [1, 1, 0] - across
    J = np.concatenate(
        [np.broadcast_to(np.eye(3), (len(p), 3, 3)), -se3.skew(moved), by_factor[..., None]], axis=2
    )
    whitening = _whitening(q)
    return (whitening @ (moved * stretch - q)[..., None])[..., 0], (whitening * stretch) @ J


def _whitening(points: np.ndarray) -> np.ndarray:
    """(N, 3, 3): from a point's error to those of its pixel and its depth, in standard deviations.
    Weighted alike, a slight warp of the depth would pass for a wrong focal length."""
    across, along = thresholds.MATCH_NOISE
    whitening = np.tile(np.diag([1 / across, 1 / across, 1 / along]), (len(points), 1, 1))
    whitening[:, :2, 2] = -points[:, :2] / points[:, 2:] / across
    return whitening / points[:, 2, None, None]
