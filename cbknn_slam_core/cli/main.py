"""Choose a command, and turn refusals into one line and an exit status."""

import argparse
import atexit
import ctypes
import gc
import importlib
import sys
from typing import NoReturn

from cbknn_slam_core.cli import single_blas_thread  # noqa: F401
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.cli.terminal import Failure, printable
from cbknn_slam_core.errors import InputError

# Each is a module of `commands` with `add_arguments(parser)` and `execute(arguments) -> int`.
# Only the chosen one is imported, and it imports the system only once its arguments are accepted.
COMMANDS = {
    "run": "Track and map a recording.",
    "demo": "Map a built-in synthetic room.",
    "convert": "Turn a recording into a ROS 2 bag.",
    "view": "Open a saved map in a browser.",
    "export": "Write a saved map in the formats of other tools: splats, a mesh and more.",
    "refine": "Polish a saved map at full resolution.",
    "render": "Draw a saved map along a trajectory, as images or a video.",
    "ablate": "Measure what CB-KNN does, with its parts on and off.",
}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Parser(Parser):
    @property
    def version(self) -> str:
        """argparse asks only for --version, so a checkout that is not installed still runs."""
        from importlib.metadata import version

        return f"cbknn-slam {version('cbknn_slam_ros')}"

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def main(argv: list[str] | None = None) -> int:
    gc.set_threshold(50_000)  # by default, collections take a quarter of the time of the imports
    atexit.register(gc.freeze)  # and those at exit half a second
    _reuse_freed_memory()
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        return arguments.execute(arguments)
    except InputError as error:
        return _fail(str(error), status=2)
    except Failure as error:
        return _fail(str(error), status=1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}", status=1)
    except KeyboardInterrupt:
        return _fail("interrupted", status=130)


def _reuse_freed_memory() -> None:
    """By default glibc hands a freed image back to the kernel, which must zero the next one."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
    mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="cbknn-slam", description="RGB-D SLAM with a map of 3D Gaussians.")
    parser.add_argument("--version", action="version", help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if argv[:1] == [name]:
            module = importlib.import_module(f"cbknn_slam_core.cli.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(execute=module.execute)
    return parser.parse_args(argv)


def _fail(message: str, status: int) -> int:
    print(f"cbknn-slam: {printable(message)}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
