"""What happens to each image pair, on the tracking thread."""

import time
from dataclasses import dataclass, replace

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Header

from cbknn_slam_core import Frame, Slam
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Result, SensorReport
from cbknn_slam_core.io.sensors.start import starting_pose
from cbknn_slam_ros.control.initial_pose import InitialPose
from cbknn_slam_ros.control.odometer import Odometer
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.calibration_watch import CalibrationWatch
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
_ODOMETRY_HICCUP = 0.5
"""Seconds without odometry that are no fault: the camera bridges them."""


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
    sensors: SensorReport


class Pipeline:
    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        slam: Slam,
        transforms: Transforms,
        robot: Robot,
        output: PoseOutput,
        problems: Problems,
    ) -> None:
        self.paused = False
        self.last: Step | None = None
        self.last_located: Step | None = None
        self.poses = self.refused = self._keyframes = 0
        self._slam, self._output, self._problems = slam, output, problems
        self._needs_odometry = settings.odometry == "external"
        self._decoder = Decoder(settings, transforms)
        self._robot = robot
        self._imu = ImuInput(node, self._robot, problems)
        self.scan = ScanOutput(node, settings, slam, problems)
        self._calibration = CalibrationWatch()
        self._started = False
        self._initial_pose: InitialPose | None = None
        self._odometer, self._odometry_stamp = Odometer(), -np.inf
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
        """The map has been replaced, and nothing that is known of the old one holds."""
        self._started, self.last_located, self._initial_pose = False, None, None
        self._output.withdraw()
        self.scan.start_again()

    def set_pose(self, pose: InitialPose) -> None:
        """TF has it at once, and the core with the next frame."""
        if self._map_is_empty():
            raise InputError("there is no map yet, and a new one starts where the robot is")
        wheels = self._robot.latest_odometry() if self._robot.has_odometry else None
        self._initial_pose = replace(pose, T_odom_base=wheels[0] if wheels else None)
        self._output.set_pose(pose.T_map_base, wheels)
        self.scan.start_again()

    def progress(self) -> tuple[int, int]:
        """Changes when the map is worth saving again, and never while the robot is parked."""
        return self._odometer.steps, self._slam.statistics().loops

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
        self.scan.publish(frame.depth, pair.color.header.stamp, mount)
        T_wheel = self._external_odometry(frame.stamp, early)
        frame = self._with_sensors(frame, mount, T_wheel)
        if not self._started and not self._start(frame, mount, early):
            return
        if self._initial_pose is not None:
            self._slam.hint(*self._initial_pose.for_camera(mount, T_wheel))
            self._initial_pose = None
        founding = not self._started and self._map_is_empty()
        result = self._slam.process(frame)
        self._output.publish(result, pair.color.header.stamp, mount, T_wheel)
        self.scan.publish_unseen(result, pair.color.header.stamp, mount)
        self._record(result, pair, frame, mount, founding)
        for fault in self._calibration.faults(frame, result, camera):
            self._problems.report(fault)

    def _map_is_empty(self) -> bool:
        return self._slam.statistics().keyframes == 0

    def _check_depth(self, depth: np.ndarray) -> None:
        """No map starts on unusable depth. Later on, whether it is lost is for the core to say."""
        if fault := depth_fault(depth, self._slam.config.depth):
            if not self._started and self._map_is_empty():
                raise InputError(fault)
            self._problems.report(fault)

    def _external_odometry(self, stamp: float, early: bool) -> np.ndarray | None:
        try:
            T_odom_base = self._robot.odometry(stamp)
        except InputError as error:
            if not self._started and (early or self._needs_odometry):
                raise
            if abs(stamp - self._odometry_stamp) > _ODOMETRY_HICCUP:
                self._problems.report(f"map→odom is not being updated: {error}", error=True)
            return None
        self._odometry_stamp = stamp
        return T_odom_base

    def _with_sensors(self, frame: Frame, mount: Mount, T_wheel: np.ndarray | None) -> Frame:
        reading = self._imu.read(frame.stamp, mount)
        return replace(
            frame,
            T_odom_camera=None if T_wheel is None else T_wheel @ mount.T_base_camera,
            R_gyro_camera=reading.attitude,
            acceleration=reading.acceleration,
            T_base_camera=mount.T_base_camera if mount.on_robot else None,
        )

    def _start(self, frame: Frame, mount: Mount, early: bool) -> bool:
        """Level the first pose. False while TF or the IMU may still be on their way."""
        slam, up = self._slam, self._imu.up(frame.stamp, mount)
        awaits_odometry = mount.on_robot and self._robot.may_yet_have_odometry
        if early and (mount.assumed or awaits_odometry or (up is None and self._imu.expected())):
            return False
        start = starting_pose(frame, slam.camera, up, slam.config.planar, mount.T_base_camera)
        slam.start_at(*start)
        self._output.T_first_camera = start[0]
        return True

    def _record(
        self, result: Result, pair: Pair, frame: Frame, mount: Mount, founding: bool
    ) -> None:
        if self.last is None:
            self._robot.announce(mount, frame_of(pair.color))
        now = time.monotonic()
        latency, sensors = now - pair.arrival, self._slam.sensors()
        self.last = Step(result, pair.color.header, frame.rgb, mount, now, latency, sensors)
        if result.T_odom_camera is not None and not self._slam.localization_only:
            self._odometer.note(result.T_odom_camera, founding)
        self._started |= result.T_odom_camera is not None
        self._keyframes += result.keyframe and not self._slam.localization_only
        if result.T_world_camera is not None:
            self.last_located = self.last
            self.poses += 1
