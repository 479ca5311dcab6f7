import cv2
import numpy as np
import pytest
import torch
from plyfile import PlyData
from scipy.spatial.transform import Rotation
from scipy.special import expit

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.exports.colmap import write_colmap
from cbknn_slam_core.io.exports.ply import write_cloud, write_splats
from cbknn_slam_core.rendering.types import Gaussians


def some_gaussians(count):
    rng = np.random.default_rng(count)
    shapes = (count, 3), (count, 3), (count, 4), (count,), (count, 3)
    return Gaussians(*(torch.from_numpy(rng.uniform(0.01, 0.99, s)).float() for s in shapes))


def columns(vertices, *names):
    return np.column_stack([vertices[name] for name in names])


@pytest.mark.parametrize("count", [0, 70_000])
def test_splats_have_the_standard_62_floats(tmp_path, count):
    gaussians = some_gaussians(count)
    write_splats(tmp_path / "map.ply", gaussians)
    ply = PlyData.read(tmp_path / "map.ply")
    v = ply["vertex"].data
    rest = [f"f_rest_{n}" for n in range(45)]
    dc, scales = ["f_dc_0", "f_dc_1", "f_dc_2"], ["scale_0", "scale_1", "scale_2"]
    rotation = ["rot_0", "rot_1", "rot_2", "rot_3"]
    names = ["x", "y", "z", "nx", "ny", "nz", *dc, *rest, "opacity", *scales, *rotation]
    assert (ply.text, ply.byte_order, v.dtype) == (False, "<", [(name, "<f4") for name in names])
    assert not columns(v, "nx", "ny", "nz", *rest).any()
    for read, written in (
        (columns(v, *"xyz"), gaussians.means),
        (columns(v, *dc) * 0.28209479 + 0.5, gaussians.colors),
        (expit(v["opacity"]), gaussians.opacities),
        (np.exp(columns(v, *scales)), gaussians.scales),
        (columns(v, *rotation), torch.nn.functional.normalize(gaussians.quats)),
    ):
        np.testing.assert_allclose(read, written, atol=1e-6)


def test_extreme_gaussians_give_finite_numbers_and_undrawable_ones_are_left_out(tmp_path):
    g = some_gaussians(5)
    g.opacities[0], g.opacities[1], g.scales[2], g.quats[3], g.means[4] = 0, 1, 0, 0, torch.nan
    write_splats(tmp_path / "map.ply", g)
    v = PlyData.read(tmp_path / "map.ply")["vertex"].data
    assert len(v) == 3 and np.isfinite(columns(v, *v.dtype.names)).all()


def test_the_cloud_has_a_byte_for_each_colour(tmp_path):
    gaussians = some_gaussians(9)
    gaussians.colors[0] = torch.tensor([1.2, -0.1, 0.2])
    write_cloud(tmp_path / "cloud.ply", gaussians)
    v = PlyData.read(tmp_path / "cloud.ply")["vertex"].data
    np.testing.assert_array_equal(columns(v, *"xyz"), gaussians.means)
    assert columns(v, "red", "green", "blue")[0].tolist() == [255, 0, 51]


def test_colmap_points_project_onto_their_pixels(tmp_path):
    cameras = [Camera(50, 52, 19.5, 14, 40, 30), Camera(30, 31, 11, 9, 24, 20)] * 2
    poses = se3.exp(np.random.default_rng(0).normal(size=(4, 6)))
    images, points = [], []
    for camera, T_world_camera in zip(cameras, poses, strict=True):
        rgb = np.zeros((camera.height, camera.width, 3), np.uint8)
        rgb[7, 5] = (255, 9, 0)
        images.append((camera, T_world_camera, rgb))
        points.append(se3.transform(T_world_camera, camera.backproject(5, 7, 2.0)[None])[0])

    write_colmap(tmp_path, images, np.array(points), np.tile([255, 9, 0], (4, 1)))

    def rows(name):
        lines = (tmp_path / "sparse/0" / name).read_text().splitlines()
        return [line.split() for line in lines if not line.startswith("#")]

    models = {row[0]: row[1:] for row in rows("cameras.txt")}
    assert len(models) == 2 and rows("images.txt")[1::2] == [[]] * 4
    for image, point in zip(rows("images.txt")[::2], rows("points3D.txt"), strict=True):
        w, x, y, z, *translation = map(float, image[1:8])
        seen = Rotation.from_quat([x, y, z, w]).apply(np.double(point[1:4])) + translation
        width, height, fx, fy, cx, cy = map(float, models[image[8]][1:])
        assert seen[:2] / seen[2] * (fx, fy) + (cx, cy) == pytest.approx((5.5, 7.5), abs=1e-3)
        bgr = cv2.imread(str(tmp_path / "images" / image[9]))
        assert bgr.shape[:2] == (height, width)
        assert bgr[7, 5, ::-1].tolist() == list(map(int, point[4:7]))
