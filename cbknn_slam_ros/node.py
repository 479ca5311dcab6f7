"""The SLAM node: its parts, and which thread runs each.

The receiver pairs images and sends TF, whatever else is busy; the executor has the services and
the diagnostics. The tracking thread takes the newest pair; the grid has a thread of its own, and
the background thread publishes the rest of the map and saves it.
"""

import gc
import math
import sys
import threading
from collections.abc import Callable
from functools import partial

from cbknn_slam_core.cli import single_blas_thread  # noqa: F401

# isort: split
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from cbknn_slam_core import Camera, Slam
from cbknn_slam_core.errors import InputError
from cbknn_slam_ros.control.controls import Controls
from cbknn_slam_ros.control.map_store import MapStore
from cbknn_slam_ros.control.parameters import declare_parameters
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.control.tuning import Tuning
from cbknn_slam_ros.inputs.camera_input import CameraInput, Pair
from cbknn_slam_ros.inputs.robot import Robot
from cbknn_slam_ros.inputs.transforms import Transforms
from cbknn_slam_ros.outputs.browser_output import browser_output
from cbknn_slam_ros.outputs.diagnostics import Diagnostics
from cbknn_slam_ros.outputs.grid_output import GridOutput
from cbknn_slam_ros.outputs.map_output import MapOutput
from cbknn_slam_ros.outputs.pose_output import PoseOutput
from cbknn_slam_ros.outputs.tf_output import TfOutput
from cbknn_slam_ros.pipeline import Pipeline
from cbknn_slam_ros.runtime.clock import ImageClock, every
from cbknn_slam_ros.runtime.problems import Problems
from cbknn_slam_ros.runtime.process import ros_process
from cbknn_slam_ros.runtime.receiver import Receiver
from cbknn_slam_ros.runtime.worker import Worker

# Stands in until the first CameraInfo, so that a bad device or map file shows at once.
_PROVISIONAL_CAMERA = Camera(525.0, 525.0, 319.5, 239.5, 640, 480)
_RENDER_PERIOD = 0.2
_GRID_PERIOD = 0.1


class Application:
    def __init__(self, node: Node, settings: NodeSettings, slam: Slam) -> None:
        self._node, self._slam, self._device = node, slam, slam.device
        self._tracking, self._background = Worker("tracking"), Worker("background")
        self._planning = Worker("grid")
        self._receiver = receiver = Receiver(node)
        self._problems = problems = Problems(node)
        self._save_fault: str | None = None
        clock, transforms = ImageClock(node), Transforms(node, receiver)
        robot = Robot(node, settings, transforms)
        tf = TfOutput(receiver, settings, transforms, robot, clock)
        poses = PoseOutput(node, settings, tf, robot, slam.config.planar)
        pipeline = Pipeline(node, settings, slam, transforms, robot, poses, problems)
        self.pipeline = pipeline
        self._store = store = MapStore(
            slam, lambda: node.get_parameter("map_path").value, pipeline.progress
        )
        node.get_logger().info(store.open(settings.localization_only))
        slam.localization_only = settings.localization_only
        self._maps = MapOutput(node, settings, slam, pipeline, store, poses, clock)
        grid = GridOutput(node, settings, slam, store, clock, problems, pipeline.scan.use)
        camera = CameraInput(node, settings, clock, problems, self._on_pair)
        receiver.sources += camera.color, camera.depth
        Tuning(node, slam, self._tracking)
        Controls(node, pipeline, store, self._tracking, self._background)
        Diagnostics(node, slam, camera, pipeline, self._tracking, tf, clock, problems)
        receiver.every(_GRID_PERIOD, lambda: self._planning.offer(grid.refresh))
        receiver.every(_RENDER_PERIOD, self._attend)
        every(node, settings.save_period, lambda: self._background.request(self._autosave))
        node.get_logger().info(f"waiting for {camera.color.topic} and {camera.depth.topic}")

    def run(self, stopping: threading.Event) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self._node)
        workers = self._receiver, self._tracking, self._planning, self._background
        save = self._store.rescue
        self._receiver.start()
        try:
            while not stopping.is_set():
                executor.spin_once()
                for worker in workers:
                    worker.check()
            save = self._store.keep_up
        finally:
            for worker in workers:
                worker.stop()
            if saved := save():
                self._node.get_logger().info(saved)

    def _on_pair(self, pair: Pair) -> None:
        self._tracking.offer(partial(self.pipeline.process, pair))

    def _attend(self) -> None:
        self._background.offer(self._maps.refresh)
        if self._save_fault:
            self._problems.report(self._save_fault)
        if diversion := self._store.diversion:
            self._problems.report(diversion, log_period=math.inf)
        if self._slam.card_fault:
            self._problems.report(self._slam.card_fault, log_period=math.inf)
        if self._slam.device != self._device:
            self._device = self._slam.device
            self._background.request(partial(self._autosave, self._store.rescue))

    def _autosave(self, save: Callable[[], str | None] | None = None) -> None:
        try:
            if (saved := (save or self._store.keep_up)()) and "kept as" in saved:
                self._node.get_logger().info(saved)
            self._save_fault = None
        except (InputError, OSError) as error:
            self._save_fault = f"the map is not being saved: {error}"


def main() -> int:
    # A thread that comes back from native code waits this long for the interpreter.
    sys.setswitchinterval(0.001)
    gc.freeze()  # a full collection over all that is imported would stall every thread
    with ros_process() as stopping:
        node = Node("cbknn_slam", automatically_declare_parameters_from_overrides=True)
        try:
            settings, config = declare_parameters(node)
            with Slam(_PROVISIONAL_CAMERA, config, record=False) as slam:
                application = Application(node, settings, slam)
                with browser_output(node, settings, slam, application.pipeline):
                    application.run(stopping)
        except (InputError, OSError) as error:
            node.get_logger().fatal(str(error))
            return 1
        finally:
            node.destroy_node()
    return 0


if __name__ == "__main__":
    sys.exit(main())
