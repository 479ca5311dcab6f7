"""The services, and `initialpose`."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool, Trigger

from cbknn_slam_core.errors import InputError
from cbknn_slam_ros.control.initial_pose import InitialPose
from cbknn_slam_ros.control.map_store import MapStore
from cbknn_slam_ros.pipeline import Pipeline
from cbknn_slam_ros.runtime.worker import Worker


class Controls:
    def __init__(
        self,
        node: Node,
        pipeline: Pipeline,
        store: MapStore,
        tracking: Worker,
        background: Worker,
    ) -> None:
        self._node, self._pipeline, self._store = node, pipeline, store
        self._tracking = tracking
        # In a group of their own, a waiting service holds up no image and no timer.
        self._group = MutuallyExclusiveCallbackGroup()
        self._serve("slam/save_map", Trigger, background, lambda _: store.save())
        self._serve("slam/load_map", Trigger, tracking, self._load)
        self._serve("slam/reset", Trigger, tracking, self._reset)
        self._serve("slam/pause", SetBool, tracking, self._pause)
        self._serve("slam/localization_only", SetBool, tracking, self._localize)
        node.create_subscription(PoseWithCovarianceStamped, "initialpose", self._on_initial_pose, 1)

    def _serve(self, name: str, kind: Any, worker: Worker, action: Callable[[Any], str]) -> None:
        def attempt(request: Any) -> tuple[bool, str]:
            try:
                return True, action(request)
            except (InputError, OSError) as error:
                return False, str(error)

        async def reply(request: Any, response: Any) -> Any:
            response.success, response.message = await worker.request(lambda: attempt(request))
            self._node.get_logger().info(f"{name}: {response.message}")
            return response

        self._node.create_service(kind, name, reply, callback_group=self._group)

    def _load(self, _: Trigger.Request) -> str:
        done = self._store.load()
        self._pipeline.start_again()
        return done

    def _reset(self, _: Trigger.Request) -> str:
        done = self._store.reset()
        self._pipeline.start_again()
        return done

    def _pause(self, request: SetBool.Request) -> str:
        self._pipeline.paused = request.data
        return "paused" if request.data else "resumed"

    def _localize(self, request: SetBool.Request) -> str:
        (result,) = self._node.set_parameters([Parameter("localization_only", value=request.data)])
        if not result.successful:
            raise InputError(result.reason)
        return "localising in a fixed map" if request.data else "mapping"

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        self._tracking.request(lambda: self._set_pose(message))

    def _set_pose(self, message: PoseWithCovarianceStamped) -> None:
        logger, map_frame = self._node.get_logger(), self._node.get_parameter("map_frame").value
        try:
            self._pipeline.set_pose(pose := InitialPose.of(message, map_frame))
        except InputError as error:
            logger.warning(f"initialpose ignored: {error}")
        else:
            logger.info("initialpose: set to x={:.2f}, y={:.2f}".format(*pose.T_map_base[:2, 3]))
