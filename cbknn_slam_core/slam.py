"""The whole system: frames in, poses and a map out."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image, Pyramid, without_near_rims, working_images
from cbknn_slam_core.alignment.surfaces import Surfaces
from cbknn_slam_core.backend.arrays import CPU, Device
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.backend.resources import ThreadBudget, binning_for
from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.config import Config
from cbknn_slam_core.devices.fallback import Fallback
from cbknn_slam_core.estimation.frame_clock import FrameClock
from cbknn_slam_core.estimation.kalman import checked_covariance, diagonal
from cbknn_slam_core.frame import Frame, Result, SensorReport, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.map.blocks import BlockRenderer, MapBlocks, MapChanges
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.map.storage import map_file
from cbknn_slam_core.map.storage.map_writer import MapWriter
from cbknn_slam_core.map.submap import Submap
from cbknn_slam_core.mapping.worker import MapWorker, Statistics
from cbknn_slam_core.rendering.types import Gaussians, View
from cbknn_slam_core.tracking.frames import PreprocessedFrame
from cbknn_slam_core.tracking.front_end import FrontEnd
from cbknn_slam_core.tracking.handover import MapUpdate
from cbknn_slam_core.tracking.history import History
from cbknn_slam_core.tracking.thresholds import HINT_DEVIATION


class Slam:
    """Drive it from one thread. The methods that only read the map, and `save`, serve any thread.

    With `record` off, as for a robot that runs for days, `trajectories` keeps nothing.
    """

    def __init__(self, camera: Camera, config: Config | None = None, record: bool = True) -> None:
        config = config or Config()
        self._fallback = Fallback(config.device, self._leave_card)
        self._asked, self._on_cpu = config.model_copy(deep=True), config.suited_to("cpu")
        self.config = config.suited_to(self.device.type)
        self.set_camera(camera)
        self._threads = ThreadBudget(self.config.threads, self.config.schedule == "live")
        self._timed = Stopwatch()
        self._backend, for_mapper, self._renderer = self._open(self.device)
        self._mapper = MapWorker(for_mapper, self.config, self._timed)
        self._writer = MapWriter()
        self._front_end = FrontEnd(self._backend, self.config, self._mapper)
        self._clock = FrameClock()
        self._history = History() if record else None

    def process(self, frame: Frame) -> Result:
        """The frame at which a card fails is lost."""
        lost = Result(frame.stamp, State.LOST)
        return self._fallback.drive(lambda: self._process(frame), instead=lambda: lost)

    def expect_finish(self) -> None:
        """Promise to call `finish`, whose last pass may then do all the training."""
        self._on_cpu = self._asked.suited_to("cpu", finishing=True)
        if self.device == CPU:
            self.config.mapping.steps = self._on_cpu.mapping.steps

    def finish(self) -> None:
        """End a run: wait for the mapper, and optimise the map once more."""
        self._fallback.drive(self._finish)

    def start_at(
        self, T_world_camera: np.ndarray, levelled: bool = False, find_level: bool = False
    ) -> None:
        """The pose of a new map's first frame, in place of the identity. With `find_level` its
        tilt is a guess, and the map turns level as the keyframes show which way is up. So does a
        loaded map that is not levelled."""
        self._front_end.start_at(se3.checked(T_world_camera), levelled, find_level)

    def hint(self, T_world_camera: np.ndarray, covariance: np.ndarray | None = None) -> None:
        """The camera is about here at the next frame. `covariance` is as in a Result."""
        spread = diagonal(*HINT_DEVIATION) if covariance is None else checked_covariance(covariance)
        self._front_end.hint(se3.checked(T_world_camera), spread)

    def set_camera(self, camera: Camera) -> None:
        """The frames that follow have other intrinsics or another size. The map stays."""
        with self._fallback.driving:
            self.binning = binning_for(camera, self.config.working_width)
            self.camera, self.working_camera = camera, camera.binned(self.binning)

    @property
    def device(self) -> Device:
        return self._fallback.choice.device

    @property
    def card_fault(self) -> str:
        """Why the work is on the CPU although there is a card, or an empty string."""
        return self._fallback.choice.card_fault

    @property
    def localization_only(self) -> bool:
        """Track in the map without changing it."""
        return self._front_end.read_only

    @localization_only.setter
    def localization_only(self, on: bool) -> None:
        self._front_end.read_only = on

    @property
    def levelled(self) -> bool:
        return self._front_end.levelled

    @property
    def T_level_start(self) -> np.ndarray:
        """How the map has been turned level since it began or was loaded, as of the last pose."""
        return self._front_end.T_level_start

    def statistics(self) -> Statistics:
        return self._mapper.statistics

    def sensors(self) -> SensorReport:
        return self._front_end.sensors()

    def trajectories(self) -> dict[int, Trajectory]:
        """Every tracked frame after all corrections so far, by segment; 0 is the map frame."""
        return (self._history or History()).trajectories(self._mapper.snapshot)

    def trained_stamps(self) -> list[float]:
        """The frames that have been, or may have been, trained on."""
        return [
            *self.keyframe_trajectory().stamps,
            *(self._history.trained if self._history else ()),
        ]

    def keyframe_trajectory(self) -> Trajectory:
        return self._mapper.snapshot.trajectory()

    def snapshot(self) -> MapSnapshot:
        """The keyframes and their poses as of the mapper's last job. It never waits."""
        return self._mapper.snapshot

    def blocks(self) -> MapBlocks:
        """The whole map, which will never change. Blocks have revisions, for taking only news."""
        return self._fallback.read(self._mapper.blocks)

    def gaussians(self, limit: int | None = None, guesses: bool = True) -> Gaussians:
        """A copy as CPU tensors, thinned evenly to `limit`. `guesses` have no measured depth."""
        return self.blocks().gaussians(limit, guesses).as_tensors()

    def changes(self, known: Mapping[int, int], limit: int) -> MapChanges:
        return self.blocks().changes(known, limit)

    def submaps(self) -> list[Submap]:
        return self.blocks().submaps()

    def render(self, T_world_camera: np.ndarray, camera: Camera | None = None) -> View:
        """`draw`, as CPU tensors."""
        return self.draw(T_world_camera, camera).as_tensors()

    def draw(self, T_world_camera: np.ndarray, camera: Camera | None = None) -> View:
        """A plain render of the map, as NumPy arrays, by default with the working camera."""
        pose, lens = se3.checked(T_world_camera), camera or self.working_camera
        return self._fallback.read(lambda: self._renderer.render(self.blocks(), pose, lens))

    def save(self, path: Path | str) -> int:
        """Atomically: if it fails, the map that was there is whole. Saving to the same file again
        writes only what has changed. Gives the file's fingerprint, to know it by later."""
        return self._writer.write(path, self.blocks())

    def load(self, path: Path | str) -> None:
        """Take a saved map, and look for the camera in it. A bad file changes nothing."""
        self._fallback.drive(lambda: self._replace_map(lambda map: map_file.read(path, map)))

    def reset(self) -> None:
        self._fallback.drive(lambda: self._replace_map(lambda _: None))

    def close(self) -> None:
        self._mapper.close()
        self._threads.release()

    def __enter__(self) -> "Slam":
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        self.close()
        if failure is None:
            self._fallback.drive(self._drain)

    def _open(self, device: Device) -> tuple[Backend, Backend, BlockRenderer]:
        """For the tracker, the mapper and the map's readers."""
        threads, near = self._threads, self.config.depth.min
        renderer = BlockRenderer(Backend(device, threads.reader, near=near))
        tracker = Backend(device, threads.tracker, urgent=True)
        return tracker, Backend(device, threads.mapper, near=near), renderer

    def _leave_card(self) -> None:
        self.config.working_width = self._on_cpu.working_width
        self.config.mapping.steps = self._on_cpu.mapping.steps
        self.set_camera(self.camera)
        self._backend, for_mapper, self._renderer = self._open(CPU)
        self._mapper.leave_card(for_mapper)
        self._front_end.change_backend(self._backend, self._mapper.snapshot)

    def _process(self, frame: Frame) -> Result:
        frame.check(self.camera)
        front_end = self._front_end
        with self._timed("waiting_for_mapper"):
            for update in self._mapper.next_frame():
                self._apply(update)
        with self._timed("tracking"), self._backend.running(wait=False):
            current = self._preprocess(frame)
            prediction = front_end.predict(current)
            alignment = front_end.align(current, prediction)
            tracked = front_end.fuse(prediction, alignment)
            tracked = front_end.relocalise(current, prediction, tracked)
            if tracked is None:
                return Result(frame.stamp, State.LOST)
            front_end.insert_keyframe(tracked, self.camera)
        if self._history and front_end.session:
            self._history.add_frame(front_end.session, frame.stamp, tracked.motion.T_odom_camera)
        return front_end.result(tracked, frame.stamp)

    def _finish(self) -> None:
        with self._backend.running():
            self._front_end.submit_keyframe()
        self._drain()
        if not self.localization_only:
            self._mapper.finish()
            self._front_end.follow(self._mapper.snapshot)

    def _drain(self) -> None:
        for update in self._mapper.drain():
            self._apply(update)

    def _preprocess(self, frame: Frame) -> PreprocessedFrame:
        rgb, depth = working_images(frame, self.binning, self.config.depth)
        image = Image.of(self.working_camera, rgb, without_near_rims(depth), self.device)
        pyramid = Pyramid.of_image(self._backend, image)
        return PreprocessedFrame(self._clock.timed(frame), image, pyramid, Surfaces(pyramid))

    def _apply(self, update: MapUpdate) -> None:
        self._front_end.apply(update)
        if self._history:
            self._history.add_update(update)

    def _replace_map(self, build: Callable[[Map], None]) -> None:
        self._mapper.replace_map(build)
        self._front_end.change_map(self._mapper.snapshot, self._mapper.snapshot.levelled)
        self._writer = MapWriter()
        self._history = self._history and History()
