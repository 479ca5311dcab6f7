"""Camera poses and paths in a z-up world. Angles are in degrees."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from cbknn_slam_core.geometry import se3

Path = Callable[[np.ndarray], np.ndarray]
"""From times (N,) in seconds to poses (N, 4, 4) T_world_camera."""

_R_BODY_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def pose(position: ArrayLike, yaw: ArrayLike = 0.0, pitch: ArrayLike = 0.0) -> np.ndarray:
    """T_world_camera, optical frame. As in REP 103, yaw turns left from +x and pitch looks down."""
    angles = np.stack(np.broadcast_arrays(yaw, pitch), axis=-1)
    R_world_body = Rotation.from_euler("ZY", angles, degrees=True).as_matrix()
    return se3.compose(R_world_body @ _R_BODY_OPTICAL, np.asarray(position))


def still(T_world_camera: np.ndarray) -> Path:
    return lambda times: np.tile(T_world_camera, (len(times), 1, 1))


def through(waypoints: ArrayLike) -> Path:
    """A smooth path through rows of (time, x, y, z, yaw, pitch) that rests beyond both ends."""
    rows = np.asarray(waypoints, float)
    spline = PchipInterpolator(rows[:, 0], rows[:, 1:])

    def path(times: np.ndarray) -> np.ndarray:
        values = spline(np.clip(times, rows[0, 0], rows[-1, 0]))
        return pose(values[:, :3], values[:, 3], values[:, 4])

    return path


def circuit(corners: ArrayLike, lap_seconds: float, pitch: float) -> Path:
    """Endless anticlockwise laps of a polygon (N, 3), with rounded corners, looking ahead."""
    points = np.asarray(corners, float)
    closed = np.vstack([points, points[:1]])
    reached = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    along, spacing = np.linspace(
        0, reached[-1], int(reached[-1] * 20), endpoint=False, retstep=True
    )
    outline = np.stack([np.interp(along, reached, column) for column in closed.T], axis=1)
    positions = gaussian_filter1d(outline, 0.5 / spacing, axis=0, mode="wrap")
    ahead = gaussian_filter1d(outline, 0.8 / spacing, axis=0, order=1, mode="wrap")
    yaw = np.degrees(np.unwrap(np.arctan2(ahead[:, 1], ahead[:, 0])))
    rows = np.c_[along / reached[-1] * lap_seconds, positions, yaw, np.full_like(yaw, pitch)]
    lap = through(np.vstack([rows, rows[0] + (lap_seconds, 0, 0, 0, 360, 0)]))
    return lambda times: lap(times % lap_seconds)


def handheld(path: Path) -> Path:
    """The same path, swaying by about a centimetre and a degree on every axis."""
    amplitudes = np.array([0.008, 0.01, 0.006, 0.012, 0.01, 0.02])
    rates = np.array([2.3, 3.7, 1.9, 2.9, 2.1, 1.3])
    return lambda times: path(times) @ se3.exp(amplitudes * np.sin(np.outer(times, rates)))
