"""Gaussians as PLY files: for splat viewers, and as a plain coloured point cloud."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.io.files.atomic import atomic_write

if TYPE_CHECKING:
    from cbknn_slam_core.rendering.types import Gaussians

_SH_DC = 0.28209479177387814
_TINY = 1e-7
_ROWS_AT_ONCE = 1 << 12
_TYPE_NAMES = {"f": "float", "u": "uchar"}
# Some viewers assume all 62 properties, so the unused normals and harmonics are written as zeros.
_SPLAT_PROPERTIES = [
    *("x", "y", "z", "nx", "ny", "nz"),
    *(f"f_dc_{n}" for n in range(3)),
    *(f"f_rest_{n}" for n in range(45)),
    "opacity",
    *(f"scale_{n}" for n in range(3)),
    *(f"rot_{n}" for n in range(4)),
]
_SPLAT = np.dtype([(name, "<f4") for name in _SPLAT_PROPERTIES])
_POINT = np.dtype([(n, "<f4") for n in "xyz"] + [(n, "u1") for n in ("red", "green", "blue")])


def write_splats(path: Path, gaussians: "Gaussians") -> None:
    means, scales, quats, opacities, colors = as_arrays(gaussians)
    opacities = np.clip(opacities, _TINY, 1 - _TINY)
    buffer = np.zeros((_ROWS_AT_ONCE, len(_SPLAT_PROPERTIES)), "<f4")
    with atomic_write(path) as file:
        file.write(_header(_SPLAT, len(means)))
        for start in range(0, len(means), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            rows = buffer[: len(means[part])]
            rows[:, :3] = means[part]
            rows[:, 6:9] = (colors[part] - 0.5) / _SH_DC
            rows[:, -8] = np.log(opacities[part] / (1 - opacities[part]))
            rows[:, -7:-4] = np.log(np.maximum(scales[part], _TINY))
            rows[:, -4:] = quats[part]
            file.write(rows.data)


def write_cloud(path: Path, gaussians: "Gaussians") -> None:
    """One coloured point at each Gaussian's centre."""
    points, colors = colored_points(gaussians)
    with atomic_write(path) as file:
        file.write(_header(_POINT, len(points)))
        file.write(np.rec.fromarrays([*points.T, *colors.T], dtype=_POINT).tobytes())


def colored_points(gaussians: "Gaussians") -> tuple[np.ndarray, np.ndarray]:
    """Centres (N, 3), and RGB (N, 3) uint8."""
    means, *_, colors = as_arrays(gaussians)
    return means, np.rint(255 * np.clip(colors, 0, 1)).astype(np.uint8)


def as_arrays(gaussians: "Gaussians") -> tuple[np.ndarray, ...]:
    """Means, scales, unit quaternions, opacities (N,) and colours, of those that can be drawn."""
    g = gaussians
    tensors = g.means, g.scales, g.quats, g.opacities.reshape(-1), g.colors
    means, scales, quats, opacities, colors = map(to_host, tensors)
    lengths = np.sqrt(np.einsum("ij,ij->i", quats, quats))
    with np.errstate(all="ignore"):
        arrays = means, np.abs(scales), quats / lengths[:, None], opacities, colors
    if all(np.isfinite(x).all() for x in arrays):
        return arrays
    drawn = np.isfinite(np.column_stack(arrays)).all(axis=1)
    return tuple(x[drawn] for x in arrays)


def _header(vertex: np.dtype, count: int) -> bytes:
    properties = (
        f"property {_TYPE_NAMES[vertex[name].kind]} {name}" for name in vertex.names or ()
    )
    lines = "ply", "format binary_little_endian 1.0", f"element vertex {count}", *properties
    return "\n".join([*lines, "end_header\n"]).encode()
