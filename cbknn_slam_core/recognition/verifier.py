"""Where a jump of the pose is accepted: a loop, the joining of a segment, or a relocalisation."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition import thresholds
from cbknn_slam_core.recognition.matching import Match

_LEAST_COVARIANCE = diagonal(*thresholds.LEAST_DEVIATION)


@dataclass(frozen=True)
class PoseBelief:
    """Where the estimator puts the camera. Covariances are of twists in the world frame."""

    stamp: float
    T_world_camera: np.ndarray
    covariance: np.ndarray | None
    """Relative to the keyframes nearby. None if the camera may be anywhere."""
    lost: bool = False
    """Tracking broke, so that the covariance rests on a guess of the speed."""
    path_covariance: Callable[[int], np.ndarray | None] = lambda _: np.zeros((6, 6))
    """Of another keyframe relative to those. None if no edge leads there."""

    @property
    def is_sharp(self) -> bool:
        if self.covariance is None:
            return False
        in_camera = se3.moved_covariance(se3.inverse(self.T_world_camera), self.covariance)
        return bool(np.diag(in_camera)[:3].max() < thresholds.SEARCH_RADIUS**2)

    def allows(self, keyframe: int, T_world_camera: np.ndarray, slip: float = 0.0) -> bool:
        """Whether drift, and these metres of deviation, could explain the jump. If not, the place
        is a look-alike."""
        if self.covariance is None or (path := self.path_covariance(keyframe)) is None:
            return True
        T_camera_world = se3.inverse(self.T_world_camera)
        jump = se3.log(T_camera_world @ T_world_camera)
        spread = se3.moved_covariance(T_camera_world, self.covariance + path) + _LEAST_COVARIANCE
        spread += diagonal(slip, 0)
        return bool(jump @ np.linalg.solve(spread, jump) < thresholds.MAX_DEVIATIONS**2)


@dataclass
class _Hypothesis:
    T_measured_believed: np.ndarray
    """The correction of the world frame."""
    since: float
    support: int = 0
    misses: int = 0


class Verifier:
    def __init__(self, confirmations: int = thresholds.CONFIRMATIONS) -> None:
        self._confirmations = confirmations
        self._hypothesis: _Hypothesis | None = None
        self._refuted: deque[tuple[int, np.ndarray]] = deque(maxlen=16)
        self._judged = 0

    def expected(self, T_believed: np.ndarray) -> np.ndarray | None:
        """Where the camera is if the jump that awaits confirmation is right."""
        return self._hypothesis.T_measured_believed @ T_believed if self._hypothesis else None

    def refute(self, T_measured_believed: np.ndarray) -> None:
        self._refuted.append((self._judged + thresholds.REFUTED_KEYFRAMES, T_measured_believed))

    def judge(
        self, snapshot: MapSnapshot, belief: PoseBelief, matches: Sequence[Match]
    ) -> Match | None:
        """Call it for consecutive keyframes. Returns the match once it is to be believed."""
        believed = belief.T_world_camera
        self._judged += 1
        refuted = [wrong @ believed for until, wrong in self._refuted if self._judged < until]
        poses = {match: match.T_world_camera(snapshot) for match in matches}
        matches = [
            match
            for match, pose in poses.items()
            if not any(_same_place(wrong, pose) for wrong in refuted)
        ]
        allowed = [match for match in matches if belief.allows(match.keyframe, poses[match])]
        slipped = [
            match
            for match in matches
            if belief.allows(match.keyframe, poses[match], thresholds.UNSEEN_SLIP)
        ]
        best = _unambiguous(snapshot, allowed or slipped or (matches if belief.lost else []))
        if (hypothesis := self._follow(belief, poses[best] if best else None)) is None:
            return None
        assert best is not None
        if slipped and not allowed:
            accepted = hypothesis.support >= thresholds.SLIP_CONFIRMATIONS
        elif not allowed:
            accepted = belief.stamp - hypothesis.since > thresholds.OVERRULING_SECONDS
        else:
            small = belief.covariance is not None and not is_jump(believed, poses[best])
            accepted = small or hypothesis.support >= self._confirmations
        if accepted:
            self._hypothesis = None
        return best if accepted else None

    def _follow(self, belief: PoseBelief, measured: np.ndarray | None) -> _Hypothesis | None:
        hypothesis, believed = self._hypothesis, belief.T_world_camera
        if measured is None:
            if hypothesis is not None:
                hypothesis.misses += 1
                self._hypothesis = (
                    hypothesis if hypothesis.misses <= thresholds.MAX_MISSES else None
                )
            return None
        if not (hypothesis and _same_place(hypothesis.T_measured_believed @ believed, measured)):
            hypothesis = self._hypothesis = _Hypothesis(np.eye(4), belief.stamp)
        hypothesis.T_measured_believed = measured @ se3.inverse(believed)
        hypothesis.support, hypothesis.misses = hypothesis.support + 1, 0
        return hypothesis


def is_jump(T_believed: np.ndarray, T_measured: np.ndarray) -> bool:
    change = se3.inverse(T_believed) @ T_measured
    metres, radians = thresholds.JUMP
    return bool(se3.distance(change) > metres or se3.angle(change) > radians)


def _same_place(a: np.ndarray, b: np.ndarray) -> bool:
    change, limit = se3.inverse(a) @ b, thresholds.SAME_PLACE
    return bool(se3.distance(change) < limit and se3.angle(change) < limit)


def _unambiguous(snapshot: MapSnapshot, matches: Sequence[Match]) -> Match | None:
    """The best match in the oldest segment, unless a rival there tells another story."""
    if not matches:
        return None
    segment = min(snapshot.segments[match.keyframe] for match in matches)
    rivals = [match for match in matches if snapshot.segments[match.keyframe] == segment]
    best = max(rivals, key=lambda match: match.fit.stats[0].inliers)
    pose = best.T_world_camera(snapshot)
    return (
        best if all(_same_place(pose, each.T_world_camera(snapshot)) for each in rivals) else None
    )
