"""Telling the room from what moves in it, on one coarse level of the pyramid.

A mover is first seen where the map or a recent frame saw free space. The label spreads over its
depth segment, follows it from frame to frame, and ends when it has stood still for a while.
"""

import itertools
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.alignment import thresholds
from cbknn_slam_core.alignment.aligner import Reference
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.witness import Witness, disc

_NEVER = -np.inf


@dataclass(frozen=True)
class Movers:
    """One frame's verdict."""

    witness: Witness
    stamp: float
    moved_at: np.ndarray | None = None
    """(H, W) when each mover was last seen to move."""
    released: bool = False


class MoverDetector:
    def __init__(self) -> None:
        self._witnesses: deque[Movers] = deque(maxlen=thresholds.WITNESSES)
        self._last: Movers | None = None
        self._settled: Witness | None = None
        """The last frame that took something for part of the room, which older views deny."""
        self._map: tuple[Reference, Witness] | None = None

    def expected(self, image: Pyramid) -> np.ndarray | None:
        """Where the last frame's movers are now, before the pose is known."""
        last = self._last
        if last is None or last.witness.moving is None:
            return None
        depth, reach = image.texels(image.check_level)[..., 1], disc(thresholds.MOVER_REACH)
        if depth.shape != last.witness.depth.shape:
            return None
        moving, before = last.witness.moving, last.witness.depth
        nearest = cv2.erode(np.where(moving, before, np.inf), reach)
        farthest = cv2.dilate(np.where(moving, before, 0), reach)
        step = thresholds.MOVER_STEP
        return (depth > nearest - step) & (depth < farthest + step)

    def detect(
        self,
        image: Pyramid,
        T_odom_camera: np.ndarray,
        stamp: float,
        map_view: Reference | None,
        suspects: np.ndarray | None = None,
    ) -> Movers:
        """`suspects` are pixels that were found to move by other means."""
        now = Witness.of(image, T_odom_camera)
        if self._last and self._last.witness.camera != now.camera:
            self.forget()
        recent = [
            self._witnesses[i].witness for i in {0, len(self._witnesses) - 1} if self._witnesses
        ]
        background = [*recent, *self._map_witness(map_view)]
        intruders, inherited = now.intruders(background), self._inherited(now)
        if suspects is None and intruders is None and inherited is None:
            return Movers(now, stamp)
        nothing = np.zeros(now.depth.shape, bool)
        # What has settled is missing from the tracker's keyframe, and so is suspected for ever.
        still = self._settled.agrees(now, with_movers=False)[0] if self._settled else nothing
        suspects = nothing if suspects is None else suspects & ~still
        intruders = nothing if intruders is None else intruders
        inherited = np.full(nothing.shape, _NEVER) if inherited is None else inherited
        for witness in background:
            still = still | (witness.agrees(now, with_movers=False)[0] & ~suspects)
        return self._labelled(now, stamp, intruders | suspects, still, inherited, suspects)

    def remember(self, movers: Movers, posed: bool) -> None:
        self._last, newest = movers, self._witnesses[-1].stamp if self._witnesses else _NEVER
        if posed and movers.stamp - newest >= thresholds.WITNESS_SECONDS:
            self._witnesses.append(movers)
        if posed and movers.released:
            self._settled = movers.witness

    def forget(self) -> None:
        self._witnesses.clear()
        self._last = self._settled = self._map = None

    def _map_witness(self, view: Reference | None) -> list[Witness]:
        if view is None:
            return []
        if self._map is None or self._map[0] is not view:
            self._map = view, Witness.of(view.pyramid, view.T_world_reference)
        return [self._map[1]]

    def _inherited(self, now: Witness) -> np.ndarray | None:
        last = self._last
        if last is None or last.moved_at is None or last.witness.moving is None:
            return None
        continued = now.continues(last.witness)
        found = (continued & last.witness.moving).any()
        return np.where(continued, last.moved_at, _NEVER) if found else None

    def _labelled(
        self,
        now: Witness,
        stamp: float,
        intruders: np.ndarray,
        still: np.ndarray,
        inherited: np.ndarray,
        suspects: np.ndarray,
    ) -> Movers:
        moved_at, released = np.full(still.shape, _NEVER), False
        older = [w for w in self._witnesses if stamp - w.stamp >= thresholds.WITNESS_SECONDS]
        same, changed = (
            older[-1].witness.agrees(now, with_movers=True) if older else (still, intruders)
        )
        same, changed = same & ~suspects, changed | suspects
        for segment in now.segments(~still, intruders | (inherited > _NEVER)):
            since, agreeing, differing = (
                inherited[segment].max(),
                same[segment].sum(),
                changed[segment].sum(),
            )
            compared = max(agreeing + differing, segment.sum() / 3)
            if since == _NEVER or differing > thresholds.CHANGED_SHARE * compared:
                since = stamp
            mistaken = (
                agreeing > thresholds.STILL_SHARE * compared
                and intruders[segment].mean() < thresholds.SEED_SHARE
            )
            if stamp - since < thresholds.SETTLING_SECONDS and not mistaken:
                moved_at[segment] = since
            else:
                released = True
        # The segments lack their rims.
        moved_at = np.where(still | (now.depth == 0), _NEVER, now.spread(moved_at))
        return Movers(now.with_moving(moved_at > _NEVER), stamp, moved_at, released)


def person_sized(
    image: Pyramid, T_ground_camera: np.ndarray | None, nearest: bool = False
) -> np.ndarray:
    """The segments that stand apart and are narrow enough to walk off by themselves; or only the
    `nearest` of those that are large enough to drag the pose."""
    now = Witness.of(image, np.eye(4) if T_ground_camera is None else T_ground_camera)
    upright = now.depth > 0
    if T_ground_camera is not None:
        upright[upright] = now.points(upright)[:, 2] > thresholds.FLOOR_MARGIN
    across = [0, 2] if T_ground_camera is None else [0, 1]

    def is_narrow(segment: np.ndarray) -> bool:
        low, high = np.percentile(now.points(segment)[:, across], [2, 98], axis=0)
        return bool(np.hypot(*(high - low)) < thresholds.MOVER_WIDTH)

    segments: Iterable[np.ndarray] = now.segments(upright, upright)
    if nearest:
        least = thresholds.DRAGGING_SHARE * upright.size
        large = (segment for segment in segments if np.count_nonzero(segment) > least)
        segments = sorted(large, key=lambda segment: now.depth[segment].mean())
    found = list(itertools.islice(filter(is_narrow, segments), 1 if nearest else None))
    if not found:
        return np.zeros_like(upright)
    union = np.any(found, axis=0)
    return now.spread(np.where(union, 0, _NEVER)) > _NEVER
