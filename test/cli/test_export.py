import cv2
import numpy as np
import pytest
import trimesh
from plyfile import PlyData
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from scipy.special import expit

from cbknn_slam_core.cli.main import main
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.files.trajectory_file import read_trajectory
from cbknn_slam_core.io.synthetic.rooms import demo_sequence


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapped")
    assert main(["demo", "--no-noise", "--max-frames", "40", "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def exported(mapped, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert export(mapped / "map.cbknn", folder) == 0
    return folder


def export(map_path, folder):
    return main(["export", str(map_path), "--out", str(folder)])


def centres(path):
    vertices = PlyData.read(path)["vertex"]
    return np.column_stack([vertices[axis] for axis in "xyz"])


def test_exports_hold_the_map_and_full_size_keyframes_at_their_poses(mapped, exported):
    for name in ("map.ply", "cloud.ply"):
        np.testing.assert_allclose(centres(exported / name), centres(mapped / "map.ply"), atol=1e-4)
    trajectory, demo = read_trajectory(mapped / "trajectory.txt"), demo_sequence(noise=False)
    images = np.genfromtxt(exported / "colmap/sparse/0/images.txt", str)
    assert len(images) >= 2
    for row in images:
        w, x, y, z, *translation = row[1:8].astype(float)
        position = -Rotation.from_quat([x, y, z, w]).inv().apply(translation)
        gaps = np.linalg.norm(trajectory.poses[:, :3, 3] - position, axis=1)
        rgb = cv2.imread(str(exported / "colmap/images" / row[9]))[..., ::-1].copy()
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


def test_the_compact_splats_are_the_plys_in_a_fifth_of_the_size(exported):
    assert (exported / "map.splat").stat().st_size < (exported / "map.ply").stat().st_size / 5
    floats = np.fromfile(exported / "map.splat", "<f4").reshape(-1, 8)[:, :6]
    octets = np.fromfile(exported / "map.splat", np.uint8).reshape(-1, 32)[:, 24:] / 255
    gaps, twins = cKDTree(centres(exported / "map.ply")).query(floats[:, :3])
    vertices = PlyData.read(exported / "map.ply")["vertex"].data
    assert len(floats) == len(vertices) and gaps.max() == 0

    def columns(name, count):
        return np.column_stack([vertices[f"{name}_{n}"][twins] for n in range(count)])

    np.testing.assert_allclose(np.log(floats[:, 3:]), columns("scale", 3), atol=1e-5)
    colors = (0.5 + 0.2820948 * columns("f_dc", 3)).clip(0, 1)
    np.testing.assert_allclose(octets[:, :3], colors, atol=0.002)
    np.testing.assert_allclose(octets[:, 3], expit(vertices["opacity"][twins]), atol=0.002)
    np.testing.assert_allclose(2 * octets[:, 4:] - 1, columns("rot", 4), atol=0.004)


@pytest.mark.parametrize("name", ["mesh.ply", "gazebo/mesh.obj"])
def test_meshes_lie_on_what_was_seen_face_the_camera_and_have_its_colours(mapped, exported, name):
    demo, mesh = demo_sequence(noise=False), trimesh.load(exported / name, process=False)
    if name.endswith("obj"):
        mesh.visual = mesh.visual.to_color()
    first = read_trajectory(mapped / "trajectory.txt").poses[0]
    mesh.apply_transform(demo.ground_truth.poses[0] @ se3.inverse(first))
    assert (np.abs(demo.scene.distance(mesh.vertices[::5])) < 0.02).mean() > 0.95

    frame, pose = demo.read(20), demo.ground_truth.poses[20]
    v, u = np.mgrid[:240:4, :320:4].reshape(2, -1)
    seen = se3.transform(pose, demo.camera.backproject(u, v, frame.depth[v, u]))
    gaps, nearest = cKDTree(mesh.vertices).query(seen)
    assert (gaps < (0.02 if name == "mesh.ply" else 0.05)).mean() > 0.9
    assert (np.sum(mesh.vertex_normals[nearest] * (pose[:3, 3] - seen), axis=1) > 0).mean() > 0.95
    colors = mesh.visual.vertex_colors[nearest, :3].astype(int)
    assert np.median(np.abs(colors - frame.rgb[v, u])) < 6
