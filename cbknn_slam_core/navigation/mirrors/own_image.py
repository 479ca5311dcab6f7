"""The robot in a mirror: as far behind the glass as it stands before it, wherever it stands."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.navigation.evidence import View
from cbknn_slam_core.navigation.mirrors import thresholds as limit
from cbknn_slam_core.navigation.mirrors.glass import Glass, margin
from cbknn_slam_core.navigation.mirrors.opening import rays_of
from cbknn_slam_core.navigation.mirrors.outline import Figure
from cbknn_slam_core.navigation.mirrors.thresholds import BODY_BAND, BODY_RADIUS, REACH
from cbknn_slam_core.navigation.thresholds import LEAST_PIXELS


@dataclass(frozen=True)
class Meeting:
    """The mirror that there would be, were a figure the robot."""

    glass: Glass
    base: np.ndarray
    width: float
    slack: float

    @classmethod
    def of(cls, figure: Figure, T_world_camera: np.ndarray, base: np.ndarray) -> "Meeting":
        x, y = way = se3.transform(T_world_camera, figure.front[None])[0, :2] - base
        middle = base + way / 2 * (1 + figure.width / 2 / max(np.hypot(x, y), figure.width))
        return cls(Glass(middle, np.arctan2(y, x)), base, figure.width, figure.slack / 2)


def same_mirror(meeting: Meeting, others: Iterable[Meeting]) -> tuple[Glass, int]:
    """The plane of those that agree with it, and at how many distances they were. Distances count
    as two only if a thing that stood still could not have agreed at both."""
    glass, agreeing = meeting.glass, [meeting]
    for other in others:
        if np.cos(other.glass.angle - glass.angle) > np.cos(limit.SAME_ANGLE):
            behind, along = np.abs(glass.local(other.glass.origin))
            alike = 2 / 3 < other.width / meeting.width < 3 / 2
            if alike and behind < meeting.slack + other.slack and along < limit.BODY_RADIUS:
                agreeing.append(other)
    places: list[Meeting] = []
    for each in sorted(agreeing, key=lambda each: each.slack):
        apart = (abs(glass.axes[0] @ (each.base - x.base)) / (each.slack + x.slack) for x in places)
        if min(apart, default=np.inf) > 3:
            places.append(each)
    origins, bases = np.array([(each.glass.origin, each.base) for each in agreeing]).swapaxes(0, 1)
    weights = np.array([each.slack**-2 for each in agreeing])
    x, y = (origins - bases).sum(0)
    moves = np.cov(bases @ glass.axes[0], origins @ glass.axes[0], bias=True, aweights=weights)
    still = abs(moves[0, 1]) <= limit.MOST_DRIFT * moves[0, 0]
    return Glass(np.average(origins, 0, weights), np.arctan2(y, x)), len(places) if still else 1


def is_missing(glass: Glass, view: View) -> tuple[float, bool] | None:
    """Where along the plane the view would see the robot, or whoever holds the camera, and whether
    that place is empty. None if the view cannot tell."""
    eye = view.T_world_camera[:3, 3]
    # A low camera measures no floor behind the base's image, so its own image may have to tell.
    parts = [(eye, limit.CAMERA_RANGE)]
    if view.base is not None:
        parts.insert(0, (np.r_[view.base, eye[2] - view.plane[3] + 2 * BODY_BAND[0]], REACH))
    depth, camera = view.depth()
    for part, reach in parts:
        behind, along = glass.local(part[:2])
        way = part - 2 * behind * np.r_[glass.axes[0], 0] - eye
        point = way @ view.T_world_camera[:3, :3]
        u, v, inside = camera.project(point)
        if not (behind < 0 and inside and point[2] < reach):
            return None
        if measured := depth[int(v + 0.5), int(u + 0.5)]:
            if 0 < measured < point[2] - BODY_RADIUS:
                return None
            return float(along), bool(measured > 0 and not _stands_at(way, glass, view))
    return None


def _stands_at(way: np.ndarray, glass: Glass, view: View) -> bool:
    """Whether anything stands about that far (3,) from the camera, by the world's axes."""
    depth = view.depth()[0]
    inward, left, up = rays_of(view, glass) * depth
    ahead, aside = glass.axes @ way[:2]
    # The image is twice as far off as the plane, and so is its error.
    there = (inward > ahead - BODY_RADIUS) & (inward < ahead + 2 * margin(ahead)) & (depth > 0)
    there &= (np.abs(left - aside) < BODY_RADIUS / 3) & (up + view.plane[3] > BODY_BAND[0])
    return bool((there & (up + view.plane[3] < limit.TOP)).sum() >= LEAST_PIXELS)
