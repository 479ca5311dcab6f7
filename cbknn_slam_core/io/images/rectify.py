"""Raw image pairs to what the system takes: one pinhole camera, with depth aligned to colour."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.lenses.models import FISHEYE, STANDARD, checked_model


@dataclass(frozen=True)
class Calibration:
    """A pinhole camera behind a lens, with ROS's model names and OpenCV's coefficient order."""

    camera: Camera
    distortion: tuple[float, ...] = ()
    model: str = STANDARD
    """Another program's name for it is replaced by ROS's."""
    skew: float = 0.0
    """The camera matrix's, as a share of fx."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", checked_model(self.model, self.distortion))
        if not abs(self.skew) < 1:
            raise InputError(f"a skew of {self.skew:g} focal lengths is impossible")

    @property
    def distorted(self) -> bool:
        """A fisheye is no pinhole even if all its terms are zero."""
        return any(self.distortion) or self.model == FISHEYE or self.skew != 0

    def resized_for(self, image: np.ndarray) -> "Calibration | None":
        """The same view at the image's size; None if that has another shape."""
        (height, width), camera = image.shape[:2], self.camera
        x, y = width / camera.width, height / camera.height
        if abs(x - y) * camera.height > 1:
            return None
        if (x, y) == (1, 1):
            return self
        cx, cy = (camera.cx + 0.5) * x - 0.5, (camera.cy + 0.5) * y - 0.5
        return replace(self, camera=Camera(camera.fx * x, camera.fy * y, cx, cy, width, height))


def aligned_lens(
    color: Calibration, stated: Calibration | None, depth: np.ndarray
) -> Calibration | None:
    """The lens of depth that is in the colour camera's frame; `stated` is its own CameraInfo's.

    Orbbec's drivers align depth to the colour camera without its distortion, and say so there.
    Others leave the unaligned camera's calibration on that topic, and that is passed over.
    """
    same_view = color.resized_for(depth)
    if stated is None or (stated.camera.height, stated.camera.width) != depth.shape:
        return same_view
    if same_view is None or depth.shape != (color.camera.height, color.camera.width):
        return stated
    agrees = np.allclose(stated.camera.matrix, color.camera.matrix, rtol=0.01)
    return stated if agrees or (color.distorted and not stated.distorted) else same_view


class Rectifier:
    """Undistorts colour and depth, and moves depth into the colour camera.

    Without `depth`, the depth image is taken to be aligned to the raw colour image. Without
    `T_color_depth`, the two cameras share a centre and axes.
    """

    def __init__(
        self,
        color: Calibration,
        depth: Calibration | None = None,
        T_color_depth: np.ndarray | None = None,
    ) -> None:
        self.camera = color.camera
        self._aligned = depth is None
        depth = depth or color
        self._depth_camera = depth.camera
        moved = T_color_depth is not None and not np.allclose(T_color_depth, np.eye(4), atol=1e-5)
        self._T_color_depth = T_color_depth if moved else None
        self._color_map = _source_pixels(color, self.camera)
        self._depth_map = _source_pixels(depth, depth.camera if moved else self.camera)

    def __call__(self, rgb: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both images as `self.camera` sees them. Depth is zero where it sees none."""
        self._check_sizes(rgb, depth)
        if self._color_map is not None:
            rgb = cv2.remap(
                rgb, *self._color_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
        if self._depth_map is not None:
            depth = cv2.remap(depth, *self._depth_map, cv2.INTER_NEAREST)
        if self._T_color_depth is not None:
            depth = _reproject(depth, self._depth_camera, self.camera, self._T_color_depth)
        return rgb, depth

    def _check_sizes(self, rgb: np.ndarray, depth: np.ndarray) -> None:
        if self._aligned and rgb.shape[:2] != depth.shape:
            raise InputError(
                f"colour is {_size(rgb)} but depth is {_size(depth)}, another shape: align "
                "depth to colour, or add the depth camera's intrinsics (intrinsic_depth.txt in a "
                "folder)"
            )
        for name, image, camera in (
            ("colour", rgb, self.camera),
            ("depth", depth, self._depth_camera),
        ):
            if image.shape[:2] != (camera.height, camera.width):
                raise InputError(
                    f"the {name} image is {_size(image)}, but its intrinsics are for "
                    f"{camera.width}x{camera.height}"
                )


def _size(image: np.ndarray) -> str:
    return f"{image.shape[1]}x{image.shape[0]}"


def _source_pixels(source: Calibration, target: Camera) -> tuple[np.ndarray, np.ndarray] | None:
    """The source column and row that each target pixel shows; None if nothing moves."""
    if not source.distorted and source.camera == target:
        return None
    fisheye, camera = source.model == FISHEYE, source.camera
    coefficients = np.array([*source.distortion, *[0.0] * 14][: 4 if fisheye else 14])
    build = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    size = (target.width, target.height)
    u, v = build(camera.matrix, coefficients, np.eye(3), target.matrix, size, cv2.CV_32FC1)
    return u + source.skew * camera.fx / camera.fy * (v - camera.cy), v  # OpenCV ignores skew


def _reproject(
    depth: np.ndarray, source: Camera, target: Camera, T_target_source: np.ndarray
) -> np.ndarray:
    """Depth as the target sees it, drawn no finer than the source so that no cracks open."""
    scale = min(1.0, 0.9 * source.fx / target.fx, 0.9 * source.fy / target.fy)
    width, height = math.ceil(target.width * scale), math.ceil(target.height * scale)
    rows, columns = np.nonzero(depth > 0)
    points = se3.transform(T_target_source, source.backproject(columns, rows, depth[rows, columns]))
    u, v, inside = target.project(points)
    column = ((u[inside] + 0.5) * (width / target.width)).astype(int).clip(max=width - 1)
    row = ((v[inside] + 0.5) * (height / target.height)).astype(int).clip(max=height - 1)
    nearest = np.full(height * width, np.inf, np.float32)
    np.minimum.at(nearest, row * width + column, points[inside, 2].astype(np.float32))
    nearest[nearest == np.inf] = 0
    size = (target.width, target.height)
    return cv2.resize(nearest.reshape(height, width), size, interpolation=cv2.INTER_NEAREST_EXACT)
