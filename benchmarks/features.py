"""What each command costs on one recording, and what saving, loading and being lost do."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from commands import CBKNN_SLAM, timed

from cbknn_slam_core import Slam
from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.parser import Parser

REFINE_STEPS = 300
LOST_FRAMES = 30
Rows = Iterator[tuple[str, float, float]]


def commands(given: list[str], folder: Path) -> Rows:
    map, bag, out = (
        folder / "run" / results.MAP,
        folder / "bag",
        ["--overwrite", "--out", folder / "out"],
    )
    parser = Parser()
    flags.add_settings_flags(parser)
    source = parser.parse_known_args(given)[1]
    settings = [word for word in given if word not in source]
    limit = Parser()
    limit.add_argument("--max-frames")
    unlimited = limit.parse_known_args(given)[1]
    for name, *words in (
        ("run, one frame", "run", *unlimited, "--max-frames", 1, *out),
        ("run", "run", *given, "--out", map.parent),
        ("run --localize", "run", *given, "--map", map, "--localize", *out),
        ("convert", "convert", *source, bag),
        ("run, from that bag", "run", bag, *settings, *out),
        ("export", "export", map, *out),
        ("render", "render", map, *out),
        (
            f"refine, {REFINE_STEPS} steps",
            "refine",
            map,
            "--set",
            f"refine.steps={REFINE_STEPS}",
            *out,
        ),
    ):
        cost = timed(*CBKNN_SLAM, *words)
        yield name, cost.seconds, cost.processor_seconds


def calls(arguments: argparse.Namespace, folder: Path) -> Rows:
    """The lost frames are mirrored, so that they resemble the map and never fit it."""
    sequence = flags.open_sequence(arguments)
    indices = flags.chosen_frames(arguments, sequence)
    frames = [sequence.read(index) for index in indices[:: len(indices) // LOST_FRAMES + 1]]
    mirrored = [
        replace(x, rgb=x.rgb[:, ::-1].copy(), depth=x.depth[:, ::-1].copy()) for x in frames
    ]
    with Slam(sequence.camera, flags.chosen_config(arguments, sequence.synthetic)) as slam:
        yield _row("Slam.load", lambda: slam.load(folder / "run" / results.MAP))
        yield _row("Slam.save", lambda: slam.save(folder / results.MAP))
        slam.localization_only = True
        yield _row(f"{len(mirrored)} lost frames", lambda: list(map(slam.process, mirrored)))


def _row(name: str, work: Callable[[], object]) -> tuple[str, float, float]:
    start, used = time.perf_counter(), time.process_time()
    work()
    return name, time.perf_counter() - start, time.process_time() - used


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("input", metavar="INPUT", help=flags.INPUT_HELP)
    flags.add_input_flags(parser)
    flags.add_frame_flags(parser)
    flags.add_settings_flags(parser)
    peer_flags = Parser(add_help=False)
    for name in ("--peer-range", "--vocabulary"):  # `make bench` passes on those of compare.py
        peer_flags.add_argument(name)
    given = peer_flags.parse_known_args(sys.argv[1:])[1]
    arguments = parser.parse_args(given)
    print(f"\n{'':<30}{'seconds':>9}{'CPU s':>9}")
    with tempfile.TemporaryDirectory() as name:
        for rows in (commands(given, Path(name)), calls(arguments, Path(name))):
            for row in rows:
                print("{:<30}{:>9.2f}{:>9.2f}".format(*row), flush=True)


if __name__ == "__main__":
    main()
