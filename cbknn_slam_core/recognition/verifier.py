"""Where a jump of the pose is accepted: a loop, the joining of a segment, or a relocalisation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.estimation.thresholds import MAP_ANGLE, MAP_POSITION
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition import thresholds
from cbknn_slam_core.recognition.matching import Match, conflict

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
    surroundings: Sequence[int] = ()
    """The keyframes nearby, the nearest first."""

    @property
    def own_covariance(self) -> np.ndarray | None:
        """Of a twist in the camera frame."""
        if self.covariance is None:
            return None
        return se3.moved_covariance(se3.inverse(self.T_world_camera), self.covariance)

    @property
    def is_sharp(self) -> bool:
        own = self.own_covariance
        return own is not None and bool(np.diag(own)[:3].max() < thresholds.SEARCH_RADIUS**2)

    def narrows_down(self, keyframe: int) -> bool:
        """Whether it tells this keyframe's room from the next one."""
        if self.covariance is None or (path := self.path_covariance(keyframe)) is None:
            return False
        return replace(self, covariance=self.covariance + path).is_sharp

    def allows(self, keyframe: int, T_world_camera: np.ndarray, slip: float = 0.0) -> bool:
        """Whether drift, plus a `slip` of this deviation in metres, could explain the jump. If not,
        the place is a look-alike."""
        slack = _LEAST_COVARIANCE + diagonal(slip, 0)
        return self._deviations(keyframe, T_world_camera, slack) < thresholds.MAX_DEVIATIONS

    def expects(self, keyframe: int, T_world_camera: np.ndarray, levelled: bool) -> bool:
        """Whether the pose is within three deviations, with no allowance for unknown errors. In a
        `levelled` map only the directions in which furniture moves are judged."""
        up = self.T_world_camera[2, :3]
        vertical = np.outer(up, up)
        slack = diagonal(MAP_POSITION, MAP_ANGLE)
        slack[:3, :3] += levelled * vertical
        slack[3:, 3:] += levelled * (np.eye(3) - vertical)
        return self._deviations(keyframe, T_world_camera, slack) < 3

    def _deviations(self, keyframe: int, T_world_camera: np.ndarray, slack: np.ndarray) -> float:
        if self.covariance is None or (path := self.path_covariance(keyframe)) is None:
            return 0.0
        T_camera_world = se3.inverse(self.T_world_camera)
        jump = se3.log(T_camera_world @ T_world_camera)
        spread = se3.moved_covariance(T_camera_world, self.covariance + path) + slack
        return math.sqrt(max(jump @ np.linalg.solve(spread, jump), 0))


@dataclass
class _Hypothesis:
    T_measured_believed: np.ndarray
    """The correction of the world frame."""
    since: float
    last_seen: float


class Verifier:
    def __init__(self, confirming_seconds: float = thresholds.CONFIRMING_SECONDS) -> None:
        self._confirming_seconds = confirming_seconds
        self._hypothesis: _Hypothesis | None = None

    def expected(self, T_believed: np.ndarray) -> np.ndarray | None:
        """Where the camera is if the jump that awaits confirmation is right."""
        return self._hypothesis.T_measured_believed @ T_believed if self._hypothesis else None

    def judge(
        self, snapshot: MapSnapshot, belief: PoseBelief, matches: Sequence[Match]
    ) -> Match | None:
        """Call it for consecutive views. Returns the match once it is to be believed."""
        waits = {match: self._seconds_needed(snapshot, belief, match) for match in matches}
        wait = min(waits.values(), default=math.inf)
        best = _unambiguous(snapshot, [x for x in matches if waits[x] == wait < math.inf])
        stamp, believed, hypothesis = belief.stamp, belief.T_world_camera, self._hypothesis
        if best is None:
            if hypothesis and abs(stamp - hypothesis.last_seen) > 2 * self._confirming_seconds:
                self._hypothesis = None
            return None
        measured, since = best.T_world_camera(snapshot), stamp
        if hypothesis and _same_place(hypothesis.T_measured_believed @ believed, measured):
            since = min(hypothesis.since, stamp)
        small = belief.covariance is not None and not is_jump(believed, measured)
        if (small and wait == self._confirming_seconds) or stamp - since >= wait:
            self._hypothesis = None
            return best
        self._hypothesis = _Hypothesis(measured @ se3.inverse(believed), since, stamp)
        return None

    def _seconds_needed(self, snapshot: MapSnapshot, belief: PoseBelief, match: Match) -> float:
        """The less likely a jump is, the longer views must agree on it."""
        if match.anonymous and not belief.narrows_down(match.keyframe):
            return math.inf
        believed, measured = belief.T_world_camera, match.T_world_camera(snapshot)
        allowed = belief.allows(match.keyframe, measured)
        if not (allowed or belief.allows(match.keyframe, measured, thresholds.UNSEEN_SLIP)):
            return thresholds.OVERRULING_SECONDS if belief.lost else math.inf
        refuted = (x.correction(snapshot.poses) @ believed for x in snapshot.loops if not x.on)
        if is_jump(believed, measured) and any(_same_place(x, measured) for x in refuted):
            return thresholds.OVERRULING_SECONDS
        if _joins_another_room(snapshot, belief, match):
            return thresholds.OVERRULING_SECONDS
        return self._confirming_seconds if allowed else thresholds.SLIP_SECONDS


def is_jump(T_believed: np.ndarray, T_measured: np.ndarray) -> bool:
    return not se3.within(T_believed, T_measured, *thresholds.JUMP)


def _joins_another_room(snapshot: MapSnapshot, belief: PoseBelief, match: Match) -> bool:
    ours, segment = belief.surroundings, snapshot.segments[match.keyframe]
    if not ours or snapshot.segments[ours[0]] == segment:
        return False
    correction = match.T_world_camera(snapshot) @ se3.inverse(belief.T_world_camera)
    return conflict(snapshot, ours, snapshot.ids(segment), correction) > thresholds.MOVED_SHARE


def _same_place(a: np.ndarray, b: np.ndarray) -> bool:
    return se3.within(a, b, thresholds.SAME_PLACE, thresholds.SAME_PLACE)


def _unambiguous(snapshot: MapSnapshot, matches: Sequence[Match]) -> Match | None:
    """The best match in the oldest segment, unless another match there gives a different place."""
    if not matches:
        return None
    segment = min(snapshot.segments[match.keyframe] for match in matches)
    rivals = [match for match in matches if snapshot.segments[match.keyframe] == segment]
    best = max(rivals, key=lambda match: match.fit.stats[0].inliers)
    pose = best.T_world_camera(snapshot)
    return (
        best if all(_same_place(pose, each.T_world_camera(snapshot)) for each in rivals) else None
    )
