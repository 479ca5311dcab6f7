"""The processor time that the live viewer adds to a run, with one spectator.

Usage: viewer_cost.py INPUT. The spectator takes every message and draws nothing: a browser draws on
its graphics card, and often on another machine.
"""

import sys
import threading
import time
from contextlib import contextmanager, suppress

import msgspec
import viser
from websockets import ConnectionClosed
from websockets.sync.client import connect

from cbknn_slam_core import Slam
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.runner import Run
from cbknn_slam_core.viewer.server import serving
from cbknn_slam_core.viewer.viewer import Viewer

GREETING = {
    "type": "ViewerCameraMessage",
    "wxyz": (1, 0, 0, 0),
    "position": (0, 0, 0),
    "look_at": (1, 0, 0),
    "up_direction": (0, 0, 1),
    **{"fov": 1.0, "near": 0.01, "far": 100.0, "image_height": 480, "image_width": 640},
}


@contextmanager
def spectator(port):
    """Gives the list of the sizes of the messages that have come so far."""
    sizes, protocol = [], f"viser-v{viser.__version__}"

    def listen():
        with suppress(ConnectionClosed):
            sizes.extend(len(message) for message in socket)

    address = f"ws://127.0.0.1:{port}"
    with connect(address, subprotocols=[protocol], max_size=None, proxy=None) as socket:
        socket.send(msgspec.msgpack.encode(GREETING))
        threading.Thread(target=listen, daemon=True).start()
        yield sizes


def processor_seconds(threads):
    return sum(time.clock_gettime(time.pthread_getcpuclockid(each.ident)) for each in threads)


def measure(sequence):
    with Slam(sequence.camera) as slam, serving(port=0) as server:
        run = Run(slam, sequence)
        with spectator(server.get_port()) as sizes, Viewer(server, slam.changes, lambda: run.pose):
            threads = set(threading.enumerate()) - {threading.main_thread()}
            threads = [each for each in threads if not each.name.startswith("mapper")]
            before, start = processor_seconds(threads), time.process_time()
            run.track()
            viewer, total = processor_seconds(threads) - before, time.process_time() - start
    print(f"{viewer:.2f} s beside {total - viewer:.1f} s: {viewer / (total - viewer):.1%}")
    print(f"{sum(sizes) / 1e6:.1f} MB sent")


if __name__ == "__main__":
    measure(open_input(sys.argv[1]))
