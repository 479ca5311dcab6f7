"""The life of a ROS process: start, spin until a signal, and end in good order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.signals import SignalHandlerOptions


@contextmanager
def ros_process() -> Iterator[threading.Event]:
    """Gives an event that Ctrl-C sets.

    rclpy's own handler would end the context under threads that still publish, and the second
    SIGINT that `ros2 launch` passes on would interrupt the last save.
    """
    stopping = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stopping.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield stopping
    finally:
        rclpy.shutdown()
