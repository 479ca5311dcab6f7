"""Which way is up, and the first pose of a map whose z is up and whose x is forward (REP 103)."""

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

T_LINK_OPTICAL = se3.compose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))
"""The optical frame in a camera's own link, whose axes are x forward, y left and z up."""

_CAMERA_SIZE = 0.1
"""Metres from a camera's own link to its lens, at most; a ZED 2 has 6 cm."""
_LENS_TILT = np.radians(10)
"""The same for the angle; an Azure Kinect's depth camera has 6°."""

# Beyond these attitudes a floor cannot be told from a wall or a tilted screen.
_MAX_TILT = np.radians(62)
_MAX_ROLL = np.radians(35)
_NORMAL_NOISE = np.radians(5)
_MIN_SHARE_OF_IMAGE = 0.04
_LOWEST_FURNITURE = 0.3
_MIN_SHARE_OF_TOPS = 0.01
_SAMPLES_ACROSS = 80
_MAX_CANDIDATES = 200
_PLANE_RANGE = 5.0


def is_robot_mount(T_base_camera: np.ndarray) -> bool:
    """Whether the base is something that the camera is mounted on, and not its own link."""
    T_base_link = T_base_camera @ se3.inverse(T_LINK_OPTICAL)
    return bool(se3.distance(T_base_link) > _CAMERA_SIZE or se3.angle(T_base_link) > _LENS_TILT)


def has_link_axes(T_base_frame: np.ndarray) -> bool:
    """Whether a camera's frame has z up and y level, as a link has and an optical frame has not."""
    return bool(T_base_frame[2, 2] > 0.5 and abs(T_base_frame[2, 1]) < 0.2)


def first_pose(
    depth: np.ndarray, camera: Camera, T_base_camera: np.ndarray = T_LINK_OPTICAL
) -> tuple[np.ndarray, bool]:
    """The arguments of `Slam.start_at`: level with the floor or a table, if the image shows one."""
    up = find_up(depth, camera)
    return (T_base_camera, False) if up is None else (level_pose(up, T_base_camera), True)


def level_pose(up_camera: np.ndarray, T_base_camera: np.ndarray = T_LINK_OPTICAL) -> np.ndarray:
    """T_world_camera in the level world that has the base at its origin, heading along x."""
    up = T_base_camera[:3, :3] @ up_camera / np.linalg.norm(up_camera)
    # A base that points straight up or down has no heading; its left still lies level.
    left = np.cross(up, [1, 0, 0]) if abs(up[0]) < 0.99 else np.array([0, 1, 0]) - up[1] * up
    left /= np.linalg.norm(left)
    R_world_base = np.stack([np.cross(left, up), left, up])
    return se3.compose(R_world_base, np.zeros(3)) @ T_base_camera


def flattened(T_world_base: np.ndarray) -> np.ndarray:
    """The pose of a ground robot: the same x, y and heading, without height, roll or pitch."""
    yaw = np.arctan2(T_world_base[1, 0], T_world_base[0, 0])
    T = se3.exp(np.array([0, 0, 0, 0, 0, yaw]))
    T[:2, 3] = T_world_base[:2, 3]
    return T


def find_up(depth: np.ndarray, camera: Camera) -> np.ndarray | None:
    """The normal, in the camera frame, of the largest plane that can be a floor or a table."""
    points, normals = surface_samples(depth, camera)
    candidates = np.flatnonzero(_can_be_up(normals))
    if len(candidates) == 0:
        return None
    candidates = candidates[:: len(candidates) // _MAX_CANDIDATES + 1]
    support = [_on_plane(points, normals, points[i], normals[i]) for i in candidates]
    inliers = max(support, key=np.count_nonzero)
    for _ in range(4):
        if np.count_nonzero(inliers) < 3:
            return None
        centre = points[inliers].mean(axis=0)
        up = np.linalg.svd(points[inliers] - centre, full_matrices=False)[2][2]
        up *= -np.sign(up @ centre)
        inliers = _on_plane(points, normals, centre, up)
    samples = depth.size / _stride(camera) ** 2
    large = np.count_nonzero(inliers) >= _MIN_SHARE_OF_IMAGE * samples
    if not (large and _can_be_up(up)) or _is_ceiling(points, normals, up):
        return None
    return _common_normal(normals, up)


def surface_samples(depth: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Points (N, 3) on a coarse lattice of pixels, and unit normals that face the camera."""
    stride = _stride(camera)
    v, u = np.mgrid[: camera.height : stride, : camera.width : stride]
    z = depth[v, u]
    points = camera.backproject(u, v, np.where((z > 0) & (z < _PLANE_RANGE), z, np.nan))
    normals = np.cross(points[4:, 2:-2] - points[:-4, 2:-2], points[2:-2, 4:] - points[2:-2, :-4])
    points = points[2:-2, 2:-2]
    known = np.isfinite(normals + points).all(axis=-1)
    return points[known], normals[known] / np.linalg.norm(normals[known], axis=-1, keepdims=True)


def _common_normal(normals: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Mean shift on the normals near `up`. A plane fitted through two unequal desks would tilt."""
    for _ in range(10):
        up = np.exp((normals @ up - 1) / _NORMAL_NOISE**2) @ normals
        up /= np.linalg.norm(up)
    return up


def _is_ceiling(points: np.ndarray, normals: np.ndarray, up: np.ndarray) -> bool:
    """Whether the furniture stands on the opposite plane, as seen by a camera upside down."""

    def tops(direction: np.ndarray) -> int:
        heights = points[normals @ direction > np.cos(np.radians(25))] @ direction
        lowest = np.percentile(heights, 10) if len(heights) else 0
        return int(np.count_nonzero(heights > lowest + _LOWEST_FURNITURE))

    return tops(-up) > max(2 * tops(up), _MIN_SHARE_OF_TOPS * len(points))


def _stride(camera: Camera) -> int:
    return max(1, camera.width // _SAMPLES_ACROSS)


def _can_be_up(normals: np.ndarray) -> np.ndarray:
    x, y = normals[..., 0], normals[..., 1]
    return (-y > np.cos(_MAX_TILT)) & (np.abs(x) < -y * np.tan(_MAX_ROLL))


def _on_plane(
    points: np.ndarray, normals: np.ndarray, centre: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    near = np.abs((points - centre) @ normal) < 0.01 + 0.01 * points[:, 2]
    return near & (normals @ normal > np.cos(np.radians(25)))
