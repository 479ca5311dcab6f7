"""The occupancy grid, and its files as Nav2's map server reads them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml

from cbknn_slam_core.io.files.atomic import atomic_write

FREE, OCCUPIED, UNKNOWN = 0, 100, -1
_THRESHOLDS = {"occupied_thresh": 0.65, "free_thresh": 0.196}
"""Of darkness. The grey of unknown cells, 50/255, lies just above the second."""


@dataclass(frozen=True)
class Grid:
    cells: np.ndarray
    """(rows along y, columns along x) int8: FREE, OCCUPIED or UNKNOWN."""
    origin: np.ndarray
    """The outer corner of the first cell, on the floor, in the map frame."""
    resolution: float


def picture(grid: Grid) -> np.ndarray:
    """Grey, with y up, in the shades of Nav2's map saver."""
    shades = np.select([grid.cells == FREE, grid.cells == OCCUPIED], [254, 0], 205)
    return shades[::-1].astype(np.uint8)


def write_grid(path: Path, grid: Grid) -> None:
    """`path` is the YAML file's; the image goes beside it."""
    image = path.with_suffix(".pgm")
    with atomic_write(image) as file:
        file.write(cv2.imencode(".pgm", picture(grid))[1].tobytes())
    header = {
        "image": image.name,
        "mode": "trinary",
        "resolution": grid.resolution,
        "origin": [*grid.origin[:2].round(6).tolist(), 0.0],
        "negate": 0,
    }
    with atomic_write(path) as file:
        text = yaml.safe_dump(header | _THRESHOLDS, default_flow_style=None, sort_keys=False)
        file.write(text.encode())
