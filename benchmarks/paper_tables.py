"""Run every sequence in a folder, and print our figures beside the CB-KNN paper's."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.cli.terminal import Progress, show
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.evaluation.image_quality import ImageMetric, load_lpips
from cbknn_slam_core.evaluation.table import markdown_table
from cbknn_slam_core.io.datasets import replica_scannet, tum
from cbknn_slam_core.io.files.text_file import list_folder
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.runner import Run
from cbknn_slam_core.slam import Slam

Scores = dict[str, float]
COLUMNS = {
    "ate_rmse_cm": "ATE, cm",
    "psnr_db": "PSNR, dB",
    "ssim": "SSIM",
    "depth_l1_cm": "Depth L1, cm",
    "lpips": "LPIPS",
    "fps": "Frames/s",
}
# From arXiv 2511.23221. Its rate was measured on an A40.
PUBLISHED: dict[str, Scores] = {
    "fr1/desk": {"ate_rmse_cm": 1.88, "psnr_db": 24.41, "depth_l1_cm": 2.03},
    "fr1/desk2": {"ate_rmse_cm": 4.48},
    "fr1/room": {"ate_rmse_cm": 7.94},
    "fr2/xyz": {"ate_rmse_cm": 1.25},
    "fr3/long_office_household": {"ate_rmse_cm": 2.78},
    "Replica": {"ate_rmse_cm": 0.28, "psnr_db": 34.31, "ssim": 0.97, "lpips": 0.09, "fps": 1.41},
    "ScanNet": {"ate_rmse_cm": 8.46},
}
LAYOUTS = {
    "TUM": tum.is_tum,
    "Replica": replica_scannet.is_replica,
    "ScanNet": replica_scannet.is_scannet,
}


def main(argv: list[str] | None = None) -> int:
    parser = Parser(description=__doc__)
    parser.add_argument("folder", type=flags.user_path, help="holds TUM, Replica or ScanNet ones")
    parser.add_argument("--lpips", action="store_true", help="needs `pip install lpips`")
    flags.add_frame_flags(parser)
    flags.add_settings_flags(parser)
    try:
        return _compare(parser.parse_args(argv))
    except (InputError, OSError) as error:
        parser.exit(2, f"{error}\n")


def _compare(arguments: argparse.Namespace) -> int:
    flags.chosen_config(arguments)
    found = _sequences(arguments.folder)
    lpips = load_lpips() if arguments.lpips else None
    groups: dict[str, dict[str, Scores]] = {layout: {} for layout, _ in found}
    failures = []
    with Progress() as progress:
        for layout, path in progress.over(found, len(found), "sequence"):
            name = re.sub(r"rgbd_dataset_freiburg(\d)_", r"fr\1/", path.name)
            try:
                groups[layout][name] = _score(path, arguments, lpips, progress)
            except InputError as error:
                failures.append(f"{path.name} failed: {error}")
    head = ["Ours (the paper's)", "Frames", "Lost", "Worked at", *COLUMNS.values()]
    rows = [row for layout, scores in groups.items() for row in _rows(layout, scores)]
    show([*markdown_table(head, rows), *failures])
    return progress.status or int(bool(failures))


def _sequences(folder: Path) -> list[tuple[str, Path]]:
    folders = sorted(path for path in list_folder(folder) if path.is_dir())
    found = [(name, path) for name, has in LAYOUTS.items() for path in folders if has(path)]
    if not found:
        raise InputError(f"{folder} holds no {', '.join(LAYOUTS)} sequence")
    return found


def _score(
    path: Path, arguments: argparse.Namespace, lpips: ImageMetric | None, progress: Progress
) -> Scores:
    sequence = open_input(path)
    with Slam(sequence.camera, flags.chosen_config(arguments, sequence.synthetic)) as slam:
        run = Run(slam, sequence, flags.chosen_frames(arguments, sequence))
        run.track(progress.over)
        return run.score(lpips).metrics


def _rows(layout: str, sequences: dict[str, Scores]) -> Iterator[list[str]]:
    for name, ours in sequences.items():
        size = "{}x{}".format(*ours["working_resolution"])
        counts = ours["frames"], ours["lost_frames"] + ours["unjoined_frames"]
        yield [name, *map(str, counts), size, *_cells(ours, PUBLISHED.get(name, {}))]
    if sequences and layout in PUBLISHED:
        shared = [key for key in COLUMNS if all(key in ours for ours in sequences.values())]
        means = {key: np.mean([ours[key] for ours in sequences.values()]) for key in shared}
        yield [f"{layout}, mean of {len(sequences)}", "", "", "", *_cells(means, PUBLISHED[layout])]


def _cells(ours: Scores, theirs: Scores) -> Iterator[str]:
    for key in COLUMNS:
        own = f"{ours[key]:.2f}" if key in ours else "-"
        yield f"{own} ({theirs[key]:.2f})" if key in theirs else own


if __name__ == "__main__":
    raise SystemExit(main())
