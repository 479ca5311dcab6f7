"""Publishes the occupancy grid, from a thread of its own: it waits for no mapper, cloud or save."""

import math
import time
from collections.abc import Callable

from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from std_msgs.msg import Header

from cbknn_slam_core import Slam
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.navigation.grid import Grid
from cbknn_slam_core.navigation.occupancy import OccupancyMapper
from cbknn_slam_ros import messages
from cbknn_slam_ros.control.map_store import MapStore
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.outputs.latched import LatchedTopic
from cbknn_slam_ros.runtime.clock import ImageClock
from cbknn_slam_ros.runtime.problems import Problems

_UNHEARD_PERIOD = 10.0
"""Seconds between updates while nobody listens. Nav2's map saver waits only 2 s for a grid."""
_LATE = 2.0


class GridOutput:
    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        slam: Slam,
        store: MapStore,
        clock: ImageClock,
        problems: Problems,
        on_update: Callable[[Grid], None],
    ) -> None:
        self._on_update = on_update
        self._settings, self._slam, self._store, self._problems = settings, slam, store, problems
        self._topic = LatchedTopic(node, OccupancyGrid, "map", settings.map_frame, clock)
        self._mapper, self._generation = OccupancyMapper(slam.config.grid.model_copy()), 0
        self._snapshot: MapSnapshot | None = None
        self._grid: Grid | None = None
        self._newest: float | None = None
        """The stamp of the last keyframe in the grid."""
        self._updated, self._version = -math.inf, 0

    def refresh(self) -> None:
        config, generation = self._slam.config.grid, self._store.generation
        snapshot = self._slam.snapshot()
        if not snapshot.keyframes and generation == 0:
            return
        if (config, generation) != (self._mapper.config, self._generation):
            self._mapper, self._generation = OccupancyMapper(config.model_copy()), generation
            self._snapshot = self._grid = None
        topic, outdated = self._topic, snapshot is not self._snapshot
        wanted = topic.wanted
        if outdated and not wanted:
            topic.withdraw()
        period = (
            _UNHEARD_PERIOD if not wanted else self._settings.map_period if topic.version else 0
        )
        if self._grid is None or (outdated and time.monotonic() >= self._updated + period):
            self._update(snapshot, warn=wanted and self._grid is not None)
        if wanted and topic.version != self._version:
            topic.publish(self._version, self._message)

    def _update(self, snapshot: MapSnapshot, warn: bool) -> None:
        self._updated = time.monotonic()
        shown = snapshot if snapshot.levelled else MapSnapshot()  # or walls might pass for floor
        grid, ids = self._mapper.update(shown), shown.ids()
        newest = snapshot.keyframes[ids[-1]].stamp if ids else None
        self._version += grid is not self._grid or newest != self._newest
        self._grid, self._newest, self._snapshot = grid, newest, snapshot
        self._on_update(grid)
        if warn and (seconds := time.monotonic() - self._updated) > _LATE:
            self._problems.report(
                f"the grid took {seconds:.1f} s to update: free some processor time, or raise "
                "grid.resolution"
            )

    def _message(self, header: Header) -> OccupancyGrid:
        assert self._grid is not None
        message = messages.grid_message(self._grid, header)
        if self._newest is not None:
            message.info.map_load_time = messages.time_message(self._newest)
        if self._slam.config.planar:
            message.info.origin.position.z = 0.0
        return message
