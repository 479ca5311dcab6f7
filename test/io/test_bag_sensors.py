from dataclasses import replace

import numpy as np
import pytest
from drives import assert_carries_the_sensors, short_drive, write_drive
from recordings import START, BagBuilder, make_frames
from scipy.spatial.transform import Rotation

from cbknn_slam_core.cli.main import main
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.writer import write_bag
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic.path import pose

FRAMES = make_frames(4)
TIMES = np.arange(-0.1, 0.2, 0.02)
MOUNT = pose((0.1, 0, 0.5), pitch=10)
T_CAMERA_IMU = se3.exp(np.array([0, 0, 0, 1.0, -0.5, 2.0]))


def driving(time):
    return se3.exp(np.array([0.5, 0, 0, 0, 0, 0.3]) * time)


def panning(time):
    return pose((0.1, 0, 0.5), yaw=40 * time)


class RobotBag(BagBuilder):
    def __init__(self, kind="sqlite3", frame="optical"):
        super().__init__(kind)
        self.add_camera(FRAMES, frame=frame)

    def placed(self, kind, position, T):
        quaternion = self.new(
            "geometry_msgs/Quaternion", *Rotation.from_matrix(T[:3, :3]).as_quat()
        )
        return self.new(kind, self.new(position, *T[:3, 3]), quaternion)

    def link(self, parent, child, T, topic="/tf"):
        """A pose on /tf_static, or a function of time on the topic."""
        for time in TIMES if callable(T) else [0]:
            moved = self.placed(
                "geometry_msgs/Transform", "geometry_msgs/Vector3", T(time) if callable(T) else T
            )
            header = self.header(START + time, parent)
            stamped = self.new("geometry_msgs/TransformStamped", header, child, moved)
            self.add(
                topic if callable(T) else "/tf_static",
                START + time,
                self.new("tf2_msgs/TFMessage", [stamped]),
            )
        return self

    def odometry(self, topic, parent, child):
        still = self.new("geometry_msgs/Twist", *[self.new("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        twist = self.new("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
        for time in TIMES:
            placed = self.placed("geometry_msgs/Pose", "geometry_msgs/Point", driving(time))
            placed = self.new("geometry_msgs/PoseWithCovariance", placed, np.zeros(36))
            header = self.header(START + time, parent)
            self.add(
                topic, START + time, self.new("nav_msgs/Odometry", header, child, placed, twist)
            )
        return self

    def imu(self, topic, frame, rate, acceleration):
        level, unknown = self.new("geometry_msgs/Quaternion", 0, 0, 0, 1), np.zeros(9)
        w, a = (self.new("geometry_msgs/Vector3", *x) for x in (rate, acceleration))
        for time in TIMES:
            fields = self.header(START + time, frame), level, unknown, w, unknown, a, unknown
            self.add(topic, START + time, self.new("sensor_msgs/Imu", *fields))
        return self

    def opened(self, folder):
        sequence = open_input(self.write(folder))
        return [sequence.read(n) for n in range(len(FRAMES))], sequence.sensors.faults


def assert_driven(frames, mount=lambda _: MOUNT):
    for frame in frames:
        time = frame.stamp - START
        assert frame.T_base_camera == pytest.approx(mount(time), abs=1e-4)
        assert frame.T_odom_camera == pytest.approx(driving(time) @ mount(time), abs=1e-4)


def test_convert_carries_a_drives_sensors(tmp_path, capsys):
    folder = write_drive(tmp_path / "drive", short_drive())
    assert main(["convert", str(folder), str(tmp_path / "bag")]) == 0
    assert "base_frame:=base_link odometry:=external" in capsys.readouterr().out
    sequence = open_input(tmp_path / "bag")
    assert_carries_the_sensors(sequence, short_drive())
    assert sequence.sensors.faults == []


def test_odometry_of_the_camera_itself_survives_a_bag(tmp_path):
    drive = short_drive()
    own = Trajectory(drive.odometry.stamps, drive.odometry.poses @ MOUNT)
    sensors = replace(drive.sensors, odometry=own, mount=None)
    write_bag(tmp_path / "bag", drive.camera, [drive.read(8), drive.read(9)], None, sensors)
    frame = open_input(tmp_path / "bag").read(1)
    assert frame.T_base_camera is None
    assert frame.T_odom_camera == pytest.approx(own.poses[9], abs=1e-5)


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_tf_gives_the_odometry_and_a_moving_mount(tmp_path, kind):
    bag = RobotBag(kind).link("/r1/odom", "base", driving).link("base", "optical", panning)
    bag.link("map", "r1/odom", lambda t: driving(9 * t)).link(
        "world", "base", lambda t: driving(-t)
    )
    frames, faults = bag.opened(tmp_path)
    assert_driven(frames, panning)
    assert faults == []


def test_a_topic_gives_the_odometry_and_the_images_may_name_a_link(tmp_path):
    bag = RobotBag(frame="sensor").link("chassis", "sensor", MOUNT @ se3.inverse(T_LINK_OPTICAL))
    assert_driven(bag.odometry("/wheels", "odom", "chassis").opened(tmp_path)[0])


def test_ground_truth_is_never_taken_for_a_sensor(tmp_path):
    bag = (
        RobotBag("ros1")
        .link("/world", "/kinect", driving)
        .link("/kinect", "/optical", lambda _: MOUNT)
    )
    bag.link("odom", "kinect", driving, "/tf_mocap").imu("/imu", "/kinect", (0, 0, 0), (0, 0, 9.8))
    bag.odometry("/ground_truth/state", "odom", "kinect").odometry("/p3d", "world", "kinect")
    frames, faults = bag.opened(tmp_path)
    given = [(f.T_odom_camera, f.T_base_camera, f.R_gyro_camera, f.acceleration) for f in frames]
    assert (given, faults) == ([(None,) * 4] * len(FRAMES), [])


@pytest.mark.parametrize("united", [True, False])
def test_the_imu_is_turned_into_the_cameras_frame(tmp_path, united):
    rate, felt, nothing = np.array([0, 2.0, 0]), np.array([0, -9.8, 0]), np.zeros(3)
    bag, R = RobotBag().link("optical", "gyro", T_CAMERA_IMU), T_CAMERA_IMU[:3, :3]
    bag.imu("/camera/gyro/sample", "gyro", rate @ R, felt @ R * united)
    if not united:
        bag.imu("/camera/accel/sample", "optical", nothing, felt)
    first, *_, last = bag.opened(tmp_path)[0]
    turn = Rotation.from_matrix(first.R_gyro_camera.T @ last.R_gyro_camera).as_rotvec()
    assert turn == pytest.approx(0.1 * rate, abs=1e-4)
    assert last.acceleration == pytest.approx(felt, abs=1e-6)


def test_gazebos_frame_ids_stand_for_their_links(tmp_path):
    rate, felt, R = np.array([0, 2.0, 0]), np.array([0, -9.8, 0]), T_CAMERA_IMU[:3, :3]
    bag = RobotBag(frame="robot/head/rgbd_camera").link("odom", "base", driving)
    bag.link("base", "head", MOUNT @ se3.inverse(T_LINK_OPTICAL))
    bag.link("base", "imu_link", MOUNT @ T_CAMERA_IMU)
    frames, faults = bag.imu("/imu", "robot/imu_link/imu", rate @ R, felt @ R).opened(tmp_path)
    assert_driven(frames)
    assert frames[-1].acceleration == pytest.approx(felt, abs=1e-6) and faults == []


def test_a_sensor_without_a_transform_is_named(tmp_path):
    bag = RobotBag().odometry("/odom", "odom", "base_link").imu("/imu", "imu", (1, 0, 0), (0, 0, 9))
    frames, faults = bag.opened(tmp_path)
    assert [fault.split(":")[0] for fault in faults] == ["/odom is not used", "/imu is not used"]
    assert frames[1].T_odom_camera is None and frames[1].R_gyro_camera is None
