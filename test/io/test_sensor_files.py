import shutil

import numpy as np
import pytest
from drives import assert_carries_the_sensors, short_drive, write_drive
from scipy.spatial.transform import Rotation

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.inputs import open_input

STREAMS = {"odometry.txt": "T_odom_camera", "imu.txt": "R_gyro_camera"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_drive(tmp_path_factory.mktemp("drive"), short_drive())


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "drive")


def rewrite(path, change):
    np.savetxt(path, change(np.loadtxt(path)), "%.6f")


def missing(sequence, field):
    return [n for n in range(len(sequence)) if getattr(sequence.read(n), field) is None]


@pytest.mark.parametrize("stride", [1, 7])
def test_frames_carry_the_folders_sensors(original, stride):
    sequence = open_input(original)
    assert_carries_the_sensors(sequence, short_drive(), stride)
    assert sequence.sensors.faults == []


def test_a_spreadsheets_copy_reads_the_same(folder):
    for name in ("odometry.txt", "imu.txt", "mount.txt"):
        rows = [",".join(map(str, row)) for row in np.loadtxt(folder / name, ndmin=2)[::-1]]
        (folder / name).write_text(
            "\r\n".join(["t,x,y,z", *rows, rows[0] * (len(rows) > 1)]), "utf-8-sig"
        )
    assert_carries_the_sensors(open_input(folder), short_drive(), 5)


def test_slower_odometry_is_interpolated(folder):
    rewrite(folder / "odometry.txt", lambda rows: rows[::3])
    sequence = open_input(folder)
    for index in (13, 37):  # at a steady speed, and in a steady turn
        error = (
            se3.inverse(sequence.read(index).T_odom_camera)
            @ short_drive().read(index).T_odom_camera
        )
        assert np.abs(se3.log(error)).max() < 0.005
    assert sequence.sensors.faults == []


@pytest.mark.parametrize(("name", "field"), STREAMS.items())
def test_a_gap_is_left_out_and_named_once(folder, name, field):
    rewrite(folder / name, lambda rows: rows[(rows[:, 0] < 1001.01) | (rows[:, 0] > 1001.99)])
    sequence = open_input(folder)
    assert missing(sequence, field) in (list(range(16, 30)), list(range(16, 31)))
    (fault,) = sequence.sensors.faults
    assert f"{name} is missing for 1.0 s in all, first 1.0 s into" in fault


@pytest.mark.parametrize(("scale", "shift"), [(1, 3600), (1, -1.5), (1e9, 0)])
@pytest.mark.parametrize(("name", "field"), STREAMS.items())
def test_another_clock_is_not_used(folder, name, field, scale, shift):
    rewrite(folder / name, lambda rows: np.c_[rows[:, 0] * scale + shift, rows[:, 1:]])
    sequence = open_input(folder)
    assert len(missing(sequence, field)) == len(sequence)
    (fault,) = sequence.sensors.faults
    assert fault.startswith(f"{name} is not used") and "one clock" in fault


@pytest.mark.parametrize(
    ("name", "row", "why"),
    [
        ("odometry.txt", "1000.1 0 0 0 0 0", "expected 'timestamp tx"),
        ("odometry.txt", "1000.1 0 0 0 0 0 0 0", "qx qy qz qw is not a unit quaternion"),
        ("imu.txt", "1000.1 0 nan 0 0 0 9.8", "expected 'timestamp wx"),
        ("mount.txt", "0 0 1 0 0 0 1", "expected only one pose"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(folder, name, row, why):
    lines = (folder / name).read_text().splitlines()
    (folder / name).write_text("\n".join([*lines, row]))
    with pytest.raises(InputError, match=f"{name}, line {len(lines) + 1}: {why}"):
        open_input(folder)


@pytest.mark.filterwarnings("error")
def test_an_absurd_rate_costs_only_its_own_frames(folder):
    def spoil(rows):
        rows[len(rows) // 2, 1] = 1e308
        return rows

    rewrite(folder / "imu.txt", spoil)
    assert 1 <= len(missing(open_input(folder), "R_gyro_camera")) <= 2


def test_a_mount_in_millimetres_is_refused(folder):
    (folder / "mount.txt").write_text("150 0 300 -0.5 0.5 -0.5 0.5")
    with pytest.raises(InputError, match="line 1: the position is not in metres"):
        open_input(folder)


def test_a_mount_of_the_cameras_link_is_turned(folder):
    (folder / "mount.txt").write_text("0.15 0.05 0.6 0 0.08715574 0 0.9961947")
    sequence = open_input(folder)
    assert_carries_the_sensors(sequence, short_drive(), 20)
    assert "camera's link" in sequence.sensors.faults[0]


def test_an_inverted_mount_is_named_and_a_camera_on_its_side_is_not(folder):
    def faults_with(T):
        numbers = np.r_[T[:3, 3], Rotation.from_matrix(T[:3, :3]).as_quat()]
        np.savetxt(folder / "mount.txt", numbers[None])
        return open_input(folder).sensors.faults

    mount = open_input(folder).read(0).T_base_camera
    for yaw in (0, 90, 180, -90):
        turn, roll = (se3.exp(np.radians([0, 0, 0, 0, 0, angle])) for angle in (yaw, 90))
        assert not faults_with(turn @ mount @ roll) + faults_with(turn @ mount @ roll.T)
    assert "base's pose in the optical frame" in faults_with(se3.inverse(mount))[0]
    assert_carries_the_sensors(open_input(folder), short_drive(), 20)


def test_stamps_in_nanoseconds_are_named(folder):
    np.savetxt(folder / "imu.txt", np.loadtxt(folder / "imu.txt") * [1e9, *[1] * 6])
    assert "its stamps are in nanoseconds" in open_input(folder).sensors.faults[0]


def test_odometry_needs_a_mount_which_may_be_the_identity(folder):
    (folder / "mount.txt").unlink()
    sequence = open_input(folder)
    assert sequence.read(9).T_odom_camera is None
    assert "add mount.txt" in sequence.sensors.faults[0]
    (folder / "mount.txt").write_text("0 0 0 0 0 0 1")
    frame = open_input(folder).read(9)
    assert frame.T_base_camera is None
    assert frame.T_odom_camera == pytest.approx(short_drive().odometry.poses[9], abs=1e-5)
