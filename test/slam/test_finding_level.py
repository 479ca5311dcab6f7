"""With no IMU or mount, the keyframes level the map, and all that depends on it follows."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from small_runs import SMALL, config

from cbknn_slam_core import Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import level_pose
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.path import through
from cbknn_slam_core.io.synthetic.sequence import SyntheticSequence
from cbknn_slam_core.navigation.grid import OCCUPIED
from cbknn_slam_core.navigation.occupancy import OccupancyMapper
from cbknn_slam_core.runner import Run

HEIGHT, FRAMES, AT_THE_WALL = 1.5, 60, 4
FROM_A_WALL = through([(0, -1.2, -1.1, HEIGHT, 180, 0), (4, -0.6, -0.7, HEIGHT, 60, 25)])


@functools.cache
def walk(roll=0):
    """It starts before a picture on a wall, and turns to the room."""
    hold = se3.exp(np.r_[0, 0, 0, 0, 0, np.radians(roll)])
    room = rooms.demo_room()
    return SyntheticSequence(room, lambda t: FROM_A_WALL(t) @ hold, FRAMES, camera=SMALL, rate=15)


@functools.cache
def frames(roll=0):
    return [walk(roll).read(index) for index in range(FRAMES)]


def new_slam():
    return Slam(SMALL, config(threads=1))


def tilts(poses, true_poses):
    return np.degrees(np.arccos(np.sum(poses[:, 2, :3] * true_poses[:, 2, :3], axis=1).clip(-1, 1)))


@pytest.mark.parametrize("roll", [0, 90, 180, 270])
def test_a_map_that_began_at_a_wall_is_levelled_however_the_camera_is_held(roll):
    truth = walk(roll).ground_truth.poses
    with new_slam() as slam:
        run = Run(slam, walk(roll))
        run.track()
        assert slam.levelled
        for poses in (slam.trajectories()[0].poses, run.online.poses):
            assert tilts(poses, truth).max() < 2
            assert poses[0, :3, 2:] == pytest.approx(np.eye(3, 2) * [1, 0], abs=0.03)  # along x
            assert np.abs(poses[:, 2, 3]).max() < 0.05


def test_a_wall_taken_for_the_floor_is_corrected_once_and_everything_follows(tmp_path):
    truth = walk(90).ground_truth.poses
    with new_slam() as slam:
        slam.start_at(level_pose(np.array([0, -1.0, 0])), levelled=True, find_level=True)
        grids, results = OccupancyMapper(slam.config.grid), []
        for frame in frames(90):
            results.append(slam.process(frame))
            grids.update(slam.snapshot())
        slam.finish()
        slam.save(tmp_path / "map.cbknn")
        grid, snapshot = grids.update(slam.snapshot()), slam.snapshot()
        assert slam.gaussians().means[:, 2].quantile(0.02) == pytest.approx(-HEIGHT, abs=0.06)

    errors = tilts(np.array([result.T_world_camera for result in results]), truth)
    assert errors[0] > 80 and errors[-1] < 2
    assert np.count_nonzero(np.abs(np.diff(errors)) > 5) == 1
    odometry = np.array([result.T_odom_camera for result in results])
    steps = [se3.inverse(poses[:-1]) @ poses[1:] for poses in (odometry, truth)]
    assert se3.angle(se3.inverse(steps[0]) @ steps[1]).max() < 0.02
    assert grid.origin[2] == pytest.approx(-HEIGHT, abs=0.05)
    afresh = OccupancyMapper(slam.config.grid).update(snapshot)
    marks = [np.count_nonzero(each.cells == OCCUPIED) for each in (grid, afresh)]
    assert marks[0] == pytest.approx(marks[1], rel=0.05) and marks[0] > 100
    with new_slam() as loaded:
        loaded.load(tmp_path / "map.cbknn")
        assert loaded.levelled
        np.testing.assert_allclose(loaded.snapshot().poses, snapshot.poses, atol=1e-9)


@pytest.mark.parametrize("levelled", [True, False])
def test_a_loaded_map_keeps_its_frame_if_it_was_levelled(tmp_path, levelled):
    start = level_pose(np.array([0, -1.0, -0.2]))
    with new_slam() as slam:
        slam.start_at(start, levelled)
        for frame in frames()[:AT_THE_WALL]:
            slam.process(frame)
        slam.save(tmp_path / "map.cbknn")
    with new_slam() as slam:
        slam.load(tmp_path / "map.cbknn")
        Run(slam, walk()).track()
        first = slam.snapshot().poses[:1]
        assert slam.levelled and slam.statistics().keyframes > 5
    if levelled:
        assert first[0] == pytest.approx(start)
    else:
        assert tilts(first, walk().ground_truth.poses[:1]) < 2


def test_an_accelerometer_has_the_last_word():
    """Here it says that the room leans by 4°, as a ship's cabin may."""
    leaning = se3.exp(np.r_[0, 0, 0, np.radians(4), 0, 0]) @ walk().ground_truth.poses
    with new_slam() as slam:
        slam.start_at(leaning[0], levelled=True, find_level=True)
        for frame, T in zip(frames(), leaning, strict=True):
            slam.process(replace(frame, acceleration=9.81 * T[2, :3], R_gyro_camera=T[:3, :3]))
        slam.finish()
        assert tilts(slam.trajectories()[0].poses, leaning).max() < 1


@pytest.mark.parametrize("degrees", [90, 180])
def test_a_faulty_imu_takes_its_gravity_with_it(degrees):
    """Its frame is turned about the optical axis."""
    truth = walk().ground_truth.poses
    felt = truth @ se3.exp(np.r_[0, 0, 0, 0, 0, np.radians(degrees)])
    with new_slam() as slam:
        slam.start_at(level_pose(felt[0, 2, :3]), levelled=True)
        for frame, T in zip(frames(), felt, strict=True):
            slam.process(replace(frame, acceleration=9.81 * T[2, :3], R_gyro_camera=T[:3, :3]))
        slam.finish()
        assert slam.sensors().faults and not slam.snapshot().attitudes
        assert slam.sensors().used == ("camera",)
        assert slam.levelled and tilts(slam.trajectories()[0].poses, truth).max() < 2


def test_a_level_that_is_nearly_right_makes_no_pose_jump_and_is_trimmed_at_the_end():
    truth = walk().ground_truth.poses
    with new_slam() as slam:
        tilted = se3.exp(np.r_[0, 0, 0, np.radians(3), 0, 0]) @ truth[0]
        slam.start_at(tilted, levelled=True, find_level=True)
        online = np.array([slam.process(frame).T_world_camera for frame in frames()])
        slam.finish()
        assert tilts(online, truth) == pytest.approx(3, abs=0.7)
        assert tilts(slam.trajectories()[0].poses, truth).max() < 1.5
