"""The occupancy grid. Gaussians and keyframe depth mark obstacles; later rays clear them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.navigation import floor_plane
from cbknn_slam_core.navigation.patch import GridConfig, Patch, observe

if TYPE_CHECKING:
    from cbknn_slam_core.map.submap import Submap

FREE, OCCUPIED, UNKNOWN = 0, 100, -1
BLOCK = 64
"""The grid grows by this many cells at a time: Nav2 reallocates its costmap whenever it does."""
_SOLID_OPACITY = 0.5
_LEAST_FOR_A_SURFACE = 5
"""Fewer Gaussians than this, in a layer of a cell that their keyframe saw through, are floaters."""
_STALE_SHIFT = 0.01
"""A keyframe or the floor may move this many metres before cells are worked out again."""


@dataclass(frozen=True)
class Grid:
    cells: np.ndarray
    """(rows along y, columns along x) int8: FREE, OCCUPIED or UNKNOWN."""
    origin: np.ndarray
    """The outer corner of the first cell, on the floor, in the map frame."""
    resolution: float


class _Evidence:
    """What is derived from one submap at one pose, kept until either changes."""

    def __init__(self, submap: "Submap") -> None:
        self.depth, self.T_world_keyframe = submap.depth.copy(), submap.T_world_keyframe.copy()
        self.level = floor_plane.lowest_level(self._level_points(submap))
        self._floor: float | None = None
        self._revision: int | None = None

    def holds_for(self, submap: "Submap", config: GridConfig) -> bool:
        moved = se3.inverse(self.T_world_keyframe) @ submap.T_world_keyframe
        shift = se3.distance(moved) + se3.angle(moved) * config.max_range
        return shift < _STALE_SHIFT and np.array_equal(self.depth, submap.depth)

    def refresh(self, submap: "Submap", floor: float, config: GridConfig) -> None:
        if floor != self._floor:
            points = self._level_points(submap)
            self._T_floor_camera = floor_plane.straightened(self.T_world_keyframe, points, floor)
            self.patch: Patch = observe(self.depth, submap.camera, self._T_floor_camera, config)
        if (floor, submap.revision) != (self._floor, self._revision):
            means = np.asarray(submap.gaussians.means)
            solid = np.asarray(submap.gaussians.opacities).ravel() > _SOLID_OPACITY
            solid &= means[:, 2] <= config.max_range
            patch, centres = self.patch, se3.transform(self._T_floor_camera, means[solid])
            self.occupied = patch.occupied | (patch.marks(centres, config) & ~patch.clear)
            # A surface where the keyframe saw none came later, maybe after every keyframe here.
            # So no ray clears it: it goes when the mapper carves its Gaussians away.
            self.arrived = (patch.marks(centres, config, _LEAST_FOR_A_SURFACE) & patch.clear) > 0
        self._floor, self._revision = floor, submap.revision

    def _level_points(self, submap: "Submap") -> np.ndarray:
        return floor_plane.level_points(self.depth, submap.camera, self.T_world_keyframe)


class OccupancyMapper:
    """Follows one map as it grows and is corrected, redoing only the keyframes that changed."""

    def __init__(self, config: GridConfig) -> None:
        self._config = config
        self._evidence: dict[int, _Evidence] = {}
        self._floor = np.inf
        self._blocks = np.empty((0, 2), int)

    def update(self, submaps: list["Submap"], base_height: float | None = None) -> Grid:
        """`base_height` is the z of a ground robot's base: the floor cannot be above it."""
        self._evidence = {submap.id: self._evidence_of(submap) for submap in submaps}
        if not submaps:
            cells = np.full((BLOCK, BLOCK), UNKNOWN, np.int8)
            return self._grid(cells, np.full(2, -BLOCK // 2), 0.0)
        floor = self._find_floor(submaps, base_height)
        if abs(floor - self._floor) > 2 * _STALE_SHIFT:
            self._floor = floor
        for submap in submaps:
            self._evidence[submap.id].refresh(submap, self._floor, self._config)
        return self._fuse([self._evidence[key] for key in sorted(self._evidence)])

    def _evidence_of(self, submap: "Submap") -> _Evidence:
        known = self._evidence.get(submap.id)
        return known if known and known.holds_for(submap, self._config) else _Evidence(submap)

    def _find_floor(self, submaps: list["Submap"], base_height: float | None) -> float:
        seen = floor_plane.floor_height(each.level for each in self._evidence.values())
        if base_height is not None:
            # A level well above the base is a table, seen before any floor.
            return base_height if seen is None or seen > base_height + 0.25 else seen
        if seen is None:  # centre the band on the camera
            middle = (self._config.min_height + self._config.max_height) / 2
            return float(submaps[0].T_world_keyframe[2, 3]) - middle
        return seen

    def _fuse(self, oldest_first: list[_Evidence]) -> Grid:
        corner, (width, height) = self._grown_bounds([each.patch for each in oldest_first])
        occupied = np.zeros((height, width), np.uint16)
        seen, arrived = np.zeros((2, height, width), bool)
        for evidence in oldest_first:
            patch = evidence.patch
            (x, y), (rows, columns) = patch.corner - corner, patch.floor.shape
            window = slice(y, y + rows), slice(x, x + columns)
            occupied[window] = (occupied[window] & ~patch.clear) | evidence.occupied
            seen[window] |= patch.floor | (patch.clear > 0)
            arrived[window] |= evidence.arrived
        cells = np.full(seen.shape, UNKNOWN, np.int8)
        cells[seen], cells[(occupied > 0) | arrived] = FREE, OCCUPIED
        return self._grid(cells, corner, self._floor)

    def _grown_bounds(self, patches: list[Patch]) -> tuple[np.ndarray, np.ndarray]:
        """First cell and size of whole blocks that hold the patches and every earlier grid."""
        firsts = np.array([patch.corner for patch in patches])
        lasts = firsts + [patch.floor.shape[::-1] for patch in patches] - 1
        blocks = np.vstack([self._blocks, firsts // BLOCK, lasts // BLOCK])
        self._blocks = np.stack([blocks.min(axis=0), blocks.max(axis=0)])
        low, high = self._blocks
        return low * BLOCK, (high - low + 1) * BLOCK

    def _grid(self, cells: np.ndarray, corner: np.ndarray, floor: float) -> Grid:
        resolution = self._config.resolution
        return Grid(cells, np.r_[corner * resolution, floor], resolution)
