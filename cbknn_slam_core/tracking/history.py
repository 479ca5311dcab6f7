"""Every tracked frame, kept relative to the keyframes so that it follows their corrections."""

from array import array
from collections import defaultdict

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.map.snapshot import MAP_SEGMENT, MapSnapshot, OdomAnchor
from cbknn_slam_core.tracking.handover import MapUpdate, Standing, TrackingSession


class History:
    """About 100 bytes a frame."""

    def __init__(self) -> None:
        self._frames: dict[TrackingSession, array[float]] = defaultdict(lambda: array("d"))
        self._odom_anchors: dict[TrackingSession, array[float]] = defaultdict(lambda: array("d"))
        self.trained = array("d")

    def add_frame(self, session: TrackingSession, stamp: float, T_odom_camera: np.ndarray) -> None:
        self._frames[session].extend([stamp, *T_odom_camera[:3].ravel().tolist()])

    def add_update(self, update: MapUpdate) -> None:
        if update.standing in (Standing.CONFIRMED, Standing.UNSEEN):
            self._odom_anchors[update.session].extend(_row(update.stamp, update.odom_anchor))
        if update.trained:
            self.trained.append(update.stamp)

    def trajectories(self, snapshot: MapSnapshot) -> dict[int, Trajectory]:
        parts = defaultdict(list, {MAP_SEGMENT: [(np.zeros(0), np.zeros((0, 4, 4)))]})
        for session, frames in self._frames.items():
            rows = np.reshape(frames, (-1, 13))
            segment, poses = self._corrected(session, snapshot, rows[:, 0], _poses(rows))
            parts[segment].append((rows[:, 0], poses))
        return {
            segment: Trajectory(*map(np.concatenate, zip(*pieces, strict=True)))
            for segment, pieces in parts.items()
        }

    def _corrected(
        self,
        session: TrackingSession,
        snapshot: MapSnapshot,
        stamps: np.ndarray,
        T_odom_cameras: np.ndarray,
    ) -> tuple[int, np.ndarray]:
        """Between two keyframes, a frame takes a share of each one's correction."""
        known = self._odom_anchors.get(session) or (
            _row(0, session.odom_anchor) if session.odom_anchor and not session.founds else []
        )
        if not known:
            return session.segment, session.T_world_odom @ T_odom_cameras
        rows = np.reshape(known, (-1, 14))
        anchors = rows[:, 1].astype(int)
        T_world_odoms = snapshot.poses[anchors] @ _poses(rows)
        position = np.interp(stamps, rows[:, 0], np.arange(len(rows)))
        before = T_world_odoms[np.floor(position).astype(int)] @ T_odom_cameras
        after = T_world_odoms[np.ceil(position).astype(int)] @ T_odom_cameras
        step = se3.log(se3.inverse(before) @ after) * (position % 1)[:, None]
        return int(snapshot.segments[anchors[-1]]), before @ se3.exp(step)


def _row(stamp: float, odom_anchor: OdomAnchor) -> list[float]:
    return [stamp, odom_anchor.anchor, *odom_anchor.T_anchor_odom[:3].flat]


def _poses(rows: np.ndarray) -> np.ndarray:
    matrices = rows[:, -12:].reshape(-1, 3, 4)
    return se3.compose(matrices[..., :3], matrices[..., 3])
