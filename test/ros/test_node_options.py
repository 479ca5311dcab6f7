"""One node with the settings that other tests leave alone, and what `initialpose` does."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.qos import qos_profile_sensor_data
from ros_driver import OPTICAL, Driver, camera_info, image, steps
from ros_rig import pose_of, stamp_of
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.furniture import placed
from cbknn_slam_core.io.synthetic.paint import patchwork
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_ros.messages import pose_message, time_message

WALK = steps((0, -1.5, 0, 0.8, 0, 15), (12, -1.2, 0, 0.8, 0, 15))


class OddDriver(Driver):
    """Rectified images, with TUM's depth units under a frame of their own."""

    def encode(self, rgb, depth):
        info = camera_info(self.camera)
        info.p = (self.camera.matrix @ np.eye(3, 4)).ravel()
        info.k[0], info.d, info.distortion_model = 150, [-0.3, 0.1, 0.0, 0.0, 0.0], "plumb_bob"
        return [image(rgb, "rgb8"), image(np.rint(depth * 5000).astype("<u2"), "16UC1"), info]

    def send(self, T_world_camera, change=None):
        def rename(messages):
            messages[1].header.frame_id = "misnamed"

        super().send(T_world_camera, rename)


def test_settings_for_an_odd_camera_and_another_localiser(new_rig):
    rig = new_rig().start(
        rectified=True,
        depth_scale=5000,
        depth__max=3.0,
        assume_aligned=True,
        qos="reliable",
        publish_tf=False,
        max_cloud_points=500,
    )
    unheard = Driver(rig, qos=qos_profile_sensor_data)
    rig.says("is best effort, which a reliable subscriber cannot hear: set qos:=auto")
    unheard.close()

    driver = OddDriver(rig)
    driver.hold(WALK[0])
    driver.travel(WALK)
    assert pose_of(driver.hold(WALK[-1]))[:3, 3] == pytest.approx([0.3, 0, 0], abs=0.02)
    assert not rig.tf
    points = np.frombuffer(rig.latched("slam/gaussians", PointCloud2).data, "<f4").reshape(-1, 6)
    assert 250 <= len(points) <= 500
    assert 2.8 < points[:, 0].max() < 3.7  # the far wall is at 4 m


def test_initialpose_decides_between_two_places_that_look_alike(new_rig, tmp_path):
    rig = new_rig()
    rig.mount("base_link", OPTICAL, pose((0, 0, 0.8), pitch=10))
    rig.start(base_frame="base_link", map_path=tmp_path / "map.cbknn", use_sim_time=True)
    bay = [Box((2, -1.5, -0.1), (2.1, 1.5, 3), patchwork), Box((0, -1.5, -0.1), (2, 1.5, 0))]
    bay += [Box((1.4, -0.5, 0), (2, 0.2, 0.7), patchwork, seed=1)]
    driver, clock = Driver(rig), rig.node.create_publisher(Clock, "/clock", 1)
    driver.scene = Scene([box for y in (-3, 0, 3, 6) for box in placed(bay, 0, y)])
    driver.beside = lambda stamp, _: clock.publish(Clock(clock=time_message(stamp)))
    sideways = steps((0, 0, 0, 0.8, 0, 10), (50, 0, 3, 0.8, 0, 10))
    driver.hold(sideways[0])
    driver.travel([*sideways, *[sideways[-1]] * 5])
    rig.until(lambda: stamp_of(rig.transforms("odom")[-1]) == pytest.approx(driver.stamp + 0.2))
    for service, request in ("save_map", None), ("localization_only", True), ("load_map", None):
        assert rig.call(f"slam/{service}", request).success

    def look():
        driver.send(sideways[0])

    def hint(y, frame="map"):
        message = PoseWithCovarianceStamped(header=Header(frame_id=frame))
        message.pose.pose = pose_message(se3.exp(np.array([0.2, y, 0, 0, 0, 0.2])))
        hints.publish(message)

    hints = rig.node.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)
    loaded = driver.stamp
    rig.until(lambda: "ignored: it is in 'odom'" in rig.log(), lambda: hint(3, "odom"), 0.1)
    rig.says("or publish initialpose", look)
    assert stamp_of(rig.poses[-1]) < loaded + 0.01
    for y in 3, 0:
        hint(y - 0.3)
        rig.until(lambda y=y: abs(pose_of(driver.hold(sideways[0]))[1, 3] - y) < 0.05)
