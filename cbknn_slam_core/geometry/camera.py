"""The pinhole camera. Pixel centres are at integer coordinates; x is right, y down, z ahead."""

from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.errors import InputError

MAX_IMAGE_SIDE = 8192
MAX_INTRINSIC = 1e7


def check_image_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise InputError(
            f"an image of {width}x{height} is outside the limit of "
            f"1 to {MAX_IMAGE_SIDE} pixels a side"
        )


def has_real_lens(fx: float, fy: float, width: int) -> bool:
    """False for focal lengths that are in millimetres, or shares of the image."""
    return all(width / 20 <= focal <= width * 100 for focal in (fx, fy))


@dataclass(frozen=True)
class Camera:
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    def __post_init__(self) -> None:
        sizes = self.fx, self.fy, self.cx, self.cy
        if not (all(abs(size) <= MAX_INTRINSIC for size in sizes) and self.fx > 0 and self.fy > 0):
            raise InputError(
                "intrinsics must be finite, with positive focal lengths, and within the limit of "
                f"{MAX_INTRINSIC:g} pixels: {self}"
            )
        check_image_size(self.width, self.height)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def binned(self, factor: int) -> "Camera":
        """The camera whose pixels are factor x factor blocks of ours; partial blocks are cut."""
        return Camera(
            self.fx / factor,
            self.fy / factor,
            (self.cx + 0.5) / factor - 0.5,
            (self.cy + 0.5) / factor - 0.5,
            self.width // factor,
            self.height // factor,
        )

    def every_second_pixel(self, column: int, row: int) -> "Camera":
        """The camera that has only those, from this one on, which is in the first 2 x 2."""
        return replace(self.binned(2), cx=(self.cx - column) / 2, cy=(self.cy - row) / 2)

    def widened(self) -> "Camera":
        """The same camera with a border of half its size on every side."""
        cx, cy = self.cx + self.width // 2, self.cy + self.height // 2
        return Camera(self.fx, self.fy, cx, cy, 2 * self.width, 2 * self.height)

    def backproject(self, u: np.ndarray, v: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Points (..., 3) in the camera frame."""
        x, y = (u - self.cx) / self.fx * depth, (v - self.cy) / self.fy * depth
        return np.stack([x, y, depth], axis=-1)

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Columns, rows, and whether each of the points (..., 3) falls inside the image."""
        z = np.maximum(points[..., 2], 1e-6)
        u, v = self.fx * points[..., 0] / z + self.cx, self.fy * points[..., 1] / z + self.cy
        inside = (u > -0.5) & (u < self.width - 0.5) & (v > -0.5) & (v < self.height - 0.5)
        return u, v, inside & (points[..., 2] > 0)
