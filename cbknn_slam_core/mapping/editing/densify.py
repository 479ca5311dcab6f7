"""New Gaussians where a keyframe sees what the map lacks."""

import cv2
import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.arrays import Array
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.backend.transfers import on_host
from cbknn_slam_core.config import MappingConfig
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.changes import square
from cbknn_slam_core.mapping.editing.exposure import gain_of
from cbknn_slam_core.rendering.types import COLORS, MEANS, MIN_SILHOUETTE, OPACITY, QUATS, SCALES


def seeds(image: Image, render: Array, config: MappingConfig) -> np.ndarray:
    """(14, N) in the camera's frame, given the map's render (5, H, W) from there."""
    spacing = config.seed_spacing
    grid = slice(spacing // 2, None, spacing)
    depth = np.ascontiguousarray(on_host(image.depth, spacing))
    rgb = cv2.merge([cv2.blur(x, (spacing, spacing))[grid, grid] for x in on_host(image.color)])
    drawn, silhouette = np.ascontiguousarray(on_host(render)[3:, grid, grid])
    wanted = _lacking(depth, drawn, silhouette, small_changes=config.follow_changes)
    wanted, doubled = _fewer_where_plain(wanted, depth, rgb)
    rows, columns = np.nonzero(wanted)
    z, u, v = depth[rows, columns], spacing * columns + grid.start, spacing * rows + grid.start
    colors: np.ndarray | float = limit.UNKNOWN_COLOUR
    if (gain := gain_of(image, render)) is not None:
        gain = gain * gain.mean() ** (limit.SEED_GAIN_SHARE - 1)
        colors = rgb[rows, columns].T / (255 * gain[:, None])
    parameters = spheres(image.camera, u, v, z, spacing * (1 + doubled[rows, columns]), colors)
    parameters[OPACITY] = config.seed_opacity
    slopes = _inverse_depth_slopes(depth, rows, columns) / spacing
    setback = _setback(parameters, image.camera, slopes)
    parameters = _flattened(parameters, image.camera, slopes)
    parameters[MEANS] *= 1 + setback
    return parameters


def spheres(
    camera: Camera,
    u: np.ndarray,
    v: np.ndarray,
    z: np.ndarray,
    spacing: np.ndarray | int,
    colors: np.ndarray | float,
) -> np.ndarray:
    """(14, N) at these pixels and depths, of a size to cover `spacing` pixels."""
    parameters = np.zeros((native.PARAMETERS, len(z)), np.float32)
    parameters[MEANS] = camera.backproject(u, v, z).T
    parameters[SCALES] = limit.SEED_SIZE * spacing / camera.fx * z
    parameters[QUATS.start], parameters[OPACITY] = 1, limit.SOLID_OPACITY
    parameters[COLORS] = np.clip(colors, 0, 1)
    return parameters


def _lacking(
    observed: np.ndarray, depth: np.ndarray, silhouette: np.ndarray, small_changes: bool
) -> np.ndarray:
    valid, covered = observed > 0, silhouette >= MIN_SILHOUETTE
    surface = np.where(covered, depth / np.maximum(silhouette, MIN_SILHOUETTE), np.float32(1e9))
    errors = np.abs(surface[::2, ::2] - observed[::2, ::2])[(valid & covered)[::2, ::2]]
    gap = limit.MEDIAN_ERRORS * np.sort(errors)[len(errors) // 2] if len(errors) else np.inf
    if not small_changes:
        return valid & (~covered | (surface - observed > gap))
    gap = np.minimum(gap, limit.NEW_SURFACE * (1 + observed)).clip(min=limit.MIN_NEW_SURFACE)
    # Before the map's neighbouring pixels too, or every edge would grow by its noise.
    nearer = cv2.erode(surface, square(3)) - observed > gap
    return valid & (nearer | (silhouette < limit.THINLY_COVERED))


def _fewer_where_plain(
    wanted: np.ndarray, depth: np.ndarray, rgb: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One seed of twice the size for four, where colour and depth are even. Returns the seeds
    that are left, and those that are doubled."""
    contrast, relief = (cv2.morphologyEx(x, cv2.MORPH_GRADIENT, square(4)) for x in (rgb, depth))
    contrast = np.maximum.reduce(cv2.split(contrast))
    plain = (contrast < limit.PLAIN_CONTRAST) & (relief < limit.SAME_SURFACE * depth)
    doubled = np.zeros_like(wanted)
    doubled[1::2, 1::2] = (plain & (cv2.erode(wanted.astype(np.uint8), square(2)) > 0))[1::2, 1::2]
    replaced = cv2.dilate(doubled.astype(np.uint8), square(2), anchor=(0, 0)) > 0
    return doubled | (wanted & ~replaced), doubled


def _inverse_depth_slopes(depth: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(2, N) along x and y. Inverse depth is linear across a plane; beside an edge, the gentler
    side counts."""
    framed = cv2.copyMakeBorder(depth, 2, 2, 2, 2, cv2.BORDER_CONSTANT)
    width = framed.shape[1]
    steps = np.array([[0], [-2], [-2 * width], [2], [2 * width]])
    z = framed.take((rows + 2) * width + columns + 2 + steps)
    inverse = (z > 0) / np.maximum(z, 1e-3)
    centre = inverse[0]
    before, after = centre - inverse[1:3], inverse[3:] - centre
    gentler = np.where(np.abs(before) < np.abs(after), before, after) * (before * after > 0)
    flat = np.abs(before - after) < limit.MAX_BEND * centre
    return np.where(flat, (before + after) / 2, gentler) / 2


def _setback(spheres: np.ndarray, camera: Camera, slopes: np.ndarray) -> np.ndarray:
    """(N,), as shares of the distance. Splats are drawn nearest first, so a pixel on a slanted
    surface shows the depth that lies about one seed's size toward the near side."""
    return (np.hypot(*slopes) * camera.fx * spheres[SCALES.start]).clip(max=limit.MAX_SETBACK)


def _flattened(parameters: np.ndarray, camera: Camera, slopes: np.ndarray) -> np.ndarray:
    """Discs along the surface, which cover in the image what the spheres did."""
    x, y, z = points = parameters[MEANS].astype(float)
    a, b = camera.fx * slopes[0], camera.fy * slopes[1]
    normals = np.array([a, b, (1 - a * x - b * y) / z])
    normals /= np.linalg.norm(normals, axis=0)
    rays = points / np.linalg.norm(points, axis=0)
    # Tilt z onto the normal, after a spin about z that takes x to the steepest direction.
    w, i, j = 1 + normals[2], -normals[1], normals[0]
    along = (rays[:2] - normals[:2] * ((rays * normals).sum(0) + rays[2]) / w.clip(min=1e-6))[::-1]
    half = np.arctan2(*along) / 2
    c, s = np.cos(half), np.sin(half)
    quats = np.array([w * c, i * c + j * s, j * c - i * s, w * s])
    parameters[QUATS] = quats / np.linalg.norm(quats, axis=0)
    parameters[SCALES.start] /= (normals * rays).sum(0).clip(min=1 / limit.MAX_STRETCH)
    parameters[SCALES.stop - 1] *= limit.SEED_THICKNESS
    return parameters
