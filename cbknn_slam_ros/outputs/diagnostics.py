"""Says on `/diagnostics` and in the log how the node is doing, and why it has no pose."""

import resource
import time
from collections import deque

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from cbknn_slam_core import Slam
from cbknn_slam_core.frame import SensorReport
from cbknn_slam_ros.inputs import silence
from cbknn_slam_ros.inputs.camera_input import CameraInput
from cbknn_slam_ros.outputs.tf_output import TfOutput
from cbknn_slam_ros.pipeline import Pipeline
from cbknn_slam_ros.runtime.clock import ImageClock, every
from cbknn_slam_ros.runtime.problems import Problems
from cbknn_slam_ros.runtime.worker import Worker

_REPORT_PERIOD = 0.5
_PATIENCE = 5.0
"""Seconds without a pose before the cause is looked for."""
_STALE = 2.0
_LOST = "no pose: return the camera to a mapped place with texture, or publish initialpose"
_DEGRADED = "tracking is weak, or apart from the map: face a mapped place with texture"
_DEGRADED_PATIENCE, _DEGRADED_LOG_PERIOD = 3.0, 120.0
"""Seconds. A robot passes bare walls all day, and its wheels carry it past them."""
_NOT_LEVELLED = (
    "not levelled, so the grid is empty: look round with the floor in view; or supply an IMU or a "
    "mount in TF, and call slam/reset"
)
_OVER_BUDGET = "the map has reached its memory budget, and is losing detail"


class Diagnostics:
    def __init__(
        self,
        node: Node,
        slam: Slam,
        camera: CameraInput,
        pipeline: Pipeline,
        tracking: Worker,
        tf: TfOutput,
        clock: ImageClock,
        problems: Problems,
    ) -> None:
        self._node, self._slam, self._camera, self._pipeline = node, slam, camera, pipeline
        self._tracking, self._tf, self._clock, self._problems = tracking, tf, clock, problems
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._born = time.monotonic()
        self._counts = deque([(self._born, 0, 0)], maxlen=5)
        self._state, self._since = "starting", self._born
        every(node, _REPORT_PERIOD, self._publish)

    def _publish(self) -> None:
        located = self._pipeline.last_located
        pose_age = time.monotonic() - (located.finished if located else self._born)
        state, before = self._current_state(pose_age), self._state
        if state != before:
            self._state, self._since = state, time.monotonic()
        if state == "tracking" and before not in ("tracking", "degraded"):
            self._node.get_logger().info(f"tracking, on {self._slam.device}")
        self._look_for_problems(pose_age)
        problems = self._problems.current()
        level = (
            DiagnosticStatus.OK if state == "tracking" and not problems else DiagnosticStatus.WARN
        )
        if state in ("lost", "no frames") or any(problem.error for problem in problems):
            level = DiagnosticStatus.ERROR
        status = DiagnosticStatus(
            level=level,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: SLAM",
            hardware_id=str(self._slam.device),
            message=" | ".join([state, *(problem.text for problem in problems)]),
            values=[
                KeyValue(key=key, value=value) for key, value in self._values(pose_age).items()
            ],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _current_state(self, pose_age: float) -> str:
        step = self._pipeline.last
        if self._pipeline.paused:
            return "paused"
        if step is None:
            return "starting" if pose_age < _PATIENCE else "no frames"
        return "no frames" if time.monotonic() - step.finished > _STALE else str(step.result.state)

    def _look_for_problems(self, pose_age: float) -> None:
        errors, warnings = [], []
        if self._state != "starting":
            errors.append(self._tf.conflict())
            warnings.append(self._clock.disagreement())
        if self._state == "no frames" and pose_age >= _PATIENCE:
            errors += silence.causes(self._node, self._camera)
        if self._state == "lost":
            errors.append(_LOST)
        if self._state == "degraded" and time.monotonic() - self._since > _DEGRADED_PATIENCE:
            self._problems.report(_DEGRADED, log_period=_DEGRADED_LOG_PERIOD)
        if self._pipeline.last_located and not self._slam.levelled:
            warnings.append(_NOT_LEVELLED)
        if self._slam.statistics().over_budget:
            warnings.append(_OVER_BUDGET)
        for fault in self._sensors().faults:
            self._problems.report_once(fault)
        for text in filter(None, errors):
            self._problems.report(text, error=True)
        for text in filter(None, warnings):
            self._problems.report(text)

    def _sensors(self) -> SensorReport:
        return self._pipeline.last.sensors if self._pipeline.last else SensorReport(used=())

    def _values(self, pose_age: float) -> dict[str, str]:
        self._counts.append((time.monotonic(), self._camera.pairs, self._pipeline.poses))
        seconds, pairs, poses = (
            new - old for new, old in zip(self._counts[-1], self._counts[0], strict=True)
        )
        counts, step, sensors = self._slam.statistics(), self._pipeline.last, self._sensors()
        return {
            "state": self._state,
            "mode": "localisation" if self._slam.localization_only else "mapping",
            "input rate (Hz)": f"{pairs / seconds:.1f}",
            "pose rate (Hz)": f"{poses / seconds:.1f}",
            "pose age (s)": f"{pose_age:.2f}",
            "latency (ms)": f"{step.latency * 1000:.1f}" if step else "",
            "image age (s)": f"{self._clock.lag:.3f}",
            "frames skipped": str(self._tracking.skipped),
            "frames refused": str(self._pipeline.refused),
            "sensors": ", ".join(sensors.used),
            **{name: f"{value:.3g}" for name, value in sensors.errors.items()},
            "sensor faults": " | ".join(sensors.faults),
            "gaussians": str(counts.gaussians),
            "keyframes": str(counts.keyframes),
            "keyframes dropped": str(counts.dropped_keyframes),
            "loops": str(counts.loops),
            "segments": str(counts.segments),
            "map memory (MB)": f"{counts.map_bytes / 1e6:.1f}",
            "peak memory (MB)": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f}",
            "device": str(self._slam.device),
        }
