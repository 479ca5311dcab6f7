import numpy as np
import pytest

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import sites
from cbknn_slam_core.io.synthetic.drive import Drive
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.robot import Imu, Robot, Wheels, base_poses
from cbknn_slam_core.io.synthetic.sequence import CAMERA

BUILDING = sites.corridor_building()
TRUE_WHEELS = {"wheel_scale": 1, "wheel_turn_scale": 1, "wheel_degrees_per_metre": 0}


def bases(drive):
    return drive.ground_truth.poses @ se3.inverse(drive.robot.T_base_camera)


@pytest.mark.parametrize(
    ("scene", "route"), [(BUILDING, sites.corridor_loop()), (sites.aisles(), sites.aisle_route())]
)
def test_a_route_is_followed_clear_of_the_walls(scene, route):
    path = bases(Drive(scene, route, Robot(speed=1)))[:, :3, 3]
    assert path[-1] == pytest.approx((*route[-1], 0), abs=1e-6)
    assert scene.distance(path + np.array([0, 0, 0.5])).min() > 0.4


def test_the_wheels_have_the_faults_asked_for():
    def end(route, **faults):
        robot = Robot(**(TRUE_WHEELS | faults))
        return se3.log(Drive(BUILDING, route, robot).odometry.poses[-1])

    straight = [(0, 1), (0, 3)]
    assert end(straight) == pytest.approx([2, 0, 0, 0, 0, 0], abs=0.015)
    assert end(straight, wheel_scale=1.1)[0] == pytest.approx(2.2, abs=0.015)
    assert end(straight, slip=((1, 3),))[0] == pytest.approx(2.6, abs=0.015)
    assert end(straight, wheel_degrees_per_metre=5)[5] == pytest.approx(np.radians(10), abs=0.015)
    assert end([(0, 0), -90], wheel_turn_scale=1.1)[5] == pytest.approx(np.radians(-99), abs=0.015)


def test_frames_carry_a_biased_imu_and_the_mount():
    robot = Robot(camera_pitch=20, gyro_bias=(0, 0, 0))
    drive = Drive(BUILDING, [(0, 0), 90], robot)
    first, last = drive.read(0), drive.read(len(drive) - 1)
    truth = drive.ground_truth.poses[:, :3, :3]
    assert first.R_gyro_camera.T @ last.R_gyro_camera == pytest.approx(
        truth[0].T @ truth[-1], abs=2e-3
    )
    assert truth[-1] @ last.acceleration == pytest.approx([0, 0, 9.81], abs=0.1)
    assert first.T_odom_camera == pytest.approx(first.T_base_camera)
    parked = Imu(Robot(), np.eye(4), np.random.default_rng(0))
    samples = parked.feel(np.arange(1, 2000) / 100, np.tile(np.eye(4), (1999, 1, 1)))
    assert samples[:, 1:4].mean(axis=0) == pytest.approx(Robot().gyro_bias, abs=2e-4)


def test_the_models_work_step_by_step():
    rng = np.random.default_rng(0)
    wheels, imu = Wheels(Robot(**TRUE_WHEELS), rng), Imu(Robot(), np.eye(4), rng)
    for step in range(1, 101):
        odometry = wheels.roll(step / 100, 0.01, 0.01)
        sample = imu.feel(step / 100, base_poses(np.array([0, 0, step / 100])))
    assert se3.log(odometry[0]) == pytest.approx([1, 0, 0, 0, 0, 1], abs=0.02)
    assert sample[0] == pytest.approx([0.995, 0, 0, 1, 0, 0, 9.81], abs=0.12)


def test_the_camera_has_blotches_exposure_and_darkness():
    route = [(1, sites.CORRIDOR_Y), (1, sites.CORRIDOR_Y + 0.01)]
    drive = Drive(BUILDING, route, dark=((0.5, 0.6),))
    frame, exact = drive.read(0), Drive(BUILDING, route, noise=False).read(0)
    assert frame.rgb.mean() < 0.8 * exact.rgb.mean()
    error = np.where(frame.depth > 0, frame.depth - exact.depth, 0)
    assert np.corrcoef(error[:, 1:].ravel(), error[:, :-1].ravel())[0, 1] > 0.6
    assert np.array_equal(drive.read(0).depth, frame.depth)
    assert drive.read(8).rgb.max() < 6
    assert not drive.read(8).depth.any()


def test_the_aisles_cannot_be_told_apart():
    scene = sites.aisles()
    one, other = (scene.view(CAMERA, pose((2, y, 0.5), 20)) for y in (0, sites.AISLE_PITCH))
    assert np.mean(np.abs(one.rgb.astype(int) - other.rgb) < 4) > 0.9
