"""Passes Nav2's velocity commands to the base, as the type that the base subscribes to.

Nav2 sends Twist or TwistStamped, by its version and its parameters, and a base hears only one of
them. This is a process of its own, so that no command waits for the SLAM node.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.context import Context
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from rclpy.time import Time
from std_msgs.msg import Header

from cbknn_slam_ros.runtime.clock import every
from cbknn_slam_ros.runtime.problems import Problems
from cbknn_slam_ros.runtime.process import ros_process

_TYPES = {f"geometry_msgs/msg/{kind.__name__}": kind for kind in (Twist, TwistStamped)}
_NEWEST = 1
"""The depth of each queue: a stop never waits behind older commands."""
_PERIOD = 0.1
_SILENCE = Duration(seconds=0.5)
"""After this long without a command, a moving base is told to stop."""
_LAST_WORD = Duration(seconds=1)


class Relay:
    def __init__(self, node: Node, twin: Node, source: str, target: str, frame: str) -> None:
        """DDS allows a participant one type on a topic, so `twin` must be in another context."""
        self._node, self._frame, self._problems = node, frame, Problems(node)
        self._source, self._target = map(node.resolve_topic_name, (source, target))
        self._owners = {Twist: node, TwistStamped: twin}
        self._subscription: Subscription | None = None
        self._publishers: dict[Any, Publisher] = {}
        self._listening: set[Any] = set()
        self._last_move: Time | None = None
        """When the last command was sent, unless it was a stop."""
        every(node, _PERIOD, self._attend)

    def stop_base(self) -> None:
        """At the end: Nav2 is ending too, and will send no stop."""
        if self._last_move is not None:
            self._send(Twist())
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(_LAST_WORD)

    def _attend(self) -> None:
        since = self._last_move
        if since is not None and not since <= self._node.get_clock().now() < since + _SILENCE:
            self._send(Twist())
            self._problems.report("Nav2 fell silent while the base was moving: sent a stop")
        self._follow_nav2()
        self._follow_base()

    def _follow_nav2(self) -> None:
        if self._subscription is None:
            for kind in _kinds(self._node.get_publishers_info_by_topic(self._source)):
                self._subscription = self._node.create_subscription(
                    kind, self._source, self._on_command, _NEWEST
                )
                break

    def _follow_base(self) -> None:
        """Each type that has a subscriber is sent, so a recorder cannot take the base's place."""
        listening = _kinds(self._node.get_subscriptions_info_by_topic(self._target))
        if listening and listening != self._listening:
            names = " and ".join(sorted(kind.__name__ for kind in listening))
            self._node.get_logger().info(f"Nav2's commands go to {self._target} as {names}")
        self._listening = listening
        # Until a base listens, offer Nav2's own type: a bridge subscribes only to what it sees.
        offered = {self._subscription.msg_type} if self._subscription else set()
        wanted = listening or set(self._publishers) or offered
        for kind, owner in self._owners.items():
            if kind in wanted and kind not in self._publishers:
                self._publishers[kind] = owner.create_publisher(kind, self._target, _NEWEST)
            elif kind not in wanted and kind in self._publishers:
                owner.destroy_publisher(self._publishers.pop(kind))
        if offered and not listening:
            self._problems.report(
                f"no base listens for Twist or TwistStamped on {self._target}, so the robot will "
                "not move: start the base, or give its topic as cmd_vel_topic:="
            )

    def _on_command(self, message: Twist | TwistStamped) -> None:
        self._send(message.twist if isinstance(message, TwistStamped) else message)

    def _send(self, twist: Twist) -> None:
        # A base drops a command whose stamp is old, and Nav2 brakes with its last command's stamp.
        now = self._node.get_clock().now()
        stamped = TwistStamped(header=Header(stamp=now.to_msg(), frame_id=self._frame), twist=twist)
        for kind, publisher in self._publishers.items():
            publisher.publish(stamped if kind is TwistStamped else twist)
        self._last_move = None if twist == Twist() else now


def _kinds(endpoints: list[Any]) -> set[Any]:
    return {_TYPES[each.topic_type] for each in endpoints if each.topic_type in _TYPES}


@contextmanager
def _twin_of(node: Node) -> Iterator[Node]:
    context = Context()
    rclpy.init(context=context, signal_handler_options=SignalHandlerOptions.NO)
    twin = Node(
        f"{node.get_name()}_stamped",
        namespace=node.get_namespace(),
        context=context,
        use_global_arguments=False,
        enable_rosout=False,
        start_parameter_services=False,
    )
    try:
        yield twin
    finally:
        twin.destroy_node()
        context.shutdown()


def _run(node: Node, twin: Node, stopping: threading.Event) -> None:
    source, target, frame = (node.get_parameter(x).value for x in ("source", "target", "frame"))
    relay, executor = Relay(node, twin, source, target, frame), SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stopping.is_set():
            executor.spin_once()
    finally:
        relay.stop_base()


def main() -> None:
    with ros_process() as stopping:
        node = Node("cmd_vel_relay", automatically_declare_parameters_from_overrides=True)
        with _twin_of(node) as twin:
            _run(node, twin, stopping)
        node.destroy_node()


if __name__ == "__main__":
    main()
