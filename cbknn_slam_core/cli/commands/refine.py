"""`cbknn-slam refine`: polish a saved map at full resolution."""

import argparse
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbknn_slam_core.cli import arguments as flags
from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.output_folder import add_output_flags, beside_earlier, claimed
from cbknn_slam_core.cli.terminal import Progress, show
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.evaluation.image_quality import ImageQuality, load_lpips
from cbknn_slam_core.evaluation.pose_error import pose_metrics
from cbknn_slam_core.evaluation.report import write_report
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.exports.ply import write_splats
from cbknn_slam_core.io.files.trajectory_file import write_trajectory
from cbknn_slam_core.io.sequence import Sequence

if TYPE_CHECKING:
    from cbknn_slam_core.map.viewpoints import Viewpoint
    from cbknn_slam_core.offline.refinement.refiner import Refinement

SUMMARY = (
    "refined at {resolution[0]}x{resolution[1]} on {device} in {seconds:.0f} s",
    "{gaussians} Gaussians, {keyframes} keyframes",
    "{frames} frames, of which {lost_frames} got no pose",
    "ATE {ate_rmse_cm:.2f} cm",
    "PSNR {psnr_db:.2f} dB, SSIM {ssim:.3f}, depth L1 {depth_l1_cm:.2f} cm",
    "over every pixel: {every_pixel_psnr_db:.2f} dB, {every_pixel_floaters_percent:.2f} % floaters",
    "on views not trained on: {novel_psnr_db:.2f} dB, {novel_depth_l1_cm:.2f} cm",
    "with the shutter undone: {steadied_psnr_db:.2f} dB, {steadied_depth_l1_cm:.2f} cm",
)
INPUT_DEFAULTS = {"start": 0, "stride": 1} | dict.fromkeys(
    ("max_frames", "intrinsics", "depth_scale", "color_topic", "depth_topic")
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("map", type=flags.user_path, metavar="MAP", help=f"a {results.MAP} file")
    add_output_flags(parser)
    add("--input", metavar="INPUT", help=f"use and score its frames too: {flags.INPUT_HELP}")
    add("--lpips", action="store_true", help="score LPIPS too; needs `pip install lpips`")
    flags.add_input_flags(parser)
    flags.add_frame_flags(parser)
    flags.add_settings_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    flags.chosen_config(arguments)
    for name, default in INPUT_DEFAULTS.items():
        if arguments.input is None and getattr(arguments, name) != default:
            raise InputError(f"--{name.replace('_', '-')} needs --input")
    if not arguments.map.is_file():
        raise InputError(f"the map {arguments.map} is not a file")
    with claimed(arguments.out, results.NAMES, arguments.overwrite):
        sequence = None if arguments.input is None else flags.open_sequence(arguments)
        with Progress() as progress:
            folder, metrics = _refine(arguments, sequence, progress)
    show(_summary(folder, metrics))
    return progress.status


def _refine(
    arguments: argparse.Namespace, sequence: Sequence | None, progress: Progress
) -> tuple[Path, dict[str, Any]]:
    from cbknn_slam_core.map.storage.saved_map import opened
    from cbknn_slam_core.offline.refinement.refiner import Refinement

    config, start = flags.chosen_config(arguments), time.perf_counter()
    lpips = load_lpips() if arguments.lpips else None
    frames, facts = _locate(arguments, sequence, progress) if sequence else ([], {})
    with opened(arguments.map, config) as map:
        refinement = Refinement(map, frames, config)
        done = sum(1 for _ in progress.over(refinement, len(refinement), "step"))
        folder, complete = arguments.out, done == len(refinement)
        if not complete:
            folder = beside_earlier(folder, results.NAMES, "unfinished")
        _write_map(folder, refinement)
        facts |= {
            "complete": complete,
            "device": map.backend.device.type,
            "resolution": [refinement.camera.width, refinement.camera.height],
            "seconds": time.perf_counter() - start,
            "keyframes": len(map.keyframes),
            "settings": config.flat(),
        }
        truth = sequence.ground_truth if sequence else None
        return folder, _write_scores(folder, refinement, refinement.score(lpips), truth, facts)


def _locate(
    arguments: argparse.Namespace, sequence: Sequence, progress: Progress
) -> tuple[list["Viewpoint"], dict[str, Any]]:
    from cbknn_slam_core.offline.refinement.locating import locate

    indices = flags.chosen_frames(arguments, sequence)
    config = flags.chosen_config(arguments, sequence.synthetic)
    frames = locate(arguments.map, sequence, indices, config, progress.over)
    if progress.signal:
        raise KeyboardInterrupt
    if not frames:
        raise InputError(f"none of the {len(indices)} frames was recognised in {arguments.map}")
    counts = {"frames": len(indices), "lost_frames": len(indices) - len(frames)}
    return frames, {**counts, "input": sequence.name, "notes": sequence.notes}


def _write_map(folder: Path, refinement: "Refinement") -> None:
    from cbknn_slam_core.map.storage.map_writer import MapWriter

    MapWriter().write(folder / results.MAP, refinement.map.blocks())
    write_trajectory(folder / results.TRAJECTORY, refinement.trajectory)


def _write_scores(
    folder: Path,
    refinement: "Refinement",
    quality: ImageQuality,
    truth: Trajectory | None,
    facts: dict[str, Any],
) -> dict[str, Any]:
    trajectory, gaussians = refinement.trajectory, refinement.map.gaussians()
    metrics = (
        pose_metrics(trajectory, truth) | quality.metrics | {"gaussians": len(gaussians), **facts}
    )
    results.write_metrics(folder / results.METRICS, metrics)
    write_splats(folder / results.PLY, gaussians)
    grid = results.write_map_grid(folder, refinement.map.snapshot, refinement.config.grid)
    write_report(
        folder / results.REPORT,
        title=f"{metrics.get('input', 'The map')}, refined",
        metrics=metrics,
        trajectory=trajectory,
        truth=truth,
        gaussians=gaussians,
        examples=quality.examples,
        grid=grid,
    )
    return metrics


def _summary(folder: Path, metrics: dict[str, Any]) -> Iterator[str]:
    for form in SUMMARY:
        with suppress(KeyError):  # without an input, or without ground truth
            yield f"  {form.format_map(metrics)}"
    if not metrics["complete"]:
        yield "  interrupted: the map is only partly refined"
    yield f"Results are in {folder.absolute()}; open {results.REPORT} there to see them."
