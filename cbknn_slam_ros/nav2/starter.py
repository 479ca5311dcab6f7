"""Has Nav2's lifecycle manager start the servers once the grid is there, and then ends.

Left to itself, the manager activates them as soon as the robot has a pose, which in a saved map can
be seconds before the grid. It also calls each server the moment that it sees it. Fast DDS drops the
answer if the server has not seen the caller yet, and the manager then waits for ever.
"""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from lifecycle_msgs.srv import GetState
from nav2_msgs.srv import ManageLifecycleNodes
from nav_msgs.msg import OccupancyGrid
from rclpy.client import Client
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_srvs.srv import Trigger

from cbknn_slam_ros.runtime.process import ros_process

_ASK_AGAIN = 2.0
"""Seconds after which a request or its answer may have been lost."""
_REMINDER = 5.0


class Starter:
    def __init__(self, node: Node, manager: str, stopping: threading.Event) -> None:
        self._node, self._stopping = node, stopping
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._is_active = node.create_client(Trigger, f"{manager}/is_active")
        self._manage = node.create_client(ManageLifecycleNodes, f"{manager}/manage_nodes")
        self._grid_came = False
        # It stays subscribed, because the SLAM node withdraws a grid that nobody listens to.
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._grids = node.create_subscription(
            OccupancyGrid, "map", self._on_grid, latched, raw=True
        )

    def run(self, servers: Sequence[str]) -> None:
        try:
            self._await_discovery(servers)
            while not self._wait(lambda: self._grid_came, _REMINDER):
                self._node.get_logger().info(
                    f"Nav2 starts when there is a grid on {self._grids.topic_name}"
                )
            self._start()
        except InterruptedError:
            pass

    def _await_discovery(self, servers: Sequence[str]) -> None:
        """The manager answers once it has a client for each server. A server that then answers a
        newer client has had the time to see the manager's too, however busy the computer is."""
        self._ask(self._is_active, Trigger.Request())
        for client in [self._node.create_client(GetState, f"{name}/get_state") for name in servers]:
            self._ask(client, GetState.Request())

    def _start(self) -> None:
        """A second request would fail, and end the manager's watch over the servers. It answers
        nothing while it starts them, so only if it says that it is idle was the first one lost."""
        startup = ManageLifecycleNodes.Request()
        startup.command = startup.STARTUP
        answers: list[Any] = []
        while not (self._ask(self._is_active, Trigger.Request()).success or answers):
            self._call(self._manage, startup, answers)

    def _ask(self, client: Client, request: Any) -> Any:
        answers: list[Any] = []
        while not answers:
            self._call(client, request, answers)
        return answers[0]

    def _call(self, client: Client, request: Any, answers: list[Any]) -> None:
        """An answer that is late still goes into `answers`."""
        while not self._wait(client.service_is_ready, _REMINDER):
            self._node.get_logger().info(f"Nav2 starts when {client.srv_name} is there")
        client.call_async(request).add_done_callback(lambda done: answers.append(done.result()))
        self._wait(lambda: answers, _ASK_AGAIN)

    def _wait(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            if self._stopping.is_set():
                raise InterruptedError
            self._executor.spin_once(0.1)
        return bool(condition())

    def _on_grid(self, _: bytes) -> None:
        self._grid_came = True


def main() -> None:
    with ros_process() as stopping:
        node = Node("nav2_starter", automatically_declare_parameters_from_overrides=True)
        manager, servers = (node.get_parameter(name).value for name in ("manager", "servers"))
        Starter(node, manager, stopping).run(servers)
        node.destroy_node()


if __name__ == "__main__":
    main()
