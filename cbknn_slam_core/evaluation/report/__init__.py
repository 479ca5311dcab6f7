"""report.html: one file that shows a run, and loads nothing from anywhere else."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image

from cbknn_slam_core.evaluation.image_quality import Example, evenly
from cbknn_slam_core.evaluation.pose_error import compare
from cbknn_slam_core.frame import Frame, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.exports.ply import as_arrays
from cbknn_slam_core.io.files.atomic import atomic_write
from cbknn_slam_core.navigation.grid import UNKNOWN, Grid, picture

if TYPE_CHECKING:
    from cbknn_slam_core.rendering.types import Gaussians

MAX_SPLATS = 200_000
_MAX_POSES = 2000
_MAX_IMAGE_WIDTH = 640
_SCRIPTS = ("charts.js", "viewer.js", "page.js")
_SPLAT = np.dtype([("mean", "<f4", 3), ("scale", "<f2", 4), ("quat", "i1", 4), ("rgba", "u1", 4)])


def write_report(
    path: Path,
    *,
    title: str,
    metrics: Mapping[str, Any],
    trajectory: Trajectory,
    truth: Trajectory | None,
    gaussians: "Gaussians",
    examples: Sequence[Example] = (),
    states: Sequence[tuple[float, State]] = (),
    stage_seconds: Mapping[str, float] | None = None,
    grid: Grid | None = None,
) -> None:
    """`metrics` is the content of metrics.json, and `states` each frame's stamp and state."""
    first_stamps = [*(stamp for stamp, _ in states[:1]), *trajectory.stamps[:1], 0.0]
    start = float(first_stamps[0])
    run = {
        "title": title,
        "metrics": metrics,
        **_paths(trajectory, truth, start),
        "states": _spans(states, start),
        "stages": dict(stage_seconds or {}),
        "examples": [_pictures(example, start) for example in examples],
        "grid": _plan(grid, trajectory) if grid else None,
        "map": _splats(gaussians) | _viewpoints(trajectory),
    }
    with atomic_write(path) as file:
        file.write(_page(run).encode())


def _page(run: Mapping[str, Any]) -> str:
    def asset(name: str) -> str:
        return (files(__name__) / name).read_text(encoding="utf-8")

    # With no "<" in it, no text of the user's can end the script element.
    data = json.dumps(run, separators=(",", ":"), default=str).replace("<", "\\u003c")
    scripts = "\n".join(map(asset, _SCRIPTS))
    return Template(asset("page.html")).substitute(
        run=data, style=asset("page.css"), scripts=scripts
    )


def _paths(trajectory: Trajectory, truth: Trajectory | None, start: float) -> dict[str, Any]:
    """Positions, in the truth's frame if there is one, and their error over time."""
    shown = trajectory.poses[evenly(len(trajectory), _MAX_POSES), :3, 3]
    comparison = compare(trajectory, truth)
    if comparison is None:
        return {"estimate": _rounded(shown), "truth": [], "errors": []}
    kept = evenly(len(comparison.stamps), _MAX_POSES)
    # The worst of each stretch, so that thinning hides no spike.
    worst = np.maximum.reduceat(comparison.errors, kept)
    return {
        "estimate": _rounded(se3.transform(comparison.T_truth_world, shown)),
        "truth": _rounded(comparison.truth[kept, :3, 3]),
        "errors": _rounded(np.column_stack([comparison.stamps[kept] - start, 100 * worst])),
    }


def _plan(grid: Grid, trajectory: Trajectory) -> dict[str, Any]:
    """The grid's picture without its empty border, and the path in that picture's pixels."""
    grey = picture(grid)
    left, top, width, height = cv2.boundingRect((grid.cells[::-1] != UNKNOWN).astype(np.uint8))
    places = trajectory.poses[evenly(len(trajectory), _MAX_POSES), :2, 3]
    path = (places - grid.origin[:2]) / grid.resolution * (1, -1) + (0, len(grey))
    border = 0.5 / grid.resolution
    return {
        "image": "data:image/png;base64,"
        + base64.b64encode(cv2.imencode(".png", grey)[1].tobytes()).decode(),
        "size": grey.shape[::-1],
        "view": [left - border, top - border, width + 2 * border, height + 2 * border],
        "path": _rounded(path),
        "resolution": grid.resolution,
    }


def _spans(states: Sequence[tuple[float, State]], start: float) -> list[dict[str, Any]]:
    """Stretches of one state. Each lasts until the next frame, so that a single frame shows."""
    spans, first = [], 0
    for state, run in groupby(state for _, state in states):
        frames = len(list(run))
        begin, end = (states[min(n, len(states) - 1)][0] - start for n in (first, first + frames))
        spans.append({"state": str(state), "begin": begin, "end": end, "frames": frames})
        first += frames
    return spans


def _pictures(example: Example, start: float) -> dict[str, Any]:
    depths = example.seen.depth[(example.seen.depth > 0) & np.isfinite(example.seen.depth)]
    far = 1.1 * float(np.percentile(depths[::7], 98))
    seen, rendered = example.seen, example.rendered
    images = seen.rgb, rendered.rgb, _colored_depth(seen, far), _colored_depth(rendered, far)
    return {
        "time": seen.stamp - start,
        "psnr": example.psnr_db,
        "images": [_jpeg(image) for image in images],
    }


def _colored_depth(frame: Frame, far: float) -> np.ndarray:
    levels = cv2.convertScaleAbs(frame.depth, alpha=255 / far)
    return cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1] * (frame.depth > 0)[..., None]


def _jpeg(rgb: np.ndarray) -> str:
    image, buffer = Image.fromarray(rgb), io.BytesIO()
    image.thumbnail((_MAX_IMAGE_WIDTH, _MAX_IMAGE_WIDTH))
    image.save(buffer, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _splats(gaussians: "Gaussians") -> dict[str, Any]:
    """The Gaussians as viewer.js reads them. If thinned, the rest grow to close the gaps."""
    arrays = as_arrays(gaussians)
    total = len(arrays[0])
    kept = np.random.default_rng(0).permutation(total)[:MAX_SPLATS]
    means, scales, quats, opacities, colors = (x[kept] for x in arrays)
    splats = np.zeros(len(kept), _SPLAT)
    splats["mean"] = means
    splats["scale"][:, :3] = np.minimum(scales * max(1, total / MAX_SPLATS) ** 0.5, 100)
    splats["quat"] = np.rint(127 * quats)
    splats["rgba"] = np.rint(255 * np.clip(np.column_stack([colors, opacities]), 0, 1))
    return {"splats": base64.b64encode(splats.tobytes()).decode(), "total": total}


def _viewpoints(trajectory: Trajectory) -> dict[str, Any]:
    """The camera's positions and gazes in the map, and the map's axis that is nearest to up."""
    poses = (
        trajectory.poses[evenly(len(trajectory), _MAX_POSES)]
        if len(trajectory)
        else np.eye(4)[None]
    )
    camera_up = -poses[:, :3, 1].mean(axis=0)
    axis = np.abs(camera_up).argmax()
    return {
        "eyes": _rounded(poses[:, :3, 3]),
        "gazes": _rounded(poses[:, :3, 2]),
        "up": _rounded(np.eye(3)[axis] * np.copysign(1, camera_up[axis])),
    }


def _rounded(values: np.ndarray) -> list:
    return values.round(4).tolist()
