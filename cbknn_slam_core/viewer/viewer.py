"""Keeps a browser's view of the map, the camera and its path up to date."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from cbknn_slam_core.map.blocks import MapChanges
from cbknn_slam_core.viewer.splats import Splats, placement

if TYPE_CHECKING:
    from viser import ClientHandle, LineSegmentsHandle, ViserServer

_CAMERA_PERIOD = 0.1
_MAP_PERIOD = 0.25
_GAUSSIANS_A_ROUND = 40_000
"""So many are packed at a time, whatever the size of the map."""
_MAX_SHARE = 0.02
"""Of one core, for packing Gaussians beside a running tracker."""
_EYE, _TARGET = np.array([0, -0.1, -0.5, 1]), np.array([0, 0, 1.5, 1])
"""The view from behind a camera, in its optical frame."""
_ORANGE = (255, 140, 0)
_LOG = logging.getLogger(__name__)


class Viewer:
    """Its own threads ask for `changes` and the camera's `pose`, and only while a browser is open.
    So the tracker never calls it, and never waits for it. A saved map has no `pose`."""

    def __init__(
        self,
        server: "ViserServer",
        changes: Callable[[Mapping[int, int], int], MapChanges],
        pose: Callable[[], np.ndarray | None] | None = None,
        report: Callable[[str], object] = _LOG.error,
    ) -> None:
        """`report` is told at once if the viewer fails. The page says so too."""
        self._server, self._changes, self._pose, self._report = server, changes, pose, report
        self.failure: str | None = None
        self.tracking = pose is not None
        """Whether there is a tracker to leave the processor to."""
        self._splats = Splats(server.scene)
        self._path: LineSegmentsHandle | None = None
        self._positions = np.zeros((0, 3))
        self._shown_pose: np.ndarray | None = None
        self._up = np.array([0.0, 0, 1])
        self._placed: set[int] = set()
        self._frustum = server.scene.add_camera_frustum(
            "/camera", math.radians(50), 4 / 3, scale=0.06, thickness=0.003, color=_ORANGE
        )
        self._frustum.visible = False
        self._status = server.gui.add_markdown("Waiting for the map")
        self._follow = server.gui.add_checkbox(
            "Follow camera", self.tracking, visible=self.tracking
        )
        self._closing = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(step,), name="viewer", daemon=True)
            for step in (self.show_map, self.show_camera)
        ]

    def __enter__(self) -> "Viewer":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def show_map(self) -> float:
        """Send one round of changes. Returns the seconds to rest."""
        start = time.thread_time()
        changes = self._changes(self._splats.versions, _GAUSSIANS_A_ROUND)
        self._splats.apply(changes)
        self._status.content = f"{changes.gaussians:,} Gaussians, {len(changes.poses)} keyframes"
        poses = np.array(list(changes.poses.values())).reshape(-1, 4, 4)
        self._show_path(poses[:, :3, 3])
        if len(poses):
            self._up = np.array([0.0, 0, 1]) if changes.levelled else -poses[0, :3, 1]
            clients = self._server.get_clients()
            for id in clients.keys() - self._placed:
                self._look(clients[id], poses[0] if self._shown_pose is None else self._shown_pose)
            self._placed = set(clients)
        if self.tracking:
            return max(_MAP_PERIOD, (time.thread_time() - start) / _MAX_SHARE)
        return 0 if changes.blocks else _MAP_PERIOD

    def show_camera(self) -> float:
        pose = self._pose() if self._pose else None
        if pose is not None and pose is not self._shown_pose:
            self._shown_pose, self._frustum.visible = pose, True
            self._frustum.wxyz, self._frustum.position = placement(pose)
            for client in self._server.get_clients().values() if self._follow.value else ():
                self._look(client, pose)
        return _CAMERA_PERIOD

    def _repeat(self, step: Callable[[], float]) -> None:
        try:
            while not self._closing.wait(step() if self._server.get_clients() else _MAP_PERIOD):
                pass
        except Exception as error:
            self._closing.set()
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            self.failure = f"the viewer was stopped by {cause}"
            self._report(self.failure)
            self._server.gui.add_markdown("**The viewer has failed.** The program's log says why.")

    def _show_path(self, positions: np.ndarray) -> None:
        if np.array_equal(positions, self._positions):
            return
        self._positions = positions
        if self._path:
            self._path.remove()
        segments = np.stack([positions[:-1], positions[1:]], axis=1)
        self._path = self._server.scene.add_line_segments(
            "/path", segments, _ORANGE, thickness=2, thickness_units="screen"
        )

    def _look(self, client: "ClientHandle", T_world_camera: np.ndarray) -> None:
        with client.atomic():
            client.camera.up_direction = self._up
            client.camera.position = (T_world_camera @ _EYE)[:3]
            client.camera.look_at = (T_world_camera @ _TARGET)[:3]
