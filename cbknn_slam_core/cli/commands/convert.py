"""`cbknn-slam convert`: a recording as a bag that Humble and later can play."""

import argparse
import shlex
from collections.abc import Iterator

from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli.terminal import Progress, show
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.io.bag.writer import write_bag
from cbknn_slam_core.io.read_ahead import read_ahead
from cbknn_slam_core.io.sensors.links import node_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=flags.INPUT_HELP)
    parser.add_argument("bag", type=flags.user_path, metavar="BAG", help="a new folder")
    flags.add_input_flags(parser)
    flags.add_frame_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    # A synchroniser uses each image once, so a whole recording keeps its spare depth images.
    whole = (arguments.start, arguments.stride, arguments.max_frames) == (0, 1, None)
    sequence = flags.open_sequence(arguments, every_depth=whole)
    indices = flags.chosen_frames(arguments, sequence)
    skipped: list[str] = []

    def frames() -> Iterator[Frame]:
        for frame in progress.over(read_ahead(sequence, indices), len(indices)):
            if isinstance(frame, Frame):
                yield frame
            else:
                skipped.append(str(frame))

    with Progress() as progress:
        count = write_bag(
            arguments.bag, sequence.camera, frames(), sequence.ground_truth, sequence.sensors
        )
    notes = [*sequence.notes, *sequence.sensors.faults]
    notes += [f"{len(skipped)} skipped; the first: {why}" for why in skipped[:1]]
    launch = ["ros2", "launch", "cbknn_slam_ros", "tum.launch.py", f"bag:={arguments.bag}"]
    launch += node_arguments(sequence.sensors)
    show(
        [
            f"Wrote {count} frames to {arguments.bag}" + ", until stopped" * bool(progress.signal),
            *(f"  {note}" for note in notes),
            f"Play it into the node with: {shlex.join(launch)}",
        ]
    )
    return progress.status
