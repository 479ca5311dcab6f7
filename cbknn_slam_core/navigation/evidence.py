"""What one keyframe and its survey add to the grid, worked out again only as far as it changes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.floor import LEVEL_TOLERANCE, floor_frame, subsampled
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.survey import Glance, Survey
from cbknn_slam_core.navigation.hand_held import drop_to_lowest_level
from cbknn_slam_core.navigation.patch import FLOOR_BIT, Patch, observe
from cbknn_slam_core.navigation.thresholds import (
    HAND_HELD_TOLERANCE,
    OWN_FLOOR_SLACK,
    ROBOT_RADIUS,
    VIEW_WIDTH,
)

_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@dataclass(frozen=True, eq=False)
class Stamp:
    """A patch on the map's own cells."""

    order: tuple[int, int]
    columns: np.ndarray
    affine: list[float]
    """(2, 3), by rows: from the x and y of a cell to its centre's place in `columns`."""
    box: np.ndarray
    """x and y of its first cell, and of the one past its last."""
    marks: np.ndarray
    """(N, 4): the x and y of a cell, its bits, and its flags."""

    @classmethod
    def of(cls, order: tuple[int, int], patch: Patch, R: np.ndarray, t: np.ndarray) -> "Stamp":
        """R and t move the patch in the plane."""
        outline = np.floor((patch.corner + _CORNERS * patch.columns.shape[1::-1]) @ R.T + t)
        box = np.r_[outline.min(0), outline.max(0) + 1].astype(int)
        back = np.linalg.pinv(R)
        affine = np.column_stack([back, back @ (0.5 - t) - patch.corner]).ravel().tolist()
        marks = np.column_stack([np.floor(patch.marks @ R.T + t), patch.layers])
        return cls(order, patch.columns, affine, box, marks.astype(np.int32))


class View:
    """One depth image: the keyframe's own, or a glance."""

    def __init__(self, source: Keyframe | Glance, survey: Survey) -> None:
        self.source = source
        own = survey if isinstance(source, Keyframe) else source
        self.order, self.floor = own.order, own.floor
        self.T_keyframe_camera = getattr(source, "T_keyframe_camera", np.eye(4))
        self.stamp: Stamp | None = None
        self.T_world_camera = np.eye(4)
        self.plane = np.zeros(4)
        """Its own floor, or else the map's."""
        self.base: np.ndarray | None = None
        """x and y of the robot's base in the world."""
        self._plane, self._slack = np.full(4, np.nan), 0.0

    def depth(self) -> tuple[np.ndarray, Camera]:
        if isinstance(self.source, Glance):
            return self.source.depth, self.source.camera
        return subsampled(self.source.image.depth, self.source.image.camera, VIEW_WIDTH)

    def place(
        self, id: int, T_world_keyframe: np.ndarray, level: float, config: GridConfig
    ) -> None:
        T_world_camera = T_world_keyframe @ self.T_keyframe_camera
        plane, tolerance = self.floor, LEVEL_TOLERANCE
        if plane is None:
            plane, tolerance = T_world_camera[2] - [0, 0, 0, level], HAND_HELD_TOLERANCE
        self.T_world_camera, self.plane = T_world_camera, plane
        if not np.abs(plane - self._plane).sum() < self._slack:
            T_floor_camera = floor_frame(plane)
            self._plane, self._T_camera_floor = plane, se3.inverse(T_floor_camera)
            self._patch: Patch = observe(*self.depth(), T_floor_camera, config, tolerance)
            own_floor = (self._patch.columns[..., 0] & FLOOR_BIT).any()
            self._slack = OWN_FLOOR_SLACK if own_floor else HAND_HELD_TOLERANCE
        T = T_world_camera @ self._T_camera_floor
        shift = T[:2, 3] / config.resolution
        self.stamp = Stamp.of((self.order, id), self._patch, T[:2, :2], shift)


class Evidence:
    def __init__(self, config: GridConfig) -> None:
        self._config = config
        self.views: list[View] = []
        self.keyframe: Keyframe | None = None
        self.survey = Survey()
        self.drop: float | None = None
        """From the camera down to the robot's floor, or else to the lowest level in view."""
        self.trail = np.zeros((0, 5))
        """x and y of the base and of the camera in cells, and the order."""

    @property
    def hand_held(self) -> bool:
        return any(view.floor is None for view in self.views)

    @property
    def stamps(self) -> list[Stamp]:
        return [view.stamp for view in self.views if view.stamp]

    def boxes(self) -> Iterator[np.ndarray]:
        yield from (stamp.box for stamp in self.stamps)
        if len(self.trail):
            places, radius = (
                self.trail[:, :4].reshape(-1, 2),
                ROBOT_RADIUS / self._config.resolution,
            )
            yield np.floor(np.r_[places.min(0) - radius - 1, places.max(0) + radius + 2]).astype(
                int
            )

    def take(self, keyframe: Keyframe, survey: Survey, T_world_keyframe: np.ndarray) -> None:
        known = {view.source: view for view in self.views}
        if survey.order != self.survey.order:
            known.pop(keyframe, None)
        sources: list[Keyframe | Glance] = [keyframe, *survey.glances]
        self.views = [known.get(source) or View(source, survey) for source in sources]
        if survey.floor is not None:
            self.drop = float(survey.floor[3])
        elif keyframe is not self.keyframe:
            self.drop = drop_to_lowest_level(*self.views[0].depth(), T_world_keyframe[2, :3])
        self.keyframe, self.survey = keyframe, survey

    def place(self, id: int, T_world_keyframe: np.ndarray, level: float) -> None:
        """`level` is the height of the map's floor, for the views that have none of their own."""
        steps = self.survey.trail
        bases, cameras = (
            se3.transform(T_world_keyframe, steps[key])[:, :2] for key in ("base", "camera")
        )
        self.trail = np.column_stack(
            [np.hstack([bases, cameras]) / self._config.resolution, steps["order"]]
        )
        for view in self.views:
            view.place(id, T_world_keyframe, level, self._config)
            if len(steps) and view.floor is not None:
                view.base = bases[np.abs(cameras - view.T_world_camera[:2, 3]).sum(1).argmin()]
