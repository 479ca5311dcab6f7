"""`run` on a robot's recording."""

import csv
import json

import numpy as np
import pytest
from drives import short_drive, write_drive
from recordings import save

from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.files.trajectory_file import read_trajectory

FRAMES = 20


def run(source, out, *more):
    flags = f"--device cpu --max-frames {FRAMES} --set mapping.steps=2"
    assert main(["run", str(source), "--out", str(out), *flags.split(), *more]) == 0
    return read_trajectory(out / results.ONLINE_TRAJECTORY)


def test_the_map_starts_at_the_base_and_every_frame_has_a_deviation(tmp_path):
    drive = short_drive()
    online = run(write_drive(tmp_path / "drive", drive), tmp_path)
    truth = se3.inverse(drive.T_world_start) @ drive.ground_truth.poses[:FRAMES]
    assert online.poses[0] == pytest.approx(drive.robot.T_base_camera, abs=1e-3)
    assert se3.distance(se3.inverse(truth) @ online.poses).max() < 0.03
    rows = list(csv.reader((tmp_path / results.TRACKING).read_text().splitlines()))
    assert rows[0] == ["stamp", "state", "sigma_m", "sigma_deg"]
    assert [float(row[0]) for row in rows[1:]] == pytest.approx(online.stamps, abs=1e-6)
    assert rows[-1][1] == "tracking"
    assert 0 < float(rows[-1][2]) < 0.2 and 0 < float(rows[-1][3]) < 5


@pytest.mark.parametrize("damaged", [0, 1])
def test_an_initial_pose_places_frames_that_the_map_has_never_seen(tmp_path, damaged):
    folder = write_drive(tmp_path / "drive", short_drive())
    run(folder, tmp_path / "map")
    for image in sorted((folder / "depth").iterdir())[:damaged]:
        image.write_bytes(b"not an image")
    saved = str(tmp_path / "map" / results.MAP)
    online = run(folder, tmp_path, "--map", saved, "--localize", "--initial-pose", "-9", "2", "180")
    T_map_base = online.poses[0] @ se3.inverse(short_drive().robot.T_base_camera)
    assert len(online) == FRAMES - damaged
    assert T_map_base[:2, [0, 3]] == pytest.approx(np.array([[-1, -9], [0, 2]]), abs=1e-3)


def test_a_fault_is_named_once_and_a_frame_without_a_pose_has_no_deviation(tmp_path, capsys):
    folder = write_drive(tmp_path / "drive", short_drive())
    np.savetxt(folder / "imu.txt", short_drive().imu + np.eye(7)[0] * 37)
    (folder / "odometry.txt").unlink()
    save(min((folder / "depth").iterdir()), np.zeros((120, 160), np.uint16))
    run(folder, tmp_path)
    sensors = json.loads((tmp_path / results.METRICS).read_text())["sensors"]
    (fault,) = sensors["faults"]
    assert "imu.txt is not used: its stamps are 37 s ahead" in fault
    assert "camera" in sensors["used"] and "gyro" not in sensors["used"]
    assert capsys.readouterr().out.count(fault) == 1
    assert (tmp_path / results.TRACKING).read_text().splitlines()[1] == "1000.000000,lost,,"
