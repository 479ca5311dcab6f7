"""`render()`: the rasterizer as a torch autograd function."""

import functools
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from cbknn_slam_core.backend.arrays import Device, device_of
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer, aligned
from cbknn_slam_core.rendering.types import Gaussians, Smoothing, View


def render(
    gaussians: Gaussians,
    camera: Camera,
    T_world_camera: torch.Tensor,
    smoothing: Smoothing | None = None,
) -> View:
    """Draw the Gaussians on their own device. Gradients reach all their parameters and the pose."""
    pose = torch.as_tensor(T_world_camera)
    if pose.shape != (4, 4):
        raise InputError(f"T_world_camera must have shape (4, 4), not {tuple(pose.shape)}")
    padding = aligned(len(gaussians)) - len(gaussians)
    packed = torch.nn.functional.pad(gaussians.packed().float(), (0, padding)).contiguous()
    wanted = torch.is_grad_enabled() and (packed.requires_grad or pose.requires_grad)
    return View.of(_Render.apply(packed, pose, camera, smoothing, wanted))


class _Pool:
    """Rasterizers are reused for their scratch memory, once no graph needs them."""

    def __init__(self, device: Device, threads: int) -> None:
        self.backend = Backend(device, threads)
        self._idle: deque[Rasterizer] = deque(maxlen=2)

    def lend(self, borrower: Any) -> Rasterizer:
        rasterizer = self._idle.pop() if self._idle else Rasterizer(self.backend)
        weakref.finalize(borrower, self._idle.append, rasterizer)
        return rasterizer


shared_pool = functools.lru_cache(maxsize=4)(_Pool)


class _Render(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        packed: torch.Tensor,
        pose: torch.Tensor,
        camera: Camera,
        smoothing: Smoothing | None,
        for_backward: bool,
    ) -> torch.Tensor:
        pool = shared_pool(device_of(packed), torch.get_num_threads())
        with pool.backend.running():
            ctx.rasterizer = pool.lend(ctx)
            ctx.T_world_camera = pose.detach().cpu().double().numpy().copy()
            ctx.pose_like = pose.new_empty(0)
            ctx.gradient = torch.zeros_like(packed) if ctx.needs_input_grad[0] else None
            block = Block(packed.detach(), ctx.gradient)
            T_camera_world = se3.inverse(ctx.T_world_camera)
            image = ctx.rasterizer.forward([block], T_camera_world, camera, smoothing, for_backward)
            image = torch.as_tensor(image)
            if for_backward:
                ctx.image = image.clone()  # so that callers may change their view in place
        return image

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        with ctx.rasterizer.backend.running():
            for_pose = ctx.needs_input_grad[1]
            d_motion = ctx.rasterizer.backward(ctx.image, d_image.contiguous(), for_pose)
            d_packed = None
            if ctx.gradient is not None:
                d_packed = ctx.gradient.clone()
                ctx.gradient.zero_()  # a retained graph may come here again
        R = ctx.T_world_camera[:3, :3]
        d_pose = np.zeros((4, 4))
        d_pose[:3, :3], d_pose[:3, 3] = R @ d_motion[:, :3].T, -R @ d_motion[:, 3]
        return d_packed, ctx.pose_like.new_tensor(d_pose) if for_pose else None, None, None, None
