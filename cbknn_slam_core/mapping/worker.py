"""The mapping thread, and the schedule by which its answers take effect."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from threading import Event
from typing import TypeVar

from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.config import Config
from cbknn_slam_core.map.archive import Archive
from cbknn_slam_core.map.blocks import MapBlocks
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.mapping.mapper import Mapper
from cbknn_slam_core.mapping.merging import reseed
from cbknn_slam_core.mapping.polish import polish
from cbknn_slam_core.tracking.handover import KeyframeJob, MapUpdate

T = TypeVar("T")
MAX_BACKLOG = 6
"""Jobs. Where tracking is weak, several frames in a row may be keyframes."""


@dataclass(frozen=True)
class Statistics:
    gaussians: int = 0
    keyframes: int = 0
    loops: int = 0
    segments: int = 0
    map_bytes: int = 0
    over_budget: bool = False
    """The map is being thinned to fit its memory."""
    dropped_keyframes: int = 0
    """Chosen for the map, but the mapper was too far behind, or the camera lost its place."""
    stage_seconds: dict[str, float] = field(default_factory=dict)


class MapWorker:
    """Only this thread touches the map. `read`, `blocks`, `snapshot` and `statistics` serve any
    thread; the rest is for the tracker's."""

    def __init__(self, backend: Backend, config: Config, stopwatch: Stopwatch) -> None:
        self._backend, self._config, self._stopwatch = backend, config, stopwatch
        self._live = config.schedule == "live"
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="mapper")
        self._pending: deque[tuple[int, Future[MapUpdate]]] = deque()
        self._newest: KeyframeJob | None = None
        self._frame = self._dropped = 0
        self._adopt(self.new_map())

    def new_map(self) -> Map:
        return Map(self._backend, Archive(self._config.mapping.disk_budget * 1e6))

    def replace_map(self, build: Callable[[Map], None]) -> None:
        """`build` fills an empty map. If it raises, the running map is untouched."""

        def swap(_: Map) -> None:
            build(map := self.new_map())
            self._adopt(map)

        self.read(swap)
        self._pending.clear()

    def saturated(self, keyframe: bool) -> bool:
        """Under `live`, jobs that would only lengthen the queue are not worth sending. Half of it
        is kept for keyframes."""
        return self._live and len(self._pending) >= (MAX_BACKLOG if keyframe else MAX_BACKLOG // 2)

    def count_dropped(self, keyframes: int) -> None:
        self._dropped += keyframes

    def submit(self, job: KeyframeJob) -> None:
        self._newest = job
        ready = self._backend.queued()  # the tracker's stream may still be making the images
        due = self._frame + self._config.mapping.lag
        self._pending.append((due, self._thread.submit(self._run, job, ready)))

    def next_frame(self) -> Iterator[MapUpdate]:
        """The answers that take effect now. A failure of the mapper is raised here."""
        self._frame += 1
        while self._pending:
            due, future = self._pending[0]
            if not (future.done() if self._live else due <= self._frame):
                return
            yield self._pending.popleft()[1].result()

    def drain(self) -> Iterator[MapUpdate]:
        while self._pending:
            yield self._pending.popleft()[1].result()

    def finish(self) -> None:
        def last_pass(map: Map) -> None:
            self._mapper.finish()
            polish(map, self._config, self._stopwatch, abandoned)
            self._publish()

        abandoned = Event()
        try:
            self.read(last_pass)
        finally:
            abandoned.set()  # if the wait was interrupted, `close` need not wait for the rest

    def read(self, function: Callable[[Map], T]) -> T:
        """Call it on the map, after the jobs that are queued."""

        def call() -> T:
            with self._backend.running():
                return function(self._mapper.map)

        return self._in_turn(call)

    def leave_card(self, host: Backend) -> None:
        """The jobs that are queued go, for their images are on the card. Keyframes and poses are
        always on the host, so Gaussians that the card will not give back are seeded again."""

        def move() -> None:
            self._backend, self._newest = host, None
            map = self._mapper.map
            reseed(map, sorted(map.leave_card(host)), self._config.mapping)
            map.store.rest_all_but(())
            self._adopt(map)

        while self._pending:
            self._pending.pop()[1].cancel()
        self._in_turn(move)

    def blocks(self) -> MapBlocks:
        """As of the jobs that are queued. All that this thread does for its readers is to copy the
        blocks that it has changed since they last asked."""
        return self.read(lambda map: map.blocks())

    @property
    def statistics(self) -> Statistics:
        return replace(
            self._statistics,
            dropped_keyframes=self._dropped,
            stage_seconds=dict(self._stopwatch.seconds),
        )

    def close(self) -> None:
        self._thread.shutdown()

    def _in_turn(self, call: Callable[[], T]) -> T:
        try:
            future = self._thread.submit(call)
        except RuntimeError:  # closed; the map is still there to be read and saved
            return call()
        return future.result()

    def _adopt(self, map: Map) -> None:
        self._mapper = Mapper(map, self._config, self._stopwatch)
        self._publish()

    def _run(self, job: KeyframeJob, ready: object) -> MapUpdate:
        with self._backend.running(after=ready):
            update = self._mapper.process(job, lambda: self._live and self._newest is not job)
        self._publish()
        return update

    def _publish(self) -> None:
        map = self._mapper.map
        self.snapshot: MapSnapshot = map.snapshot
        self._statistics = Statistics(
            gaussians=len(map.store) + len(map.guesses),
            keyframes=len(map.keyframes),
            loops=map.loops,
            segments=len(set(map.graph.segments.tolist())),
            map_bytes=map.bytes,
            over_budget=map.thinned,
        )
