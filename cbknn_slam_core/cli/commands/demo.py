"""`cbknn-slam demo`: map the built-in room, which needs no data."""

import argparse
from itertools import count
from pathlib import Path

from cbknn_slam_core.cli.commands import run
from cbknn_slam_core.cli.output_folder import add_output_flags
from cbknn_slam_core.io.synthetic.rooms import demo_sequence

FOLDER = "results/demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser, default=f"{FOLDER}, then {FOLDER}-2 and so on")
    parser.add_argument("--no-noise", action="store_true", help="exact colour and depth")
    run.add_run_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.out is None:
        folders = (Path(FOLDER if n == 1 else f"{FOLDER}-{n}") for n in count(1))
        arguments.out = next(path for path in folders if arguments.overwrite or not path.exists())
    return run.run_input(arguments, lambda: demo_sequence(noise=not arguments.no_noise))
