"""How the odometry frame lies in the map, and how well that is known."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.estimator import Estimator
from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.estimation.prediction import Prediction
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot, OdomAnchor
from cbknn_slam_core.recognition.verifier import PoseBelief
from cbknn_slam_core.tracking.handover import Estimate, MapUpdate, TrackingSession

_EXACT = np.zeros((6, 6))
_MAP_ERROR = diagonal(limits.MAP_POSITION, limits.MAP_ANGLE)


@dataclass(frozen=True)
class MapLink:
    """Covariances are of twists in the world frame."""

    T_world_revised: np.ndarray
    anchor: int | None
    covariance: np.ndarray
    """Relative to the anchor, when the estimator's drift was `drift`."""
    drift: np.ndarray
    anchor_covariance: np.ndarray

    @classmethod
    def of_session(cls, session: TrackingSession, snapshot: MapSnapshot) -> "MapLink":
        if session.odom_anchor is None:
            T_world_revised = session.T_world_odom @ se3.inverse(session.T_revised_odom)
            return cls(T_world_revised, None, _EXACT, session.drift, _EXACT)
        return cls._at(snapshot, session.odom_anchor, session.covariance, session)

    @classmethod
    def of_update(cls, update: MapUpdate) -> "MapLink":
        return cls._at(update.snapshot, update.odom_anchor, update.covariance, update.estimate)

    @classmethod
    def _at(
        cls,
        snapshot: MapSnapshot,
        anchor: OdomAnchor,
        covariance: np.ndarray,
        then: Estimate | TrackingSession,
    ) -> "MapLink":
        of_anchor = snapshot.covariances.get(anchor.anchor, _EXACT)
        T_world_revised = snapshot.T_world_odom(anchor) @ se3.inverse(then.T_revised_odom)
        return cls(T_world_revised, anchor.anchor, covariance, then.drift, of_anchor)

    def moved(self, T_new_old: np.ndarray) -> "MapLink":
        """In another world frame."""
        own, anchors = (
            se3.moved_covariance(T_new_old, each)
            for each in (self.covariance, self.anchor_covariance)
        )
        return MapLink(T_new_old @ self.T_world_revised, self.anchor, own, self.drift, anchors)

    def T_world_odom(self, estimator: Estimator) -> np.ndarray:
        return self.T_world_revised @ estimator.T_revised_odom

    def at_keyframe(self, estimator: Estimator) -> np.ndarray:
        """The covariance of the tracker's keyframe, relative to the anchor."""
        since = estimator.drift - self.drift
        return self.covariance + se3.moved_covariance(self.T_world_odom(estimator), since)

    def belief(self, estimator: Estimator, prediction: Prediction, fused: bool) -> PoseBelief:
        """Of a camera that has lost its place, at a frame that the estimator has `fused` or not."""
        odom, since = estimator.T_odom_camera, estimator.covariance
        if not fused:
            odom, since = prediction.best.T_odom_camera, prediction.covariance
        pose = self.T_world_odom(estimator) @ odom
        covariance = self.at_keyframe(estimator) + se3.moved_covariance(pose, since)
        return PoseBelief(
            prediction.frame.stamp, pose, None if self.anchor is None else covariance, lost=True
        )

    def pose_covariance(self, estimator: Estimator) -> np.ndarray:
        """Of the pose in the map, as a twist in the camera frame."""
        T_camera_world = se3.inverse(self.T_world_odom(estimator) @ estimator.T_odom_camera)
        in_world = self.anchor_covariance + self.at_keyframe(estimator)
        return se3.moved_covariance(T_camera_world, in_world) + estimator.covariance + _MAP_ERROR


def frame_covariance(T_origin_camera: np.ndarray, estimator: Estimator) -> np.ndarray:
    """What the map's own frame adds, as a twist in the camera frame. No loop shows an error of the
    depth's scale, or of the mount that set the first heading, or of the level. All grow with the
    distance from the map's first keyframe."""
    scale, angle = limits.MAP_FRAME[0], max(limits.MAP_FRAME[1], abs(estimator.mount_yaw))
    T_camera_origin = se3.inverse(T_origin_camera)
    turn = diagonal(0, angle)
    turn[3:, 3:] += estimator.tilt_covariance
    at_origin = se3.compose(np.eye(3), T_camera_origin[:3, 3])
    covariance = se3.moved_covariance(at_origin, turn)
    stretch = scale * T_camera_origin[:3, 3]
    covariance[:3, :3] += np.outer(stretch, stretch)
    return covariance
