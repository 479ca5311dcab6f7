"""What the ROS benchmarks share: programs that run beside them, and the node's usual output."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node

from cbknn_slam_core.io.images.image_messages import stamp_seconds


class Listener:
    """Keeps the poses and the diagnostics. Its owner spins the ROS node."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.poses: list[PoseWithCovarianceStamped] = []
        self.published: dict[float, float] = {}
        """When the pose of each stamp was published, as DDS noted it."""
        self.latest: dict[type, Any] = {}
        node.create_subscription(PoseWithCovarianceStamped, "slam/pose", self._on_pose, 100)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def status(self) -> dict[str, str]:
        return {each.key: each.value for each in self.latest[DiagnosticArray].status[0].values}

    def _keep(self, message: object) -> None:
        self.latest[type(message)] = message

    def _on_pose(self, message: PoseWithCovarianceStamped, info: dict) -> None:
        self.published[stamp_seconds(message.header.stamp)] = info["source_timestamp"] / 1e9
        self.poses.append(message)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        if message.status and message.status[0].name.endswith(": SLAM"):  # Nav2 reports there too
            self._keep(message)


@contextmanager
def running(
    command: list[str], log: Path | None = None, *, with_children: bool = False
) -> Iterator[subprocess.Popen]:
    """It writes to `log`, or else to our standard error, and is interrupted at the end."""
    with log.open("w") if log else nullcontext(2) as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=with_children,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            (os.killpg if with_children else os.kill)(process.pid, signal.SIGINT)
        process.wait()


def wait_for(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("the node gave no output: see its log above")
        time.sleep(0.05)
