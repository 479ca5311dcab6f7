"""`cbknn-slam ablate`: measure what CB-KNN's two kinds of smoothing do."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli.output_folder import add_output_flags, claimed
from cbknn_slam_core.cli.results import write_metrics
from cbknn_slam_core.cli.terminal import Progress, show
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.atomic import atomic_write
from cbknn_slam_core.offline.ablation.variants import TABLE, sweep

if TYPE_CHECKING:
    from cbknn_slam_core.offline.ablation.study import Study

TABLES, FIGURES, PLOT = "ablation.md", "ablation.json", "loss.svg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=flags.INPUT_HELP)
    add_output_flags(parser)
    add = parser.add_argument
    for flag, kind, default, purpose in (
        ("--seeds", flags.bounded(int, 0, 100), 3, "runs of each variant"),
        ("--trials", flags.bounded(int, 0, 10_000), 20, "descents of each from perturbed poses"),
        ("--noise", flags.bounded(float, 0, 10), 1.0, "how much the trials' map is disturbed"),
    ):
        add(flag, type=kind, default=default, metavar="N", help=f"{purpose}; default: {default}")
    add("--sweep", action="store_true", help="also vary k0, alpha and beta")
    flags.add_input_flags(parser)
    flags.add_frame_flags(parser)
    flags.add_settings_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    flags.chosen_config(arguments)
    if not (arguments.seeds or arguments.trials):
        raise InputError("with --seeds 0 and --trials 0 there is nothing to do")
    with claimed(arguments.out, (TABLES, FIGURES, PLOT), arguments.overwrite):
        study = _plan(arguments)
        tasks = list(study.tasks())
        with Progress() as progress:
            for task in progress.over(tasks, len(tasks), "task"):
                task()
                _write(arguments.out, study)
        show([*_tables(study), f"Results are in {arguments.out.absolute()}."])
    return progress.status


def _plan(arguments: argparse.Namespace) -> "Study":
    sequence = flags.open_sequence(arguments)
    indices = flags.chosen_frames(arguments, sequence)
    if len(indices) <= arguments.seeds:
        raise InputError(f"{len(indices)} frames are too few for {arguments.seeds} seeds")
    from cbknn_slam_core.offline.ablation.study import Study

    config = flags.chosen_config(arguments, sequence.synthetic)
    variants = [*TABLE, *(sweep(config) if arguments.sweep else ())]
    sizes = arguments.seeds, arguments.trials, arguments.noise
    return Study(sequence, indices, config, variants, *sizes)


def _tables(study: "Study") -> list[str]:
    from cbknn_slam_core.offline.ablation.presentation import tables

    return list(tables(study))


def _write(folder: Path, study: "Study") -> None:
    from cbknn_slam_core.offline.ablation.presentation import loss_plot

    figures = {
        "input": study.sequence.name,
        "frames": {name: getattr(study.indices, name) for name in ("start", "stop", "step")},
        "noise": study.noise,
        "variants": {name: asdict(found) for name, found in study.findings.items()},
        "settings": study.config.flat(),
    }
    write_metrics(folder / FIGURES, figures)
    with atomic_write(folder / TABLES) as file:
        file.write("\n".join(_tables(study)).encode())
    if any(found.profile for found in study.findings.values()):
        with atomic_write(folder / PLOT) as file:
            file.write(loss_plot(study.findings).encode())
    else:
        (folder / PLOT).unlink(missing_ok=True)
