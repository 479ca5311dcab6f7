"""`cbknn-slam run`: track and map a recording."""

import argparse
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.commands import view
from cbknn_slam_core.cli.output_folder import add_output_flags, beside_earlier, claimed
from cbknn_slam_core.cli.terminal import Failure, Progress, show
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.evaluation.image_quality import load_lpips
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.sequence import Sequence

if TYPE_CHECKING:
    from cbknn_slam_core.runner import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=flags.INPUT_HELP)
    add_output_flags(parser)
    flags.add_input_flags(parser)
    add_run_flags(parser)


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--map", type=flags.user_path, metavar="FILE", help="go on mapping in this map.cbknn")
    add("--localize", action="store_true", help="only find poses in --map, and write no map")
    add(
        "--initial-pose",
        type=flags.bounded(float, -1e6, 1e6),
        nargs=3,
        metavar=("X", "Y", "YAW"),
        help="about where the base starts in --map, in metres and degrees",
    )
    add("--lpips", action="store_true", help="score LPIPS too; needs `pip install lpips`")
    add("--view", action="store_true", help="watch the map being built, in a browser")
    view.add_address_flags(parser)
    flags.add_frame_flags(parser)
    flags.add_settings_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    return run_input(arguments, lambda: flags.open_sequence(arguments))


def run_input(arguments: argparse.Namespace, open_sequence: Callable[[], Sequence]) -> int:
    """The quick refusals come first: opening a long bag takes a while."""
    flags.chosen_config(arguments)
    if arguments.localize and not arguments.map:
        raise InputError("--localize needs --map FILE")
    if arguments.initial_pose and not arguments.map:
        raise InputError("--initial-pose needs --map FILE")
    if arguments.map and not arguments.map.is_file():
        raise InputError(f"--map {arguments.map} is not a file")
    with claimed(arguments.out, results.NAMES, arguments.overwrite):
        sequence = open_sequence()
        return _run_sequence(arguments, sequence, flags.chosen_frames(arguments, sequence))


def _run_sequence(arguments: argparse.Namespace, sequence: Sequence, indices: range) -> int:
    from cbknn_slam_core.runner import Run
    from cbknn_slam_core.slam import Slam

    config = flags.chosen_config(arguments, sequence.synthetic)
    lpips = load_lpips() if arguments.lpips else None
    with Slam(sequence.camera, config) as slam, Progress() as progress:
        if arguments.map:
            slam.load(arguments.map)
            slam.localization_only = arguments.localize
        start = _base_pose(*arguments.initial_pose) if arguments.initial_pose else None
        run = Run(slam, sequence, indices, start)
        with view.watched(run, arguments) as linger:
            _track(run, progress, arguments)
            folder, outside = arguments.out, len(slam.trajectories()[0]) == 0
            if outside or not run.complete:
                folder = beside_earlier(folder, results.NAMES, "unfinished")
            metrics = results.write_results(folder, run, lpips)
            show(results.summary(folder, run, metrics))
            if not progress.signal:
                linger()
    if outside and not progress.signal:
        raise InputError(_why_no_pose(run, arguments))
    return progress.status


def _base_pose(x: float, y: float, yaw: float) -> np.ndarray:
    T_map_base = se3.exp(np.radians([0, 0, 0, 0, 0, yaw]))
    T_map_base[:2, 3] = x, y
    return T_map_base


def _track(run: "Run", progress: Progress, arguments: argparse.Namespace) -> None:
    try:
        run.track(progress.over)
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        kept = _keep_after_failure(run, arguments.out)
        raise Failure(f"stopped after {len(run.states)} frames by {cause}; {kept}") from error
    if run.lost < len(run.states):
        return
    if progress.signal:
        raise KeyboardInterrupt
    raise InputError(_why_no_pose(run, arguments))


def _keep_after_failure(run: "Run", out: Path) -> str:
    """Write all that can still be written."""
    folder = beside_earlier(out, results.NAMES, "failed")
    (folder / results.FAILURE).write_text(traceback.format_exc(), errors="backslashreplace")
    if run.lost < len(run.states):
        with suppress(Exception):
            results.write_results(folder, run)
    written = [name for name in (*results.NAMES, results.FAILURE) if (folder / name).exists()]
    return f"{folder} holds {', '.join(written)}"


def _why_no_pose(run: "Run", arguments: argparse.Namespace) -> str:
    if not run.states:
        return f"no usable frame: {run.first_skip_reason}"
    if arguments.map:
        return (
            f"none of the {len(run.states)} frames was recognised in {arguments.map}; "
            "if you know where they start, give --initial-pose X Y YAW"
        )
    depth = run.slam.config.depth
    return (
        f"no usable frame: none of {len(run.states)} could be tracked with depth from "
        f"{depth.min:g} to {depth.max:g} m; {'; '.join(run.sequence.notes[:1])}; "
        "if that is wrong, give --depth-scale"
    )
