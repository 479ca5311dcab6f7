"""The rasterizer in plain PyTorch: every Gaussian at every pixel, so for small scenes only."""

import torch

from cbknn_slam_core.backend.kernels import NEAR
from cbknn_slam_core.config import MAX_NEIGHBOURS
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.rendering.types import Gaussians, Smoothing, View

DILATION, FRUSTUM_SLACK, EPSILON, CELL = 0.3, 0.15, 1e-6, 8
MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.99
VISIBLE_TRANSMITTANCE, MIN_TRANSMITTANCE = 9e-3, 9e-5


def render_reference(
    gaussians: Gaussians,
    camera: Camera,
    T_world_camera: torch.Tensor,
    smoothing: Smoothing | None = None,
) -> View:
    """What `render()` computes, gradients included, in the precision of its arguments."""
    local = _in_front(gaussians, T_world_camera)
    points = (local.means - T_world_camera[:3, 3]) @ T_world_camera[:3, :3]
    centres, conics = _project(local, points, T_world_camera[:3, :3].T, camera)
    pixels = torch.cartesian_prod(torch.arange(camera.height), torch.arange(camera.width))
    pixels = pixels.flip(1).to(centres)
    offsets = centres - pixels[:, None]  # (pixels, N, 2)

    def falloff(d: torch.Tensor) -> torch.Tensor:
        power = torch.einsum("pni,nij,pnj->pn", d, conics, d)
        return (local.opacities * torch.exp(-0.5 * power)).clamp(max=MAX_ALPHA)

    f = falloff(offsets)
    f = f * (f >= MIN_ALPHA)
    f = f * (_transmittance(f) >= MIN_TRANSMITTANCE)
    alphas, colors = f, local.colors.expand(len(pixels), -1, -1)
    if smoothing is not None:
        near = _neighbours(f, offsets, _neighbour_counts(centres, pixels, smoothing))
        if smoothing.position:
            pull = (_mean(offsets, near.to(f)) - offsets).detach()
            shift = smoothing.alpha * pull / (pull.norm(dim=2, keepdim=True) + EPSILON)
            alphas = torch.where(near, falloff(offsets + shift), f)
        if smoothing.color:
            colors = torch.where(near[..., None], _mean(colors, f * near), colors)
    weights = alphas * _transmittance(alphas)
    channels = [
        *torch.einsum("pn,pnc->cp", weights, colors),
        weights @ points[:, 2],
        weights.sum(1),
    ]
    return View.of(torch.stack(channels).reshape(5, camera.height, camera.width))


def _in_front(gaussians: Gaussians, T_world_camera: torch.Tensor) -> Gaussians:
    """The usable Gaussians, nearest first."""
    packed = gaussians.packed()
    depths = (gaussians.means - T_world_camera[:3, 3]) @ T_world_camera[:3, 2]
    usable = packed.isfinite().all(0) & (gaussians.quats != 0).any(1) & (depths > NEAR)
    order = depths.argsort(stable=True)
    return Gaussians.unpack(packed[:, order[usable[order]]])


def _project(
    gaussians: Gaussians, points: torch.Tensor, R_camera_world: torch.Tensor, camera: Camera
) -> tuple[torch.Tensor, torch.Tensor]:
    focal, middle, size = points.new_tensor(
        [[camera.fx, camera.fy], [camera.cx, camera.cy], [camera.width, camera.height]]
    )
    centres = focal * points[:, :2] / points[:, 2:] + middle
    levers = middle - centres.clamp(-FRUSTUM_SLACK * size, (1 + FRUSTUM_SLACK) * size)
    jacobians = torch.cat([focal.diag().expand(len(points), 2, 2), levers[..., None]], 2)

    quats = gaussians.quats / gaussians.quats.norm(dim=1, keepdim=True)
    real, imaginary = quats[:, :1, None], quats[:, None, 1:].expand(-1, 3, 3)
    axes = torch.diag_embed(gaussians.scales)  # one a row
    twist = 2 * torch.linalg.cross(imaginary, axes)
    axes = axes + real * twist + torch.linalg.cross(imaginary, twist)

    on_screen = jacobians @ R_camera_world @ axes.mT / points[:, 2, None, None]
    return centres, torch.linalg.inv(on_screen @ on_screen.mT + DILATION * torch.eye(2).to(points))


def _transmittance(alphas: torch.Tensor) -> torch.Tensor:
    return torch.cumprod(1 - alphas, 1) / (1 - alphas)


def _mean(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    total = weights.sum(1).clamp(min=1e-20)[:, None, None]
    return (values * weights[..., None]).sum(1, keepdim=True) / total


def _neighbour_counts(centres: torch.Tensor, pixels: torch.Tensor, s: Smoothing) -> torch.Tensor:
    same_cell = ((centres + 0.5) / CELL).floor() == (pixels[:, None] / CELL).floor()
    density = same_cell.all(2).sum(1).to(centres) / CELL**2
    growth = (s.beta * s.motion / (density + EPSILON)).clamp(min=1)
    return (s.k0 * growth + 0.5).floor().clamp(max=MAX_NEIGHBOURS)


def _neighbours(f: torch.Tensor, offsets: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    visible = (f > 0) & (_transmittance(f) >= VISIBLE_TRANSMITTANCE)
    distances = offsets.square().sum(2).masked_fill(~visible, torch.inf)
    return visible & (distances.argsort(dim=1, stable=True).argsort(dim=1) < counts[:, None])
