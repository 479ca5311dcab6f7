import cv2
import numpy as np
import pytest
from plyfile import PlyData
from scipy.spatial.transform import Rotation

from cbknn_slam_core.cli.main import main
from cbknn_slam_core.io.files.trajectory_file import read_trajectory
from cbknn_slam_core.io.synthetic.rooms import demo_sequence


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapped")
    assert main(["demo", "--no-noise", "--max-frames", "40", "--out", str(folder)]) == 0
    return folder


def export(map_path, folder):
    return main(["export", str(map_path), "--out", str(folder)])


def centres(path):
    vertices = PlyData.read(path)["vertex"]
    return np.column_stack([vertices[axis] for axis in "xyz"])


def test_exports_hold_the_map_and_full_size_keyframes_at_their_poses(mapped, tmp_path):
    assert export(mapped / "map.cbknn", tmp_path) == 0

    for name in ("map.ply", "cloud.ply"):
        np.testing.assert_allclose(centres(tmp_path / name), centres(mapped / "map.ply"), atol=1e-4)
    trajectory, demo = read_trajectory(mapped / "trajectory.txt"), demo_sequence(noise=False)
    images = np.genfromtxt(tmp_path / "colmap/sparse/0/images.txt", str)
    assert len(images) >= 2
    for row in images:
        w, x, y, z, *translation = row[1:8].astype(float)
        position = -Rotation.from_quat([x, y, z, w]).inv().apply(translation)
        gaps = np.linalg.norm(trajectory.poses[:, :3, 3] - position, axis=1)
        rgb = cv2.imread(str(tmp_path / "colmap/images" / row[9]))[..., ::-1].copy()
        assert gaps.min() < 1e-4
        assert cv2.PSNR(rgb, demo.read(gaps.argmin()).rgb) > 35


def test_earlier_results_are_not_overwritten(mapped, capsys):
    assert export(mapped / "map.cbknn", mapped) == 2
    assert "map.ply exists" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["map.ply", "missing.cbknn"])
def test_what_is_not_a_map_is_refused_by_name(mapped, tmp_path, capsys, name):
    assert export(mapped / name, tmp_path / "out") != 0
    assert name in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
