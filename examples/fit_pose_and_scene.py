"""Fit a scene to an RGB-D image, then find a second camera in it: `render()` in plain PyTorch."""

import torch

from cbknn_slam_core import Camera, Gaussians, Smoothing, View, render
from cbknn_slam_core.cli.parser import Parser

CAMERA = Camera(fx=60, fy=60, cx=39.5, cy=29.5, width=80, height=60)


def true_scene(device: str) -> Gaussians:
    """A wavy, colourful wall about a metre ahead."""
    x, y = torch.cartesian_prod(torch.linspace(-1, 1, 50), torch.linspace(-0.8, 0.8, 40)).T
    means = torch.stack([x, y, 1 + 0.15 * torch.sin(4 * x) * torch.cos(5 * y)], 1)
    colors = 0.5 + 0.4 * torch.stack([(9 * x).sin(), (11 * y).sin(), (7 * (x + y)).cos()], 1)
    scales, opacities = torch.full_like(means, 0.035), torch.full_like(x, 0.9)
    quats = torch.tensor([1.0, 0, 0, 0]).repeat(len(x), 1)
    return Gaussians(*(each.to(device) for each in (means, scales, quats, opacities, colors)))


def exp(twist: torch.Tensor) -> torch.Tensor:
    """The rigid motion (4, 4) of a twist (6,): translation, then rotation."""
    turn = torch.linalg.cross(torch.eye(3).to(twist), twist[None, 3:])
    generator = torch.cat([turn, twist[:3, None]], 1)
    return torch.linalg.matrix_exp(torch.nn.functional.pad(generator, (0, 0, 0, 1)))


def l1(view: View, seen: View) -> torch.Tensor:
    """(H, W): the paper's error at each pixel."""
    return (view.depth - seen.depth).abs() + 0.6 * (view.color - seen.color).abs().sum(2)


def fit_scene(start: Gaussians, seen: View, T_world_camera: torch.Tensor) -> Gaussians:
    # render() takes physical values, so the parameters are kept in unbounded forms.
    forms = start.means, start.scales.log(), start.quats, start.opacities.logit(), start.colors
    means, log_scales, quats, logits, colors = leaves = [x.clone().requires_grad_() for x in forms]
    rates = (1e-3, 0.01, 0.01, 0.05, 0.02)
    adam = torch.optim.Adam({"params": x, "lr": r} for x, r in zip(leaves, rates, strict=True))

    def scene() -> Gaussians:
        return Gaussians(means, log_scales.exp(), quats, logits.sigmoid(), colors)

    for _ in range(100):
        adam.zero_grad()
        l1(render(scene(), CAMERA, T_world_camera), seen).mean().backward()
        adam.step()
    return Gaussians.unpack(scene().packed().detach())


def fit_pose(scene: Gaussians, seen: View, start: torch.Tensor, steps: int = 100) -> torch.Tensor:
    twist = start.new_zeros(6, requires_grad=True)
    adam = torch.optim.Adam([twist], lr=0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    for _ in range(steps):
        adam.zero_grad()
        view = render(scene, CAMERA, start @ exp(twist), Smoothing(k0=5, alpha=0.2))
        l1(view, seen)[view.silhouette > 0.99].sum().backward()
        adam.step()
        schedule.step()
    return (start @ exp(twist)).detach()


def main(device: str) -> dict[str, tuple[float, float]]:
    """The errors before and after each fit."""
    torch.manual_seed(0)
    truth, first = true_scene(device), torch.eye(4, device=device)
    second = exp(torch.tensor([0.04, -0.02, 0.03, 0.01, -0.03, 0.02], device=device))
    first_image, second_image = render(truth, CAMERA, first), render(truth, CAMERA, second)

    means, grey = truth.means + 0.01 * torch.randn_like(truth.means), 0 * truth.colors + 0.5
    rough = Gaussians(means, truth.scales, truth.quats, truth.opacities, grey)
    scene = fit_scene(rough, first_image, first)
    pose = fit_pose(scene, second_image, first)

    images = [l1(render(each, CAMERA, first), first_image).mean() for each in (rough, scene)]
    metres = [(each - second)[:3, 3].norm() for each in (first, pose)]
    return {
        "image error": (float(images[0]), float(images[1])),
        "position error, m": (float(metres[0]), float(metres[1])),
    }


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    for name, (before, after) in main(parser.parse_args().device).items():
        print(f"{name}: {before:.4f} -> {after:.4f}")
