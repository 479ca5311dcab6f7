import numpy as np
import torch
from small_views import CAMERA

from cbknn_slam_core.alignment.pyramid import MASKED
from cbknn_slam_core.backend.kernels import native, native_camera
from cbknn_slam_core.rendering.rasterizer import Block, block_table


def test_carving_removes_only_what_is_seen_through_or_too_coarse(backend):
    depth = torch.full((59, 81), 2.0, device=str(backend.device))
    depth[:, :20] = 0
    cases = {  # x, z, scale: removed
        (0, 1.0, 0.01): True,
        (0, 1.95, 0.01): False,
        (0, 3.0, 0.01): False,
        (-0.5, 1.0, 0.01): False,
        (5, 1.0, 0.01): False,
        (0, -1.0, 0.01): False,
        (0, 2.0, 0.3): True,
        (0, 3.0, 0.5): False,
    }
    x, z, scale = torch.tensor([*cases] * 2).T
    parameters = torch.ones(14, 16)
    parameters[0], parameters[1], parameters[2], parameters[3:6] = x, 0, z, scale
    parameters = parameters.to(str(backend.device))
    free = native_camera(CAMERA), depth.data_ptr(), native.Margin(0.05, 0.02, 0.1)
    assert (
        backend.kernels.carve_gaussians(block_table(backend, [Block(parameters)]), np.eye(4), *free)
        == 4
    )
    assert (parameters[10] == 0).tolist() == [*cases.values()] * 2
    old = torch.full_like(depth, 2.0)
    old[:10] = 1.0
    assert backend.kernels.carve_depth(old.data_ptr(), free[0], np.eye(4), *free) == 10 * 61
    assert (old[:10, 20:] == MASKED).all() and (old[:10, :20] == 1).all()


def test_carving_reaches_fine_gaussians_just_outside_the_image(backend):
    depth = torch.full((CAMERA.height, CAMERA.width), 2.0, device=str(backend.device))
    right, bottom = CAMERA.width - 1, CAMERA.height - 1
    outside = [[(-d, 9), (right + d, 9), (9, -d), (9, bottom + d)] for d in (4, 7)]
    u, v = np.array(outside * 2, float).reshape(16, 2).T
    parameters = torch.ones(14, 16)
    parameters[:3] = torch.from_numpy(CAMERA.backproject(u, v, np.ones(16)).T)
    parameters[3:6, :8], parameters[3:6, 8:] = 0.01, 0.3
    parameters = parameters.to(str(backend.device))
    free = native_camera(CAMERA), depth.data_ptr(), native.Margin(0.05, 0.02, 0.1)
    backend.kernels.carve_gaussians(block_table(backend, [Block(parameters)]), np.eye(4), *free)
    assert (parameters[10] == 0).tolist() == [True] * 4 + [False] * 12
