"""Point-to-plane ICP of a frame against the map's surfaces, whichever way they were seen from.

A camera that faces away from the mapped route shares no view with a keyframe, and the Gaussians
render poorly from behind. The walls are still where they were.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cbknn_slam_core.alignment.observability import Observability
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.estimation.kalman import Belief, Measurement, diagonal
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.recognition import thresholds
from cbknn_slam_core.recognition.matching import nearby

if TYPE_CHECKING:
    from scipy.spatial import cKDTree

_NEIGHBOURS = 8
_REACHES = (1.0, 1.0, 0.6, 0.6, 0.35, 0.2, 0.2)
"""For each iteration, as a share of the first reach."""


@dataclass(frozen=True)
class _Surface:
    points: np.ndarray
    normals: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, image: Pyramid) -> "_Surface":
        parts = [image.surface_points(), *(_contour(image, side) for side in (-1, 1))]
        points, normals = map(np.concatenate, zip(*parts, strict=True))
        metres, quadratic = thresholds.SURFACE_NOISE
        return cls(points, normals, metres**2 + (quadratic * points[:, 2] ** 2) ** 2)

    def moved(self, T: np.ndarray) -> "_Surface":
        return _Surface(se3.transform(T, self.points), self.normals @ T[:3, :3].T, self.variances)

    def __getitem__(self, chosen: np.ndarray) -> "_Surface":
        return _Surface(self.points[chosen], self.normals[chosen], self.variances[chosen])


class ScanMatcher:
    """For a map that does not change meanwhile."""

    def __init__(self, map: Map) -> None:
        self._map = map
        self._keyframes: dict[int, _Surface] = {}
        self._centre = np.full(3, np.inf)
        self._cloud: tuple[_Surface, cKDTree] | None = None

    def refine(
        self, image: Pyramid, pose: np.ndarray, covariance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The pose and its covariance, as a twist in the world. None if too little matches."""
        if not np.linalg.norm(pose[:3, 3] - self._centre) < thresholds.SCAN_RANGE / 4:
            self._gather(pose)
        scan, prior = _Surface.of(image), se3.moved_covariance(se3.inverse(pose), covariance)
        if self._cloud is None or not len(scan.points):
            return None
        start = np.zeros(6)
        if len(starts := _starts(pose, prior)) > 1:
            sparse = scan[np.arange(0, len(scan.points), 3)]
            tries = [self._descend(sparse, pose, prior, each, image) for each in starts]
            start = max(tries, key=lambda each: each[1])[0].mean
        belief, share = self._descend(scan, pose, prior, start, image)
        if share < thresholds.SCAN_INLIERS:
            return None
        return pose @ se3.exp(belief.mean), se3.moved_covariance(pose, belief.covariance)

    def _descend(
        self, scan: _Surface, pose: np.ndarray, prior: np.ndarray, start: np.ndarray, image: Pyramid
    ) -> tuple[Belief, float]:
        """An iterated Kalman update of the pose's correction, within an ever smaller reach."""
        deviations, belief, share = np.sqrt(np.diag(prior).clip(0)), Belief(start, prior), 0.0
        spread = deviations[:3].max() + deviations[3:].max() * scan.points[:, 2]
        for part in _REACHES:
            reach = np.minimum(3 * spread, thresholds.SCAN_REACH[1]) * part
            reach = reach.clip(min=thresholds.SCAN_REACH[0]) + 2 * np.sqrt(scan.variances)
            step, share = self._measure(scan, pose @ se3.exp(belief.mean), reach, image)
            whole = replace(step, value=step.value + step.jacobian @ belief.mean)
            belief, _ = Belief(np.zeros(6), prior).given(whole)
        return belief, share

    def _measure(
        self, scan: _Surface, pose: np.ndarray, reach: np.ndarray, image: Pyramid
    ) -> tuple[Measurement, float]:
        """One Gauss-Newton step, and the share of the upright surfaces that fit."""
        assert self._cloud is not None
        (cloud, tree), placed = self._cloud, scan.moved(pose)
        distances, near = tree.query(placed.points, _NEIGHBOURS, distance_upper_bound=reach.max())
        near = near.clip(max=tree.n - 1)
        facing = np.einsum("nkj,nj->nk", cloud.normals[near], placed.normals)
        usable = (distances < reach[:, None]) & (facing > thresholds.SCAN_FACING)
        matched = usable.any(axis=1)
        theirs = cloud[near[np.arange(len(near)), usable.argmax(axis=1)][matched]].moved(
            se3.inverse(pose)
        )
        ours = scan[matched]
        errors = np.sum(theirs.normals * (ours.points - theirs.points), axis=1)
        variances = ours.variances + theirs.variances
        weights = 1 / (variances + errors**2 * (2 * np.sqrt(variances) / reach[matched]) ** 2)
        rows, own_rows = (
            np.c_[n, np.cross(ours.points, n)] for n in (theirs.normals, ours.normals)
        )
        information, shared = ((weights * rows.T) @ each for each in (rows, own_rows))
        signal = (shared + shared.T) / 2
        # The scatter is that of the weights: the map's own errors do not show in the residuals.
        seen = Observability.of(
            information,
            information - signal,
            thresholds.SCAN_SCATTER * information,
            image.typical_depth,
        )
        pull = -seen.directions.T @ (rows.T @ (weights * errors))
        step = np.linalg.solve(seen.directions.T @ information @ seen.directions, pull)
        noise = seen.row_covariance + seen.rows @ diagonal(*thresholds.SCAN_BIAS) @ seen.rows.T
        upright = (
            np.abs(placed.normals[:, 2]) < 0.7 if self._map.levelled else np.ones_like(matched)
        )
        fitting = upright[matched] & (errors**2 < 4 * variances)
        return Measurement(seen.rows, step, noise), fitting.sum() / max(
            upright.sum(), len(upright) / 4
        )

    def _surface_of(self, id: int) -> _Surface:
        pyramid = Pyramid.of_image(self._map.backend, self._map.keyframes[id].image)
        return _Surface.of(pyramid.as_reference(self._map.backend, pyramid.levels - 1))

    def _gather(self, pose: np.ndarray) -> None:
        """Of each voxel and side, the point that was seen from nearest."""
        map, self._centre, self._cloud = self._map, pose[:3, 3], None
        ids = nearby(map.snapshot, map.snapshot.ids(), pose, thresholds.SCAN_RANGE)
        self._keyframes = {
            id: self._keyframes.get(id) or self._surface_of(id)
            for id in ids[: thresholds.SCAN_KEYFRAMES]
        }
        parts = [part.moved(map.graph.poses[id]) for id, part in self._keyframes.items()]
        if not sum(len(part.points) for part in parts):
            return
        cloud = _Surface(*(np.concatenate([vars(p)[k] for p in parts]) for k in vars(parts[0])))
        cloud = cloud[np.argsort(cloud.variances, kind="stable")]
        cells = np.floor((cloud.points - self._centre) / thresholds.SCAN_VOXEL).astype(np.int64)
        side = np.c_[cloud.normals, -cloud.normals].argmax(axis=1)
        cloud = cloud[np.unique(8 * cells @ (1, 1 << 12, 1 << 24) + side, return_index=True)[1]]
        from scipy.spatial import cKDTree  # slow to import, and most runs never come here

        self._cloud = cloud, cKDTree(cloud.points)


def _contour(image: Pyramid, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Left or right occluding edges, whose normals are square to the ray. They place door frames
    and furniture legs, which are too thin to have a surface."""
    camera, depth = image.cameras[image.check_level], image.texels(image.check_level)[..., 1]
    pixels, jump = thresholds.SCAN_CONTOUR
    window = np.zeros((1, 2 * pixels + 1), np.uint8)
    window[0, pixels + side :: side] = 1
    beside = cv2.erode(np.where(depth > 0, depth, np.inf), window, borderValue=0)
    v, u = np.nonzero((depth > 0) & (beside > depth + jump))
    points = camera.backproject(u, v, depth[v, u].astype(float))
    normals = side * np.cross([0, 1, 0], points)
    return points, normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _starts(pose: np.ndarray, prior: np.ndarray) -> list[np.ndarray]:
    """Corrections to start from: sideways and turned, as far as the prior reaches."""
    (metres, radians), up = thresholds.SCAN_STARTS, pose[2, :3]
    sideways = np.cross(up, [0, 0, 1])
    shifts = (0, -1, 1) if sideways @ prior[:3, :3] @ sideways > (metres / 3) ** 2 else (0,)
    turns = (0, -1, 1) if up @ prior[3:, 3:] @ up > (radians / 3) ** 2 else (0,)
    return [np.r_[a * metres * sideways, b * radians * up] for a in shifts for b in turns]
