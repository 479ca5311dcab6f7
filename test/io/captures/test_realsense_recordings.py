"""The times and the IMU in recordings of the RealSense SDK and Viewer."""

import numpy as np
import pytest
from recordings import CAMERA, START, BagBuilder, make_frames, units
from scipy.spatial.transform import Rotation

from cbknn_slam_core.io.inputs import open_input

FRAMES = make_frames(12)
COLOR, DEPTH = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
GYRO, ACCEL = "/device_0/sensor_2/Gyro_0", "/device_0/sensor_2/Accel_0"
R_COLOR_DEPTH, R_IMU_DEPTH = Rotation.from_rotvec([[0.02, 0, 0], [0, 0.3, 1.0]])
RATE, FELT = np.array([0.1, 0.5, -0.2]), np.array([1.0, -9.7, 0.5])
"""In the colour camera's frame."""


class SdkRecording(BagBuilder):
    """`clocks` gives the time that some streams' own clocks show at the first frame."""

    def __init__(self, kind, delays, clocks=None, placed_imu=True):
        super().__init__(kind)
        self.delays, self.clocks = delays, clocks or {}
        self.calibrate(COLOR, R_COLOR_DEPTH)
        self.calibrate(DEPTH, Rotation.identity())
        for n, frame in enumerate(FRAMES):
            depth = units(np.full((48, 64), 1 + n / 10))
            self.record(COLOR, "image", frame.stamp, self.image(frame.rgb, "rgb8"))
            self.record(DEPTH, "image", frame.stamp, self.image(depth, "mono16"))
        R_imu_depth = R_IMU_DEPTH if placed_imu else Rotation.identity()
        rate, felt = (R_imu_depth * R_COLOR_DEPTH.inv()).apply([RATE, FELT])
        for stream, hertz, readings in (GYRO, 200, (rate, 0 * felt)), (ACCEL, 63, (0 * rate, felt)):
            if placed_imu:
                self.place(stream, R_imu_depth)
            for time in np.arange(-0.1, 0.5, 1 / hertz):
                w, a = readings[0] * (1 + time), readings[1]
                self.record(stream, "imu", START + time, self.imu(w, a))

    def imu(self, *readings):
        w, a = (self.new("geometry_msgs/Vector3", *each) for each in readings)
        none, zeros = self.new("geometry_msgs/Quaternion", 0, 0, 0, 0), np.zeros(9)
        return self.new("sensor_msgs/Imu", None, none, zeros, w, zeros, a, zeros)

    def text(self, topic, time, text):
        self.add(topic, time, self.new("std_msgs/String", text))

    def place(self, stream, R):
        if self.kind == "ros1":
            transform = self.transform((0, 0, 0))
            transform.rotation = self.new("geometry_msgs/Quaternion", *R.as_quat())
            self.add(f"{stream}/tf/0", 0, transform)
        else:
            columns = ",".join(map(str, R.as_matrix().T.ravel()))
            self.text(f"{stream}/tf/ref_0", 0, f"rotation={columns};translation=0,0,0")

    def calibrate(self, stream, R):
        self.place(stream, R)
        if self.kind == "ros1":
            self.add(f"{stream}/info/camera_info", 0, self.info(CAMERA, "", model="None"))
        else:
            pinhole = "width=64;height=48;fx=50;ppx=31.5;fy=51;ppy=23.25"
            self.text(f"{stream}/camera_info", 0, f"{pinhole};model=None;coeffs=0,0,0,0,0")

    def record(self, stream, kind, stamp, message):
        arrival = stamp - START + 0.2 + self.delays.get(stream, 0)
        if stream in self.clocks:
            stamp = (stamp - START + self.clocks[stream]) % (2**32 / 1e6)
        if self.kind == "ros1":
            message.header = self.header(stamp, "1")
        else:
            message.header = self.header(arrival, stream.rpartition("/")[2][:-2])
            self.text(f"{stream}/{kind}/metadata", arrival, f"timestamp={1000 * stamp:.6f};")
        self.add(f"{stream}/{kind}/data", arrival, message)


def assert_in_step(sequence, start):
    assert (len(sequence), sequence.sensors.faults) == (12, [])
    frames = [sequence.read(n) for n in range(12)]
    for n, frame in enumerate(frames):
        np.testing.assert_array_equal(frame.rgb, FRAMES[n].rgb)
        assert frame.depth[24, 32] == pytest.approx(1 + n / 10, abs=0.01)
        assert frame.stamp - start == pytest.approx(n / 30, abs=1e-5)
    turn = Rotation.from_matrix(frames[0].R_gyro_camera.T @ frames[-1].R_gyro_camera).as_rotvec()
    np.testing.assert_allclose(turn, RATE * (11 / 30 + (11 / 30) ** 2 / 2), atol=1e-3)
    np.testing.assert_allclose(frames[-1].acceleration, FELT, atol=0.01)


@pytest.mark.parametrize("placed_imu", [True, False])
@pytest.mark.parametrize("delay", [0.02, 0.035, 0.1])
@pytest.mark.parametrize("kind", ["sqlite3", "ros1"])
def test_images_and_imu_go_by_their_time_of_capture(tmp_path, kind, delay, placed_imu):
    recording = SdkRecording(kind, {COLOR: delay, DEPTH: 0.004}, placed_imu=placed_imu)
    assert_in_step(open_input(recording.write(tmp_path)), START)


@pytest.mark.parametrize(
    ("clocks", "start"),
    [
        ({DEPTH: 70, GYRO: 70, ACCEL: 70}, START),
        ({COLOR: 70}, 70),
        (dict.fromkeys((COLOR, DEPTH, GYRO, ACCEL), 4294.8), 4294.8),  # it wraps after 0.17 s
    ],
)
@pytest.mark.parametrize("kind", ["sqlite3", "ros1"])
def test_streams_on_the_cameras_own_clock(tmp_path, kind, clocks, start):
    assert_in_step(open_input(SdkRecording(kind, {}, clocks).write(tmp_path)), start)


def test_an_image_whose_metadata_is_lost(tmp_path):
    recording = SdkRecording("sqlite3", {COLOR: 0.035})
    lost = [n for n, each in enumerate(recording.records) if each[1] == f"{COLOR}/image/metadata"]
    del recording.records[lost[-1]]
    assert_in_step(open_input(recording.write(tmp_path)), START)
