"""What happens to each image pair, on the tracking thread."""

import time
from dataclasses import dataclass, replace

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Header

from cbknn_slam_core import Frame, Slam
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Result
from cbknn_slam_core.geometry import levelling
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.camera_input import Pair
from cbknn_slam_ros.inputs.decoder import Decoder, depth_fault
from cbknn_slam_ros.inputs.imu_input import ImuInput
from cbknn_slam_ros.inputs.robot import Mount, Robot
from cbknn_slam_ros.inputs.transforms import Transforms
from cbknn_slam_ros.messages import frame_of
from cbknn_slam_ros.outputs.pose_output import PoseOutput
from cbknn_slam_ros.outputs.scan_output import ScanOutput
from cbknn_slam_ros.runtime.problems import Problems

_DISCOVERY = 0.5
"""Seconds after the first pair in which TF and the IMU may still turn up."""
_LEAST_USABLE_DEPTH = 0.05


@dataclass(frozen=True)
class Step:
    """A processed frame, for other threads to read."""

    result: Result
    header: Header
    rgb: np.ndarray
    mount: Mount
    finished: float
    """By the steady clock."""
    latency: float


class Pipeline:
    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        slam: Slam,
        transforms: Transforms,
        output: PoseOutput,
        problems: Problems,
    ) -> None:
        self.paused = False
        self.hint: np.ndarray | None = None
        """T_map_base, to be passed on with the next frame."""
        self.last: Step | None = None
        self.last_located: Step | None = None
        self.poses = self.refused = self._keyframes = 0
        self._slam, self._output, self._problems = slam, output, problems
        self._external = settings.odometry == "external"
        self._decoder = Decoder(settings, transforms)
        self._robot = Robot(node, settings, transforms)
        self._imu = ImuInput(node, settings.base_frame, transforms, problems)
        self._scan = ScanOutput(node, settings, slam, problems)
        self._started = False
        self._first_arrival: float | None = None

    def process(self, pair: Pair) -> None:
        if self.paused:
            return
        self._first_arrival = self._first_arrival or pair.arrival
        early = pair.arrival - self._first_arrival < _DISCOVERY
        try:
            self._track(pair, early)
        except InputError as error:
            self.refused += 1
            if not early:
                self._problems.report(f"dropped a frame: {error}")

    def start_again(self) -> None:
        """The map is new, and needs a level first pose."""
        self._started, self.last_located = False, None

    def map_version(self) -> tuple[int, ...]:
        """Changes with the map, and with a keyframe that still waits for the mapper. Any thread."""
        counts = self._slam.statistics()
        return self._keyframes, counts.gaussians, counts.keyframes, counts.loops

    def _track(self, pair: Pair, early: bool) -> None:
        frame, camera = self._decoder.decode(pair)
        self._check_depth(frame.depth)
        if camera != self._slam.camera:
            self._slam.set_camera(camera)
            if self.last is not None:
                self._problems.report(f"the camera changed to {camera}; the map is kept")
        mount = self._robot.mount(frame_of(pair.color), frame.stamp)
        self._scan.publish(frame.depth, pair.color.header.stamp, mount)
        T_wheel = self._external_odometry(frame.stamp)
        if not self._started and not self._start(frame, mount, early):
            return
        hint, self.hint = self.hint, None
        if hint is not None:
            self._slam.hint(hint @ mount.T_base_camera)
        result = self._slam.process(self._with_priors(frame, mount, T_wheel))
        self._output.publish(result, pair.color.header.stamp, mount, T_wheel)
        self._record(result, pair, frame, mount)

    def _check_depth(self, depth: np.ndarray) -> None:
        """No map starts on unusable depth. Later on, whether it is lost is for the core to say."""
        limits = self._slam.config.depth
        if fault := depth_fault(depth, limits):
            usable = np.mean((depth >= limits.min) & (depth <= limits.max))
            if not self._started and usable < _LEAST_USABLE_DEPTH:
                raise InputError(fault)
            self._problems.report(fault)

    def _external_odometry(self, stamp: float) -> np.ndarray | None:
        try:
            return self._robot.odometry(stamp) if self._external else None
        except InputError as error:
            if not self._started:
                raise
            self._problems.report(f"map→odom is not being updated: {error}", error=True)
            return None

    def _start(self, frame: Frame, mount: Mount, early: bool) -> bool:
        """Level the first pose. False while a better source of level may still be on its way."""
        T_base_camera = mount.T_base_camera
        up = self._imu.up(frame.stamp, T_base_camera)
        if early and (mount.assumed or (up is None and self._imu.expected())):
            return False
        if up is not None:
            pose, levelled = levelling.level_pose(up, T_base_camera), True
        elif mount.on_robot:
            pose, levelled = T_base_camera, True
        else:
            pose, levelled = levelling.first_pose(frame.depth, self._slam.camera, T_base_camera)
        self._slam.start_at(pose, levelled)
        self._output.T_first_camera = pose
        return True

    def _with_priors(self, frame: Frame, mount: Mount, T_wheel: np.ndarray | None) -> Frame:
        return replace(
            frame,
            T_odom_camera=None if T_wheel is None else T_wheel @ mount.T_base_camera,
            R_gyro_camera=self._imu.attitude(frame.stamp, mount.T_base_camera),
        )

    def _record(self, result: Result, pair: Pair, frame: Frame, mount: Mount) -> None:
        if self.last is None:
            self._robot.announce(mount, frame_of(pair.color))
        now = time.monotonic()
        self.last = Step(result, pair.color.header, frame.rgb, mount, now, now - pair.arrival)
        self._started |= result.T_odom_camera is not None
        self._keyframes += result.keyframe and not self._slam.localization_only
        if result.T_world_camera is not None:
            self.last_located = self.last
            self.poses += 1
