"""The node on a ground robot: wheel odometry, a mounted camera, an IMU, and a map on disk."""

import array
import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import qos_profile_sensor_data
from ros_driver import OPTICAL, PERIOD, Driver, camera_info, millimetres, steps
from ros_rig import LATCHED, measured, pose_of, stamp_of
from sensor_msgs.msg import CompressedImage, Imu, PointCloud2
from std_msgs.msg import Header

from cbknn_slam_core import Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.rooms import FLOOR_BOX
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_ros.messages import matrix_of, time_message

T_BASE_CAMERA = pose((0.2, 0, 0.6), pitch=15)
DRIVE = steps((0, -1.8, 0, 0.6, 0, 15), (110, 3.2, 0, 0.6, 0, 15))
T_MAP_WORLD = T_BASE_CAMERA @ se3.inverse(DRIVE[0])
T_ODOM_WORLD = se3.exp(np.array([4, -7, 0, 0, 0, 1.0]))
DARKNESS = Scene([replace(FLOOR_BOX, low=(90, 90, 90), high=(91, 91, 91))])


def base_in_map(T_world_camera):
    return T_MAP_WORLD @ T_world_camera @ se3.inverse(T_BASE_CAMERA)


def wheel_pose(T_world_camera):
    """T_odom_base, from wheels that are 5 % too large."""
    T_world_base = T_world_camera @ se3.inverse(T_BASE_CAMERA)
    T_world_base[:2, 3] *= 1.05
    return T_ODOM_WORLD @ T_world_base


def robot(rig, **parameters):
    rig.mount("base_link", OPTICAL, T_BASE_CAMERA)
    driver = Driver(rig.start(base_frame="base_link", **parameters))
    if parameters.get("odometry") == "external":
        driver.beside = lambda stamp, T: rig.move("odom", "base_link", wheel_pose(T), stamp)
    return driver


@pytest.fixture(scope="module")
def driven(new_shared_rig):
    """A node that has just driven 5 m, through the doorway."""
    rig = new_shared_rig()
    driver = robot(rig, odometry="external", map_path=rig.folder / "map.cbknn", save_period=2)
    driver.hold(DRIVE[0])
    driver.travel(DRIVE)
    return driver


@pytest.fixture
def saved_map(driven, tmp_path):
    reply = driven.rig.call("slam/save_map")
    assert reply.message == f"saved {driven.rig.folder / 'map.cbknn'}"
    (tmp_path / "map.cbknn").write_bytes((driven.rig.folder / "map.cbknn").read_bytes())
    return tmp_path / "map.cbknn"


def keyframes_in(path):
    with Slam(CAMERA) as slam:
        slam.load(path)
        return slam.statistics().keyframes


def cells_at(grid, points):
    origin = matrix_of(grid.info.origin)[:2, 3]
    in_map = np.asarray(points) + T_MAP_WORLD[:2, 3]
    x, y = np.floor((in_map - origin) / grid.info.resolution).astype(int).T
    return np.array(grid.data).reshape(grid.info.height, grid.info.width)[y, x]


def test_a_drive_with_a_pitched_camera_stays_on_the_floor(driven):
    rig = driven.rig
    heights = [message.pose.pose.position.z for message in rig.poses]
    assert measured("largest |z| in m", np.abs(heights).max()) < 0.03
    last = driven.hold(DRIVE[-1])
    assert pose_of(last)[:2, 3] == pytest.approx([5, 0], abs=0.06)

    rig.until(lambda: rig.look_up("map", "base_link", last.header.stamp) is not None)
    assert rig.look_up("map", "base_link", last.header.stamp) == pytest.approx(
        pose_of(last), abs=0.05
    )
    assert len(rig.transforms("base_link")) <= round((driven.stamp - 1000) * 30)  # the rig's alone
    first = rig.odometry[0]
    assert pose_of(first) == pytest.approx(
        rig.look_up("odom", "base_link", first.header.stamp), abs=0.01
    )


def test_the_grid_shows_a_free_floor_an_open_doorway_and_the_box(driven):
    grids = driven.rig.listen("map", OccupancyGrid, LATCHED)
    grid = driven.rig.until(lambda: grids)[-1]
    assert grid.header.frame_id == "map"
    strip = np.mgrid[-0.5:5.4:0.05, -0.35:0.35:0.05].reshape(2, -1).T
    assert (cells_at(grid, strip) == 0).all()
    box = np.mgrid[1.2:1.5:0.05, -1.1:-0.8:0.05].reshape(2, -1).T
    assert (cells_at(grid, box) == 100).sum() >= 6
    for y in -0.9, 0.9:
        assert 100 in cells_at(grid, [(x, y) for x in (2.45, 2.5, 2.55)])


def test_the_map_is_saved_unasked(driven):
    assert driven.rig.until((driven.rig.folder / "map.cbknn").exists)


def test_when_lost_the_last_correction_stays_published(driven, monkeypatch):
    """It takes both darkness and silent wheels."""
    rig, lost_at = driven.rig, driven.stamp
    monkeypatch.setattr(driven, "scene", DARKNESS)
    monkeypatch.setattr(driven, "beside", lambda *_: None)
    status = rig.says("no pose: return the camera", lambda: driven.send(DRIVE[-1]))
    assert status.level == DiagnosticStatus.ERROR and status.message.startswith("lost")
    rig.tf.clear()
    rig.until(lambda: len(rig.transforms("odom")) > 10, lambda: driven.send(DRIVE[-1]), 0.03)
    corrections = rig.transforms("odom")
    assert all(each.transform == corrections[0].transform for each in corrections)
    assert max(map(stamp_of, corrections)) > driven.stamp
    assert stamp_of(rig.poses[-1]) < lost_at + 0.01

    monkeypatch.undo()
    assert pose_of(driven.hold(DRIVE[-1]))[:2, 3] == pytest.approx([5, 0], abs=0.06)


def test_a_looping_bag_with_wheel_odometry_goes_on(driven):
    """The jump is longer than the ten seconds that a TF buffer keeps."""
    rig = driven.rig
    driven.stamp -= 60
    rig.poses.clear()
    first = driven.hold(DRIVE[0])
    rig.tf.clear()
    assert se3.distance(pose_of(first)) < 0.05
    rig.until(lambda: len(rig.transforms("odom")) > 3, lambda: driven.send(DRIVE[0]), 0.05)
    correction = rig.transforms("odom")[-1]
    assert stamp_of(correction) == pytest.approx(driven.stamp, abs=4)
    T_map_base = matrix_of(correction.transform) @ wheel_pose(DRIVE[0])
    assert T_map_base == pytest.approx(np.eye(4), abs=0.05)


def test_a_restart_two_metres_away_finds_itself_and_leaves_the_file(new_rig, saved_map):
    rig, before = new_rig(), (saved_map.read_bytes(), saved_map.stat().st_mtime_ns)
    driver = robot(rig, map_path=saved_map, localization_only=True, save_period=1)
    grids = rig.listen("map", OccupancyGrid, LATCHED)
    assert 100 in rig.until(lambda: grids)[-1].data  # as a map server would, before any image

    rig.says("no pose", lambda: driver.send(pose((0, 0, 0.6), yaw=180, pitch=15)))
    assert not rig.poses and not rig.tf

    there = pose((0.2, 0.05, 0.6), yaw=4, pitch=15)
    error = se3.inverse(base_in_map(there)) @ pose_of(driver.hold(there))
    assert measured("m from the truth after a restart", se3.distance(error)) < 0.05
    assert pose_of(rig.until(lambda: rig.odometry)[0]) == pytest.approx(np.eye(4), abs=1e-6)
    onward = steps((0, 0.2, 0.05, 0.6, 4, 15), (25, 0.8, 0, 0.6, -25, 15))
    driver.travel(onward)
    assert se3.distance(se3.inverse(base_in_map(onward[-1])) @ pose_of(rig.poses[-1])) < 0.05
    assert rig.stop() == 0
    assert (saved_map.read_bytes(), saved_map.stat().st_mtime_ns) == before


def test_a_parked_robot_writes_nothing(new_rig, saved_map):
    rig, before = new_rig(), saved_map.stat().st_mtime_ns
    driver = robot(rig, map_path=saved_map, save_period=1)
    driver.hold(DRIVE[0])
    driver.travel([DRIVE[0]] * 45)
    assert rig.stop() == 0
    assert (saved_map.stat().st_mtime_ns, list(saved_map.parent.iterdir())) == (before, [saved_map])


def test_a_restart_goes_on_mapping_and_ctrl_c_saves(new_rig, saved_map):
    rig, loaded = new_rig(), saved_map.read_bytes()
    driver = robot(rig, map_path=saved_map, planar=True)
    turn = steps((0, -1.0, 0, 0.6, 0, 15), (30, -1.0, 0, 0.6, -70, 15))
    driver.hold(turn[0])
    driver.travel(turn)
    T = pose_of(rig.poses[-1])
    assert pytest.approx(base_in_map(turn[-1]), abs=0.05) == T
    assert T[2] == pytest.approx([0, 0, 1, 0], abs=1e-9)
    assert rig.stop() == 0
    assert {path.name for path in saved_map.parent.iterdir()} == {"map.cbknn", "map.backup-1.cbknn"}
    backup = saved_map.with_name("map.backup-1.cbknn")
    assert backup.read_bytes() == loaded
    assert keyframes_in(saved_map) > keyframes_in(backup)


class AwkwardDriver(Driver):
    """Compressed, through a distorting lens, with the robot's own mast in the picture."""

    LENS = (-0.2, 0.05, 0.0, 0.0, 0.0)
    MAST = np.s_[140:, 130:190]

    def encode(self, rgb, depth):
        K = self.camera.matrix
        pixels = np.stack(np.meshgrid(np.arange(320.0), np.arange(240.0)), -1).astype("f4")
        ideal = cv2.undistortPoints(pixels.reshape(-1, 1, 2), K, np.array(self.LENS), P=K)
        ideal = ideal.reshape(pixels.shape)
        rgb = cv2.remap(rgb, ideal, None, cv2.INTER_LINEAR)
        depth = cv2.remap(depth, ideal, None, cv2.INTER_NEAREST)
        rgb[self.MAST], depth[self.MAST] = (255, 0, 255), 0.3
        jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
        png = struct.pack("<iff", 0, 0, 0) + cv2.imencode(".png", millimetres(depth))[1].tobytes()
        info = camera_info(self.camera)
        info.d, info.distortion_model = list(self.LENS), "plumb_bob"
        return [
            CompressedImage(format="rgb8; jpeg compressed bgr8", data=array.array("B", jpeg)),
            CompressedImage(format="16UC1; compressedDepth png", data=array.array("B", png)),
            info,
        ]


def test_an_imu_levels_an_awkward_camera_that_sees_no_floor(new_rig, tmp_path):
    rig, mask = new_rig(), np.full((240, 320), 255, np.uint8)
    mask[AwkwardDriver.MAST] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    rig.start(rgb_compressed=True, depth_compressed=True, mask_path=tmp_path / "mask.png")
    # As in Gazebo, the images are labelled with a link, not an optical frame.
    driver = AwkwardDriver(rig, kinds=(CompressedImage, CompressedImage), frame="sensor_link")
    T_link_imu = se3.exp(np.array([0, 0, 0, 1.0, -0.5, 2.0]))
    rig.mount("camera_link", "sensor_link", np.eye(4))
    rig.mount("camera_link", "imu_link", T_link_imu)
    imu = rig.node.create_publisher(Imu, "imu", qos_profile_sensor_data)

    visited = []

    def feel(stamp, T_world_camera):
        visited.append(T_world_camera @ se3.inverse(T_LINK_OPTICAL) @ T_link_imu)
        turn = se3.log(se3.inverse(visited[-2:][0]) @ visited[-1])[3:]
        for share in 0.99, 0.5, 0:
            header = Header(stamp=time_message(stamp - share * PERIOD), frame_id="imu_link")
            message = Imu(header=header)
            a, w = message.linear_acceleration, message.angular_velocity
            a.x, a.y, a.z, w.x, w.y, w.z = np.r_[9.81 * visited[-1][2, :3], turn / PERIOD].tolist()
            imu.publish(message)

    driver.beside = feel
    rig.until(imu.get_subscription_count)
    walk = steps((0, -0.5, 0.5, 1.4, 180, -15), (25, -1.1, 0.5, 1.4, 180, -15))
    driver.hold(walk[0])
    driver.travel(walk)
    expected = pose((0.6, 0, 0), pitch=-15) @ se3.inverse(T_LINK_OPTICAL)
    assert pose_of(driver.hold(walk[-1])) == pytest.approx(expected, abs=0.02)

    clouds = rig.listen("slam/gaussians", PointCloud2, LATCHED)
    points = np.frombuffer(rig.until(lambda: clouds)[-1].data, "<f4").reshape(-1, 6)
    assert points[:, 0].min() > 1  # nothing of the mast

    # A jerk of 25° towards an unmapped view, which only the gyro can follow.
    driver.travel([pose((-1.1, 0.5, 1.4), yaw=180 + 25 * n, pitch=-15) for n in (1, 2)])
    assert stamp_of(rig.poses[-1]) == pytest.approx(driver.stamp, abs=1e-3)
    expected = pose((0.6, 0, 0), yaw=50, pitch=-15) @ se3.inverse(T_LINK_OPTICAL)
    assert pose_of(rig.poses[-1]) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(
    ("parameters", "text"),
    [({"smoothing__k0": 99}, "bad setting smoothing.k0=99"), ({"map_path": __file__}, "map")],
)
def test_a_bad_parameter_ends_the_node_with_one_line(new_rig, parameters, text):
    rig = new_rig().start(depth__max=5, base_frme="x", **parameters)
    assert rig.process.wait(60) == 1
    warning, error = rig.log().splitlines()[-2:]
    assert "unknown parameter 'base_frme'; the nearest is 'base_frame'" in warning
    assert "FATAL" in error and text in error
