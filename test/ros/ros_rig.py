"""The world around a node under test. Each rig has its own namespace, and its own TF in it."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from std_srvs.srv import SetBool, Trigger
from tf2_msgs.msg import TFMessage
from tf2_ros import Buffer, TransformException, TransformListener

from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_ros.messages import matrix_of, time_message, transform_message

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
PATIENCE = 60
"""Seconds; only a failing test waits this long."""
_HERE = Path(__file__).resolve().parent
_numbers = itertools.count()


class Rig:
    def __init__(self, folder):
        self.folder, self.namespace = folder, f"/rig{os.getpid()}_{next(_numbers)}"
        self.process = None
        self._remaps = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        self._remaps += ["-r", "/tf:=tf", "-r", "/tf_static:=tf_static", "-r", "/clock:=clock"]
        self.node = Node("rig", cli_args=self._remaps, start_parameter_services=False)
        self.poses = self.listen("slam/pose", PoseWithCovarianceStamped)
        self.odometry = self.listen("slam/odom", Odometry)
        self.tf = self.listen("/tf", TFMessage)
        self._diagnostics = self.listen("/diagnostics", DiagnosticArray)
        self._buffer = Buffer()
        self._listener = TransformListener(self._buffer, self.node)
        self._moving = self.node.create_publisher(TFMessage, "/tf", 100)
        self._static = self.node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._mounts = []
        self._open = True
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self.process:
                self.stop()
                print(self.log())
        finally:
            self._open = False
            self._thread.join()
            self.node.destroy_node()

    def _spin(self):
        while self._open:
            self._executor.spin_once(0.05)

    def withdraw(self, publisher):
        """On the executor's thread, which would fail if it lost an entity while using it."""
        self.until(self._executor.create_task(self.node.destroy_publisher, publisher).done)

    def latched(self, topic, kind):
        """The first message that a new subscriber gets, as for Nav2's map saver."""
        heard = []
        subscription = self.node.create_subscription(
            kind, topic, lambda message: heard.append(message), LATCHED
        )
        self.until(lambda: heard)
        self.until(self._executor.create_task(self.node.destroy_subscription, subscription).done)
        return heard[0]

    def start(self, program=("-m", "cbknn_slam_ros.node"), **parameters):
        """The node in a process of its own. `a__b` stands for the parameter `a.b`."""
        command = [*program, *self._remaps]
        for name, value in parameters.items():
            command += ["-p", f"{name.replace('__', '.')}:={json.dumps(value, default=str)}"]
        return self._run(command)

    def launch(self, name, *arguments):
        """One of ours by its name, or any by its path."""
        file = name if isinstance(name, Path) else _HERE.parents[1] / f"launch/{name}.launch.py"
        private = f"namespace:={self.namespace}", "namespace_tf:=true"
        return self._run([_HERE / "run_launch.py", file, *private, *arguments])

    def _run(self, arguments):
        for heard in self.poses, self.odometry, self.tf, self._diagnostics:
            heard.clear()
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-u", *arguments],
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        return self

    def stop(self):
        """Ctrl-C, as a terminal sends it. Gives the exit status."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        try:
            return self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            raise

    def log(self):
        return (self.folder / "log").read_text(encoding="utf-8")

    def listen(self, topic, kind, qos=500):
        heard = []
        self.node.create_subscription(kind, topic, lambda message: heard.append(message), qos)
        return heard

    def until(self, condition, meanwhile=None, pause=0.01):
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            ended = self.process and self.process.poll() is not None
            assert not ended, f"the node has ended:\n{self.log()}"
            assert self._thread.is_alive(), "the rig's executor has failed"
            assert time.monotonic() < deadline, f"gave up; {self.status()}\n{self.log()}"
            if meanwhile:
                meanwhile()
            time.sleep(pause)
        return value

    def status(self):
        statuses = (message.status[0] for message in self._diagnostics[::-1])
        return next((s for s in statuses if s.name.startswith(f"{self.namespace[1:]}/")), None)

    def fresh_status(self, meanwhile=None):
        self._diagnostics.clear()
        return self.until(self.status, meanwhile, pause=0.05)

    def value(self, key):
        return next(each.value for each in self.fresh_status().values if each.key == key)

    def says(self, text, meanwhile=None):
        """Wait until both diagnostics and the log have the text. Gives the status."""

        def said():
            status = self.status()
            return status and text in status.message and text in self.log() and status

        self._diagnostics.clear()
        return self.until(said, meanwhile, pause=0.05)

    def call(self, service, request=None, kind=None):
        if kind is None:
            kind = Trigger if request is None else SetBool
            request = Trigger.Request() if request is None else SetBool.Request(data=request)
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        future = client.call_async(request)
        self.until(future.done)
        return future.result()

    def mount(self, parent, child, T):
        self._mounts.append(transform_message(T, time_message(0), parent, child))
        self._static.publish(TFMessage(transforms=self._mounts))

    def move(self, parent, child, T, stamp):
        transform = transform_message(T, time_message(stamp), parent, child)
        self._moving.publish(TFMessage(transforms=[transform]))

    def look_up(self, target, source, stamp):
        try:
            found = self._buffer.lookup_transform(target, source, Time.from_msg(stamp))
        except TransformException:
            return None
        return matrix_of(found.transform)

    def transforms(self, child):
        return [
            t for message in self.tf[:] for t in message.transforms if t.child_frame_id == child
        ]

    def edges(self):
        """Each parent and child seen on /tf."""
        return {(t.header.frame_id, t.child_frame_id) for m in self.tf[:] for t in m.transforms}


def pose_of(message):
    return matrix_of(message.pose.pose)


def stamp_of(message):
    return stamp_seconds(message.header.stamp)


def measured(name, value):
    """Shows a figure of docs/performance.md under `pytest -s`, and gives it back."""
    print(f"\nmeasured: {name}: {value:.3g}")
    return value
