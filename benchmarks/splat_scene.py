"""Gaussians and views for timing rasterizers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from cbknn_slam_core import Camera, Config, Gaussians, Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.rooms import CAMERA, demo_sequence

SOURCE_FRAMES = range(0, 80, 20)
VIEW_FRAMES = range(10, 70, 10)
VIEWS_COVERED = 2
"""The source frames overlap, and together see about this many times as much as one."""


@dataclass(frozen=True)
class Scene:
    gaussians: Gaussians
    camera: Camera
    poses: np.ndarray


def room_scene(width: int, count: int | None = None) -> Scene:
    """Anisotropic Gaussians on a part of the room, with sigma 0.7 of their spacing, as in a map.
    By default there is one for every 2x2 pixels."""
    height, focal = 3 * width // 4, CAMERA.fx * width / CAMERA.width
    camera = Camera(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)
    count = count or VIEWS_COVERED * width * height // 4
    sequence, rng = demo_sequence(camera=camera), np.random.default_rng(0)
    parts, each = [], -(-count // len(SOURCE_FRAMES))
    for index in SOURCE_FRAMES:
        frame = sequence.read(index)
        known = np.argwhere(frame.depth)
        v, u = known[np.sort(rng.integers(len(known), size=each))].T  # row by row, as seeds are
        points = camera.backproject(u + rng.random(each) - 0.5, v, frame.depth[v, u])
        spacing = points[:, 2:] / focal * np.sqrt(VIEWS_COVERED * width * height / count)
        scales = 0.7 * spacing * rng.uniform(0.5, 1.5, (each, 3))
        means = se3.transform(sequence.ground_truth.poses[index], points)
        parts.append((means, scales, frame.rgb[v, u] / 255))
    means, scales, colors = (np.vstack(arrays)[:count] for arrays in zip(*parts, strict=True))
    arrays = means, scales, rng.normal(size=(count, 4)), np.full(count, 0.9), colors
    gaussians = Gaussians(*(torch.tensor(array, dtype=torch.float32) for array in arrays))
    return Scene(gaussians, camera, sequence.ground_truth.poses[VIEW_FRAMES])


def saved_scene(path: Path) -> Scene:
    """A whole map, from some of its keyframes."""
    with Slam(CAMERA, Config(device="cpu")) as slam:
        slam.load(path)
        submaps = slam.submaps()
        chosen = submaps[:: -(-len(submaps) // len(VIEW_FRAMES))]
        poses = np.array([submap.T_world_keyframe for submap in chosen])
        return Scene(slam.gaussians(), chosen[0].camera, poses)
