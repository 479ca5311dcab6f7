"""The grid of a map. Depth marks obstacles; later rays, and the robot's own body, clear them."""

from collections.abc import Iterator

import numpy as np

from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.map.snapshot import UNTURNED, MapSnapshot
from cbknn_slam_core.map.survey import Survey
from cbknn_slam_core.navigation.evidence import Evidence
from cbknn_slam_core.navigation.fusion import around, fuse, spread, widened, window
from cbknn_slam_core.navigation.grid import UNKNOWN, Grid
from cbknn_slam_core.navigation.hand_held import floor_height
from cbknn_slam_core.navigation.mirrors.cells import box_of
from cbknn_slam_core.navigation.mirrors.finder import MirrorFinder
from cbknn_slam_core.navigation.thresholds import BLOCK, MARGIN, STALE_SHIFT

_UNSURVEYED = Survey()
_NO_BOX = np.array([1, 1, -1, -1]) * 2**30


class OccupancyMapper:
    """Follows one map as it grows and is corrected, redoing only the cells that may change."""

    def __init__(self, config: GridConfig) -> None:
        self.config = config
        self._start(UNTURNED)

    def _start(self, T_level_start: np.ndarray) -> None:
        self._T_level_start = T_level_start
        self._evidence: dict[int, Evidence] = {}
        self._poses = np.zeros((0, 4, 4))
        """By id: where each keyframe's cells were last placed; NaN if they must be again."""
        self._boxes = np.zeros((0, 4), int)
        self._drops = np.zeros(0)
        self._level = 0.0
        self._finder = MirrorFinder(self.config.resolution)
        self._box, self._cells = _NO_BOX, np.zeros((0, 0), np.int8)
        self._grid: Grid | None = None
        self._grow(np.zeros(4, int))

    def update(self, snapshot: MapSnapshot) -> Grid:
        """The same object as the last time, if no cell has changed."""
        if snapshot.T_level_start is not self._T_level_start:  # the floor is another surface now
            self._start(snapshot.T_level_start)
        ids = snapshot.ids()
        self._make_room(len(snapshot.poses))
        before = self._boxes.copy()
        gone = list(self._evidence.keys() - set(ids))
        for id in gone:
            del self._evidence[id]
        self._boxes[gone], self._drops[gone], self._poses[gone] = _NO_BOX, np.nan, np.nan
        self._take_changes(snapshot, ids)
        self._find_level(snapshot, ids)
        moved = self._moved(snapshot, ids)
        for id in moved:
            self._evidence[id].place(id, snapshot.poses[id], self._level)
            self._boxes[id] = around(np.array(list(self._evidence[id].boxes())))
        self._poses[moved] = snapshot.poses[moved]
        if changed := gone + moved:
            boxes = np.vstack(
                [before[changed], self._boxes[changed], *self._review_mirrors(changed)]
            )
            self._grow(around(np.vstack([self._boxes, boxes])))
            self._fuse(around(boxes))
        origin, last = np.r_[self._box[:2] * self.config.resolution, self._level], self._grid
        if not (last and (last.origin == origin).all() and np.array_equal(last.cells, self._cells)):
            self._grid = last = Grid(self._cells.copy(), origin, self.config.resolution)
        return last

    def _make_room(self, nodes: int) -> None:
        if (new := nodes - len(self._poses)) > 0:
            self._poses = np.concatenate([self._poses, np.full((new, 4, 4), np.nan)])
            self._boxes = np.vstack([self._boxes, np.tile(_NO_BOX, (new, 1))])
            self._drops = np.r_[self._drops, np.full(new, np.nan)]

    def _take_changes(self, snapshot: MapSnapshot, ids: list[int]) -> None:
        for id in ids:
            keyframe, survey = snapshot.keyframes[id], snapshot.surveys.get(id, _UNSURVEYED)
            known = self._evidence.get(id)
            if known is None or known.keyframe is not keyframe or known.survey is not survey:
                known = self._evidence[id] = known or Evidence(self.config)
                known.take(keyframe, survey, snapshot.poses[id])
                self._poses[id], self._drops[id] = np.nan, known.drop

    def _find_level(self, snapshot: MapSnapshot, ids: list[int]) -> None:
        if not ids:
            return
        levels = snapshot.poses[ids, 2, 3] - self._drops[ids]
        level = floor_height(levels[np.isfinite(levels)])
        if level is None:  # centre the band on the camera
            middle = (self.config.min_height + self.config.max_height) / 2
            level = float(snapshot.poses[ids[0], 2, 3]) - middle
        if abs(level - self._level) > STALE_SHIFT:
            self._level = level
            self._poses[[id for id in ids if self._evidence[id].hand_held]] = np.nan

    def _moved(self, snapshot: MapSnapshot, ids: list[int]) -> list[int]:
        change = np.abs(snapshot.poses[ids, :3] - self._poses[ids, :3]).max(axis=1)
        shifts = change[:, 3] + self.config.max_range * change[:, :3].max(axis=1)
        return np.array(ids, int)[~(shifts < STALE_SHIFT)].tolist()

    def _review_mirrors(self, changed: list[int]) -> Iterator[np.ndarray]:
        """The boxes in which cells may change, because a mirror has come, gone or grown."""
        for glass in self._finder.update(self._evidence, self._poses, changed):
            box = box_of(glass, self.config.resolution)
            yield around(np.vstack([box, self._boxes[self._reaching(box)]]))

    def _reaching(self, box: np.ndarray) -> np.ndarray:
        return ((self._boxes[:, :2] < box[2:]) & (self._boxes[:, 2:] > box[:2])).all(1).ravel()

    def _grow(self, box: np.ndarray) -> None:
        """To whole blocks that hold the box, its margin, and every earlier grid."""
        margin = int(np.ceil(MARGIN / self.config.resolution))
        blocks = np.r_[(box[:2] - margin) // BLOCK, -(-(box[2:] + margin) // BLOCK)]
        grown = around(np.array([self._box, BLOCK * blocks]))
        if (grown != self._box).any():
            cells = np.full((grown[2:] - grown[:2])[::-1], UNKNOWN, np.int8)
            if self._cells.size:
                cells[window(self._box, grown)] = self._cells
            self._box, self._cells = grown, cells

    def _fuse(self, changed: np.ndarray) -> None:
        """Work the cells in and near a box out again, from all the evidence that reaches them."""
        rim = spread(self.config.resolution)
        kept, box = widened(changed, rim), widened(changed, 2 * rim)
        reaching = self._reaching(box)
        evidence = [self._evidence[id] for id in np.flatnonzero(reaching).tolist()]
        area = around(np.vstack([box, self._boxes[reaching]]))
        cells = fuse(evidence, self._finder.mirrors, box, area, self.config.resolution)
        self._cells[window(kept, self._box)] = cells[window(kept, box)]
