"""Which way is up, from depth images and their poses alone.

One view seldom tells a floor from a wall: the camera may be on its side. So every direction that
surfaces face is a candidate, and weak cues multiply its odds. The cues' weights are rounded
from a logistic regression on real and synthetic rooms, with the camera turned all four ways.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

SAME_DIRECTION = np.cos(np.radians(15))
_SURE = 0.9
NORMAL_NOISE = np.radians(5)
_SAMPLES_ACROSS = 80
_MAX_SAMPLES = 4000
_RANGE = 5.0
_FEW = 0.01
"""A share of the samples that may be noise."""
_MAX_PITCH = np.radians(62)
"""A surface that the camera faces more squarely than this cannot be told from a wall."""
_USUAL_PITCH = np.radians(20)
_SWAY = 0.1
"""Radians and metres by which a carried camera rolls and bobs."""
_HIGHEST_CAMERA = 2.0
_LOWEST_FURNITURE = 0.3
_IMAGE_TOPS = np.array([[0.0, -1, 0], [1, 0, 0], [0, 1, 0], [-1, 0, 0]])
"""The side of the image that is uppermost, for each hold: upright, on one side, upside down, and on
the other side."""
_ODDS_OF_HOLDS = np.array([10, 1, 1, 1])


@dataclass(frozen=True)
class Samples:
    """Points (N, 3) on a coarse lattice of an image's pixels, and normals that face the camera."""

    points: np.ndarray
    normals: np.ndarray
    lattice: int
    """How many there would be if every pixel had depth."""

    @classmethod
    def of(cls, depth: np.ndarray, camera: Camera) -> "Samples":
        stride = max(1, max(depth.shape) // _SAMPLES_ACROSS)
        v, u = np.mgrid[: camera.height : stride, : camera.width : stride]
        z = depth[::stride, ::stride]
        points = camera.backproject(u, v, np.where((z > 0) & (z < _RANGE), z, np.nan))
        down, right = points[4:, 2:-2] - points[:-4, 2:-2], points[2:-2, 4:] - points[2:-2, :-4]
        normals = np.cross(down, right).reshape(-1, 3)
        lengths, points = np.linalg.norm(normals, axis=1), points[2:-2, 2:-2].reshape(-1, 3)
        known = np.isfinite(lengths + points[:, 2])
        normals = normals[known] / lengths[known, None]
        return cls(points[known].astype(np.float32), normals.astype(np.float32), z.size)

    def shows_ground(self, up: np.ndarray) -> bool:
        """Whether a floor or a table faces this way, and is seen at a slant."""
        facing = np.count_nonzero(self.normals @ up > SAME_DIRECTION)
        return bool(facing >= 4 * _FEW * self.lattice and abs(up[2]) < np.sin(_MAX_PITCH))


@dataclass(frozen=True)
class _Scene:
    """The samples of all views, in the world frame."""

    points: np.ndarray
    normals: np.ndarray
    cameras: np.ndarray
    """Where each point was seen from."""

    @classmethod
    def of(cls, views: Sequence[Samples], poses: np.ndarray) -> "_Scene":
        step = sum(len(view.points) for view in views) // _MAX_SAMPLES | 1  # odd: varies the column
        posed = list(zip(views, poses, strict=True))
        points = [se3.transform(T, view.points[::step]) for view, T in posed]
        normals = [view.normals[::step] @ T[:3, :3].T for view, T in posed]
        cameras = np.repeat(poses[:, :3, 3], list(map(len, points)), axis=0)
        return cls(np.vstack(points), np.vstack(normals), cameras)

    def odds(self, up: np.ndarray) -> float:
        """Much of a room faces up, and the rest is plumb. Furniture stands on the floor and does
        not hang from the ceiling, and nothing lies far below the camera."""
        cosines = self.normals @ up
        facing = np.mean(cosines > SAME_DIRECTION) + 2 * _FEW
        square = np.mean(_likeness(np.abs(cosines)) + _likeness(np.sqrt(np.abs(1 - cosines**2))))
        standing = (self.raised(up) + _FEW / 2) / (self.raised(-up) + _FEW / 2)
        deep = min(np.mean((self.cameras - self.points) @ up > _HIGHEST_CAMERA) / (3 * _FEW), 1)
        return float(facing**1.2 * standing**0.8 * np.exp(6 * square - 5 * deep))

    def raised(self, up: np.ndarray) -> float:
        """The share of the samples that face up from well above the floor, as tables do. That is
        the lowest level surface, unless other things reach far below it."""
        heights = self.points @ up
        if not len(tops := np.sort(heights[self.normals @ up > SAME_DIRECTION])):
            return 0.0
        few = int(_FEW * len(heights))
        floor = min(tops[len(tops) // 10], np.partition(heights, few)[few] + _LOWEST_FURNITURE)
        return float(np.count_nonzero(tops > floor + _LOWEST_FURNITURE) / len(heights))


@dataclass(frozen=True)
class Vertical:
    up: np.ndarray
    """The likeliest direction, in the frame of the poses."""
    sure: bool
    """A floor or a table faces that way, and all other directions together are unlikely."""


def find_vertical(views: Sequence[Samples], poses: np.ndarray) -> Vertical | None:
    """`poses` (N, 4, 4) are the views' T_world_camera. None if they show no flat surface."""
    scene, rotations = _Scene.of(views, poses), poses[:, :3, :3]
    if not (faces := _faces(scene.normals)):
        return None
    candidates = _candidates(faces, rotations)
    holds = np.array([_odds_of_carrying(up, poses) for up in candidates])
    odds = holds.sum(axis=1) * [scene.odds(up) for up in candidates]
    best = int(np.argmax(odds))
    up = candidates[best]
    shown = any(view.shows_ground(up @ R) for view, R in zip(views, rotations, strict=True))
    # An upright camera sees the like of a turned one's floor in a lone wall, or a bare ceiling.
    cornered, furnished = len(faces) > 1, scene.raised(up) > 2 * max(scene.raised(-up), _FEW)
    proven = (True, cornered, furnished, cornered)[int(np.argmax(holds[best]))]
    return Vertical(up, bool(shown and proven and odds[best] > _SURE * odds.sum()))


def _faces(normals: np.ndarray) -> list[np.ndarray]:
    """The directions that many surfaces face, the commonest first. They are found by mean shift
    on the normals: a plane fitted through two unequal desks would tilt."""
    faces: list[np.ndarray] = []
    least = _FEW * len(normals)
    while len(normals) > least and len(faces) < 6:
        seeds = normals[:: len(normals) // 64 + 1]
        face = seeds[np.argmax((seeds @ normals.T > np.cos(2 * NORMAL_NOISE)).sum(axis=1))]
        near = normals[normals @ face > np.cos(5 * NORMAL_NOISE)]
        for _ in range(10):
            face = _likeness(near @ face) @ near
            face /= np.linalg.norm(face)
        cosines = normals @ face
        if np.count_nonzero(cosines > SAME_DIRECTION) <= least:
            break
        faces.append(face)
        normals = normals[cosines < np.cos(5 * NORMAL_NOISE)]
    return faces


def _candidates(faces: list[np.ndarray], rotations: np.ndarray) -> list[np.ndarray]:
    """The faces; and where up would be if the commonest were a ceiling, or a wall."""
    main, image_axes = faces[0], rotations.mean(axis=0).T[:2]
    axes = [main, *np.cross(main, np.array([*faces[1:], *image_axes]))]
    unseen = [axis / length for axis in axes if (length := np.linalg.norm(axis)) > 0.5]
    candidates = list(faces)
    for up in [sign * axis for axis in unseen for sign in (1, -1)]:
        if (np.array(candidates) @ up).max() < SAME_DIRECTION:
            candidates.append(up)
    return candidates


def _odds_of_carrying(up: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """For each hold. A camera is carried with an edge of its image level, looks a little down, and
    turns and travels far more than it tilts and climbs."""
    ups = up @ poses[:, :3, :3]
    tops = ups @ _IMAGE_TOPS.T
    roll, pitch = np.roll(tops, 1, axis=1), np.arctan2(-ups[:, 2:], tops)
    rolled = np.log1p((roll / _SWAY) ** 2).mean(axis=0)
    pitched = np.log1p(((pitch - _USUAL_PITCH) / (2 * _USUAL_PITCH)) ** 2).mean(axis=0)
    variances = np.array([ups.var(axis=0).sum(), (poses[:, :3, 3] @ up).var()])
    unsteady = np.log1p(variances / _SWAY**2).sum()
    return _ODDS_OF_HOLDS * np.exp(-rolled - 3 * pitched - 2.5 * unsteady)


def _likeness(cosines: np.ndarray) -> np.ndarray:
    return np.exp((cosines - 1) / NORMAL_NOISE**2)
