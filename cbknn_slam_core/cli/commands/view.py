"""`cbknn-slam view`: a saved map in a browser. `run --view` shows one as it is built."""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.arguments import bounded, user_path
from cbknn_slam_core.cli.terminal import Failure, Progress, show
from cbknn_slam_core.config import Config
from cbknn_slam_core.viewer.server import HOST, MAX_PORT, PORT, address, serving

if TYPE_CHECKING:
    from cbknn_slam_core.runner import Run

_POLL_SECONDS = 0.1
_RELOAD_SECONDS = 5.0
"""A browser that has been gone for longer is not just reloading the page."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", type=user_path, metavar="MAP", help=f"a {results.MAP} file")
    add_address_flags(parser)


def add_address_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default=HOST, help="where the viewer listens; default: this machine only")
    add("--port", type=bounded(int, 0, MAX_PORT), default=PORT, help="default: %(default)s")


def execute(arguments: argparse.Namespace) -> int:
    from cbknn_slam_core.map.storage.saved_map import opened
    from cbknn_slam_core.viewer.viewer import Viewer

    with (
        opened(arguments.map, Config(device="cpu")) as map,
        serving(arguments.host, arguments.port) as server,
        Viewer(server, map.blocks().changes, report=lambda _: None) as viewer,
        Progress() as progress,
    ):
        show([f"The map is at {address(server)}; Ctrl-C ends."])
        while not (progress.signal or viewer.failure):
            time.sleep(_POLL_SECONDS)
    if viewer.failure:
        raise Failure(viewer.failure)
    return 0


@contextmanager
def watched(run: "Run", arguments: argparse.Namespace) -> Iterator[Callable[[], None]]:
    """Show the run if --view asks for it. Gives what to call once its results are written."""
    if not arguments.view:
        yield lambda: None
        return
    from cbknn_slam_core.viewer.viewer import Viewer

    def linger() -> None:
        viewer.tracking = False
        if viewer.failure or not server.get_clients():
            return
        with Progress() as progress:
            show(["The viewer stays until you close its page, or press Ctrl-C."])
            seen = time.monotonic()
            while not progress.signal and time.monotonic() - seen < _RELOAD_SECONDS:
                time.sleep(_POLL_SECONDS)
                seen = time.monotonic() if server.get_clients() else seen

    with (
        serving(arguments.host, arguments.port) as server,
        Viewer(server, run.slam.changes, lambda: run.pose) as viewer,
    ):
        show([f"Watch at {address(server)}"])
        yield linger
    if viewer.failure:
        raise Failure(f"{viewer.failure}; the run went on without it")
