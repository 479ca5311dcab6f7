"""Holds the keyframes against the camera's calibration, on a thread of its own."""

from concurrent.futures import Future, ThreadPoolExecutor

from cbknn_slam_core import Camera, Frame
from cbknn_slam_core.alignment.calibration.check import CalibrationCheck
from cbknn_slam_core.alignment.calibration.thresholds import MIN_VIEWS
from cbknn_slam_core.frame import Result
from cbknn_slam_ros.inputs.decoder import HOW_TO_ALIGN

_HOW_TO_CALIBRATE = "calibrate the camera, and have its driver publish that CameraInfo"


class CalibrationWatch:
    """Judges again each time that the views have doubled, so a long run pays next to nothing."""

    def __init__(self) -> None:
        self._judge = ThreadPoolExecutor(1, "calibration")
        self._check: CalibrationCheck | None = None

    def faults(self, frame: Frame, result: Result, camera: Camera) -> list[str]:
        """Those of the latest verdict, once this frame has been taken in."""
        if self._check is None or self._check.camera != camera:
            self._check, self._due = CalibrationCheck(camera), MIN_VIEWS
            self._faults: list[str] = []
            self._verdict: Future[list[str]] | None = None
        self._check.add(frame, result)
        if self._verdict and self._verdict.done():
            self._faults, self._verdict = self._verdict.result(), None
        if self._check.views >= self._due and not self._verdict:
            self._due *= 2
            self._verdict = self._judge.submit(self._check.faults, HOW_TO_ALIGN, _HOW_TO_CALIBRATE)
        return self._faults
