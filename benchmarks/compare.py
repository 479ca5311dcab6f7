"""Our system beside ORB-SLAM3 and Open3D on the same frames, each in a process of its own."""

import argparse
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

import numpy as np
from contenders import Outcome, open3d_slam, orb_slam, our_slam, whole_command

from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.errors import InputError

COLUMNS = (
    "",
    "ATE cm",
    "poses",
    "dropped",
    "frames/s",
    "ratio",
    "CPU s",
    "p50 ms",
    "p99 ms",
    "peak MB",
)


def main() -> None:
    peer_flags = Parser(add_help=False)
    peer_flags.add_argument(
        "--peer-range",
        type=flags.bounded(float, 0.5, 13),
        default=3.0,
        metavar="METRES",
        help="the farthest depth that Open3D uses; default: %(default)s, its own",
    )
    peer_flags.add_argument(
        "--vocabulary",
        type=flags.user_path,
        metavar="FILE",
        help="ORB-SLAM3's ORBvoc.txt; by default a small one is trained on the input",
    )
    parser = Parser(description=__doc__, parents=[peer_flags])
    parser.add_argument("input", metavar="INPUT", help=flags.INPUT_HELP)
    flags.add_input_flags(parser)
    flags.add_frame_flags(parser)
    flags.add_settings_flags(parser)
    if not (find_spec("open3d") and find_spec("pyorbslam3")):
        parser.error("Open3D or ORB-SLAM3 is missing; `make bench` installs them")
    try:
        _compare(parser.parse_args(), run_flags=peer_flags.parse_known_args()[1])
    except InputError as error:
        parser.exit(2, f"{error}\n")


def _compare(arguments: argparse.Namespace, run_flags: list[str]) -> None:
    flags.chosen_config(arguments)
    sequence = flags.open_sequence(arguments)
    print(
        f"{sequence.name}: {len(flags.chosen_frames(arguments, sequence))} frames of "
        f"{sequence.camera.width}x{sequence.camera.height}, on {len(os.sched_getaffinity(0))} "
        "cores. Every rate includes decoding; `live` is fed at the recording's rate.\n"
    )
    print(_line(COLUMNS), flush=True)
    outcomes = []
    for contender, *options in (
        (orb_slam, arguments, run_flags),
        (orb_slam, arguments, run_flags, True),
        (whole_command, run_flags),
        (whole_command, run_flags, True),
        (our_slam, arguments, "lockstep"),
        (our_slam, arguments, "live"),
        (open3d_slam, arguments),
    ):
        outcomes.append(_in_a_new_process(contender, *options))
        print(_row(outcomes[-1], outcomes[0]), flush=True)
    print("\nSeconds by stage; our threads overlap.")
    for outcome in outcomes[2:]:
        stages = (f"{stage} {seconds:.2f}" for stage, seconds in outcome.stage_seconds.items())
        print(f"  {outcome.name}: {', '.join(stages)}")


def _in_a_new_process(contender: Callable[..., Outcome], *arguments: object) -> Outcome:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(contender, *arguments).result()


def _row(outcome: Outcome, peer: Outcome) -> str:
    latencies = ["-", "-"]
    if outcome.latencies:
        latencies = [f"{1000 * x:.1f}" for x in np.percentile(outcome.latencies, [50, 99])]
    return _line(
        (
            outcome.name,
            "-" if outcome.ate_cm is None else f"{outcome.ate_cm:.2f}",
            outcome.poses,
            outcome.dropped,
            f"{outcome.fps:.1f}",
            f"{outcome.fps / peer.fps:.2f}x",
            "-" if outcome.processor_seconds is None else f"{outcome.processor_seconds:.1f}",
            *latencies,
            f"{outcome.peak_mb:.0f}",
        )
    )


def _line(cells: tuple[object, ...]) -> str:
    return f"{cells[0]:<30}" + "".join(f"{cell:>9}" for cell in cells[1:])


if __name__ == "__main__":
    main()
