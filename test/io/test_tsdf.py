import numpy as np

from cbknn_slam_core import Camera
from cbknn_slam_core.io.exports.tsdf import PosedDepth, fuse

CAMERA = Camera(130.0, 130.0, 39.5, 29.5, 80, 60)
GREY = np.full((60, 80, 3), 90, np.uint8)


def mesh_of(depth):
    return fuse([PosedDepth(CAMERA, np.eye(4), GREY, depth.astype(np.float32))], 0.02)


def test_a_far_noisy_wall_is_one_flat_sheet_across_the_blocks():
    mesh = mesh_of(1 / np.random.default_rng(0).normal(1 / 4.01, 0.0012, (60, 80)))
    assert (np.abs(mesh.vertices[:, 2] - 4.01) < 0.02).mean() > 0.99
    assert mesh.body_count == 1 and mesh.euler_number == 1
    assert (mesh.visual.vertex_colors[:, :3] == 90).all()


def test_no_skin_joins_the_sides_of_a_depth_edge():
    z = mesh_of(np.where(np.indices((60, 80))[1] < 40, 1.005, 1.505)).vertices[:, 2]
    assert set(z.round(1)) == {1.0, 1.5}


def test_no_depth_gives_no_faces():
    assert len(mesh_of(np.zeros((60, 80))).faces) == 0
