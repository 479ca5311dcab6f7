"""Sparse features: the pose between two views from no start at all."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.geometry import se3

MAX_FEATURES = 400
FOCAL_LENGTH = 260
"""Features are found on the level nearest to this, so that maps serve other cameras."""
MIN_MATCHES = 10
TABLES = 8
_PATCH = 19


@dataclass(frozen=True)
class Features:
    descriptors: np.ndarray
    """(N, 32) uint8, ORB."""
    points: np.ndarray
    """(N, 3) float32, in the camera frame."""

    @classmethod
    def of(cls, pyramid: Pyramid) -> "Features":
        level = cls.level_in(pyramid)
        intensity, depth = cv2.split(pyramid.texels(level))
        cv2.patchNaNs(intensity, 0.5)  # masked
        grey = cv2.normalize(intensity, intensity, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        nearest = cv2.erode(np.where(depth > 0, depth, np.inf), np.ones((3, 3)))
        detector = cv2.ORB.create(MAX_FEATURES, 1.3, 4, _PATCH, fastThreshold=10)
        # OpenCV 4.5 finds nothing on its coarser levels where the mask is less than 255.
        mask = np.isfinite(nearest).astype(np.uint8) * np.uint8(255)
        corners, descriptors = detector.detectAndCompute(grey, mask)
        if descriptors is None:
            return cls.none()
        u, v = np.array(cv2.KeyPoint.convert(corners[:MAX_FEATURES]), float).T
        z = nearest[np.rint(v).astype(int), np.rint(u).astype(int)]
        known = np.isfinite(z)
        points = pyramid.cameras[level].backproject(u[known], v[known], z[known])
        return cls(descriptors[:MAX_FEATURES][known], points.astype(np.float32))

    @staticmethod
    def level_in(pyramid: Pyramid) -> int:
        return int(np.argmin([abs(np.log(c.fx / FOCAL_LENGTH)) for c in pyramid.cameras]))

    @classmethod
    def none(cls) -> "Features":
        return cls(np.zeros((0, 32), np.uint8), np.zeros((0, 3), np.float32))

    @cached_property
    def words(self) -> np.ndarray:
        """Sixteen-bit pieces of the descriptors. Two views of a corner tend to share one, so they
        serve as a vocabulary that needs no training."""
        pieces = np.ascontiguousarray(self.descriptors).view("<u2")[:, :TABLES]
        return np.unique(pieces + (np.arange(TABLES, dtype=np.int32) << 16))

    def __len__(self) -> int:
        return len(self.points)

    def paired_with(self, other: "Features", T_other_own: np.ndarray) -> np.ndarray:
        """(2, N, 3) in the other's frame: our points, and its most alike one for each."""
        if not len(self) or len(other) < 2:
            return np.zeros((2, 0, 3))
        nearest = native.two_nearest(self.descriptors, other.descriptors)[:, 0]
        return np.array([se3.transform(T_other_own, self.points), other.points[nearest]])


def match_pose(reference: Features, image: Features) -> np.ndarray | None:
    """T_reference_image, by Lowe's ratio test and Kabsch RANSAC on the matches' 3D points."""
    if min(len(reference), len(image)) < MIN_MATCHES:
        return None
    nearest, least, second = native.two_nearest(image.descriptors, reference.descriptors).T
    ours = np.flatnonzero(least < np.minimum(0.85 * second, 70))
    if len(ours) < MIN_MATCHES:
        return None
    theirs = nearest[ours]
    source, target = image.points[ours].astype(float), reference.points[theirs].astype(float)
    tolerance = 0.02 + 0.025 * np.maximum(source[:, 2], target[:, 2])

    triples = np.random.default_rng(0).integers(len(ours), size=(300, 3))
    triples = triples[_congruent(source[triples], target[triples], tolerance[triples])]
    if not len(triples):
        return None
    guesses = se3.fit(source[triples], target[triples])
    agree = np.linalg.norm(se3.transform(guesses, source) - target, axis=2) < tolerance
    best = agree[agree.sum(1).argmax()]
    return se3.fit(source[best], target[best]) if best.sum() >= MIN_MATCHES else None


def _congruent(a: np.ndarray, b: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Which pairs of triangles (N, 3, 3) have the same sides, and none very short."""
    sides_a, sides_b = (np.linalg.norm(x - np.roll(x, 1, axis=1), axis=2) for x in (a, b))
    return ((np.abs(sides_a - sides_b) < tolerance) & (sides_a > tolerance)).all(1)
