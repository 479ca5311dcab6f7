"""Posed images in COLMAP's text layout, which Gaussian splatting and NeRF trainers read."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cbknn_slam_core.geometry import quaternion, se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.files.atomic import atomic_write
from cbknn_slam_core.io.images.image_codec import encode_png

PosedImage = tuple[Camera, np.ndarray, np.ndarray]
"""The camera, T_world_camera, and RGB (H, W, 3) uint8."""


def write_colmap(
    folder: Path, images: Iterable[PosedImage], points: np.ndarray, colors: np.ndarray
) -> None:
    """Write `images/` and `sparse/0/`. The points (N, 3) and their colours seed a trainer."""
    model = folder / "sparse" / "0"
    for subfolder in (model, folder / "images"):
        subfolder.mkdir(parents=True, exist_ok=True)
    camera_ids: dict[Camera, int] = {}
    image_lines = []
    for image_id, (camera, T_world_camera, rgb) in enumerate(images, 1):
        name = f"{image_id:06d}.png"
        with atomic_write(folder / "images" / name) as file:
            file.write(encode_png(rgb))
        camera_id = camera_ids.setdefault(camera, len(camera_ids) + 1)
        # Each image has a second line for its keypoints, of which there are none.
        image_lines += [_line(image_id, *_pose(T_world_camera), camera_id, name), ""]
    camera_lines = [_line(number, *_pinhole(camera)) for camera, number in camera_ids.items()]
    _write(model / "cameras.txt", "CAMERA_ID MODEL WIDTH HEIGHT FX FY CX CY", camera_lines)
    _write(model / "images.txt", "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME", image_lines)
    with atomic_write(model / "points3D.txt") as file:
        rows = np.column_stack([np.arange(1, len(points) + 1), points, colors])
        np.savetxt(
            file, rows, "%d %.6f %.6f %.6f %d %d %d 0", header="POINT3D_ID X Y Z R G B ERROR"
        )


def _pose(T_world_camera: np.ndarray) -> list[float]:
    T_camera_world = se3.inverse(T_world_camera)
    x, y, z, w = quaternion.of_pose(T_camera_world)
    return [w, x, y, z, *T_camera_world[:3, 3]]


def _pinhole(camera: Camera) -> tuple[object, ...]:
    """COLMAP puts the centre of the first pixel at (0.5, 0.5)."""
    size = camera.width, camera.height
    return "PINHOLE", *size, camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5


def _line(*fields: object) -> str:
    return " ".join(map(str, fields))


def _write(path: Path, columns: str, lines: list[str]) -> None:
    with atomic_write(path) as file:
        file.write("".join(f"{line}\n" for line in [f"# {columns}", *lines]).encode())
