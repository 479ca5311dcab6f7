import cv2
import numpy as np
import pytest

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose, still, through
from cbknn_slam_core.io.synthetic.sequence import CAMERA, SyntheticSequence

SMALL = Camera(61.0, 58.0, 37.2, 29.9, 77, 57)


@pytest.fixture(scope="module")
def demo():
    return rooms.demo_sequence(noise=False)


def points_of(camera, depth):
    v, u = np.indices(depth.shape)
    return camera.backproject(u, v, depth).reshape(-1, 3)


def slab_depth(scene, camera, T_world_camera):
    """Every ray against every box, with no culling."""
    rays = points_of(camera, np.ones((camera.height, camera.width))) @ T_world_camera[:3, :3].T
    depth = np.full(len(rays), np.inf)
    for box in scene.boxes:
        crossings = (np.array([[box.low], [box.high]]) - T_world_camera[:3, 3]) / rays
        enter, leave = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
        depth = np.minimum(depth, np.where((enter > 0) & (enter < leave), enter, np.inf))
    return depth.reshape(camera.height, camera.width)


@pytest.mark.parametrize("seed", range(6))
def test_depth_is_exact_from_any_pose(demo, seed):
    twist = np.random.default_rng(seed).uniform(-1, 1, 6) * (0.5, 0.5, 0.5, 2, 2, 2)
    T = pose((0, 0, 1.5)) @ se3.exp(twist)
    error = demo.scene.view(SMALL, T).depth - slab_depth(demo.scene, SMALL, T)
    assert np.mean(np.abs(error) < 1e-4) > 0.999


def test_poses_follow_rep_103():
    np.testing.assert_allclose(pose((0, 0, 0))[:3, :3].T, [(0, -1, 0), (0, 0, -1), (1, 0, 0)])
    ahead = pose((0, 0, 0), yaw=90, pitch=30)[:3, 2]
    np.testing.assert_allclose(ahead, (0, 0.75**0.5, -0.5), atol=1e-12)


def test_a_path_meets_its_waypoints_and_rests_beyond_them():
    path = through([(0, 0, 0, 1, 0, 0), (1, 1, 0, 1, 30, 5), (3, 1, 2, 1, 90, 0)])
    expected = pose([(0, 0, 1), (1, 0, 1), (1, 2, 1)], yaw=[0, 30, 90], pitch=[0, 5, 0])
    np.testing.assert_allclose(path(np.array([-1.0, 1, 9])), expected, atol=1e-12)


@pytest.mark.parametrize("index", [0, 90, 270])
def test_two_frames_agree_in_colour_under_the_true_motion(demo, index):
    first, second = demo.read(index), demo.read(index + 3)
    T = se3.inverse(demo.ground_truth.poses[index + 3]) @ demo.ground_truth.poses[index]
    points = se3.transform(T, points_of(CAMERA, first.depth)).reshape(240, 320, 3)
    pixels = np.stack(CAMERA.project(points)[:2], axis=-1).astype(np.float32)
    warped = cv2.remap(second.rgb, pixels, None, cv2.INTER_CUBIC)
    agrees = np.abs(cv2.remap(second.depth, pixels, None, cv2.INTER_LINEAR) - points[..., 2]) < 0.01
    unoccluded = cv2.erode(agrees.view(np.uint8), np.ones((5, 5))) > 0
    assert unoccluded.mean() > 0.7
    assert cv2.PSNR(warped[unoccluded], first.rgb[unoccluded]) > 37


def test_every_demo_view_is_closed_and_has_corners(demo):
    for frame in map(demo.read, range(0, len(demo), 30)):
        assert frame.depth.min() > 0.5
        assert len(cv2.ORB_create().detect(frame.rgb)) > 150


def test_noise_is_fresh_for_each_frame_and_the_same_on_every_reading():
    first, second = (
        SyntheticSequence(rooms.blank_wall(), still(pose((0, 0, 1))), 2, camera=SMALL)
        for _ in range(2)
    )
    assert not np.array_equal(first.read(0).depth, first.read(1).depth)
    assert np.array_equal(second.read(1).depth, first.read(1).depth)
    assert np.array_equal(second.read(0).rgb, first.read(0).rgb)
    assert first.read(0).rgb.std(axis=(0, 1)) == pytest.approx([2] * 3, abs=0.1)


@pytest.mark.parametrize(("distance", "sigma"), [(1, 0.0013), (4, 0.021)])
def test_depth_noise_is_unbiased_quantised_and_grows_with_range(distance, sigma):
    path = still(pose((2 - distance, 0, 1)))
    depth = SyntheticSequence(rooms.blank_wall(), path, 1).read(0).depth
    assert depth.dtype == np.float32
    assert depth.mean() == pytest.approx(distance, abs=sigma / 10)
    assert depth.std() == pytest.approx(sigma, rel=0.1)
    assert len(np.unique(depth)) < 10


def test_a_grazing_surface_has_holes_only_with_noise():
    path = still(pose((1.8, 0, 1), yaw=90))
    clean, noisy = (
        SyntheticSequence(rooms.blank_wall(), path, 1, noise=noise).read(0).depth[120]
        for noise in (False, True)
    )
    assert clean[170:].all() and noisy[220:].all()
    assert not noisy[:180].any()


def test_a_box_moves_and_vanishes():
    box = Box((1, -0.2, 0.8), (1.2, 0.2, 1.2), velocity=(0.1, 0, 0), lifetime=(0, 3))
    scene = rooms.blank_wall().with_boxes(box)
    depths = [scene.view(SMALL, pose((0, 0, 1)), time).depth[30, 37] for time in (-1, 0, 2, 3)]
    assert depths == pytest.approx([2, 1, 1.2, 2])


@pytest.mark.parametrize("count", [4, 10])
def test_the_loop_is_long_smooth_closed_and_clear_of_the_walls(count):
    path, seconds = rooms.building_loop(count)
    poses = path(np.linspace(0, seconds, round(seconds * 30)))
    steps = se3.inverse(poses[:-1]) @ poses[1:]
    assert se3.distance(steps).sum() > 5 * count
    assert se3.distance(steps).max() < 0.025 and np.degrees(se3.angle(steps)).max() < 2
    np.testing.assert_allclose(poses[0], poses[-1], atol=1e-9)
    assert rooms.building(count).distance(poses[::5, :3, 3]).min() > 0.5


@pytest.mark.parametrize("look_alike", [False, True])
def test_rooms_look_alike_only_on_request(look_alike):
    scene = rooms.building(look_alike=look_alike)
    first, second = (
        scene.view(SMALL, pose((x, y, 1.3), yaw=-90)).rgb for x, y in rooms.room_centres()[:2]
    )
    assert (cv2.PSNR(first, second) > 40) == look_alike
