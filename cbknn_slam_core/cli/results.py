"""The files that a run leaves, and its summary."""

import json
import math
import textwrap
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.evaluation.image_quality import ImageMetric
from cbknn_slam_core.evaluation.report import write_report
from cbknn_slam_core.io.exports.ply import write_splats
from cbknn_slam_core.io.files.atomic import atomic_write
from cbknn_slam_core.io.files.trajectory_file import write_trajectory
from cbknn_slam_core.navigation.grid import Grid, write_grid

if TYPE_CHECKING:
    from cbknn_slam_core.map.snapshot import MapSnapshot
    from cbknn_slam_core.runner import Run

MAP = "map.cbknn"
PLY = "map.ply"
ONLINE_TRAJECTORY = "trajectory_online.txt"
TRAJECTORY = "trajectory.txt"
SEGMENT = "trajectory_segment_{}.txt"
TRACKING = "tracking.csv"
GRID = "grid.yaml"
GRID_FILES = (GRID, "grid.pgm")
METRICS = "metrics.json"
REPORT = "report.html"
FAILURE = "failure.txt"
NAMES = (MAP, PLY, ONLINE_TRAJECTORY, TRAJECTORY, TRACKING, *GRID_FILES, METRICS, REPORT)


def write_results(folder: Path, run: "Run", lpips: ImageMetric | None = None) -> dict[str, Any]:
    """What cannot be made again is written first, while a second thread scores the run.

    Returns the metrics.
    """
    stop = Event()
    with ThreadPoolExecutor(1, "results") as aside:
        scoring = aside.submit(run.score, lpips, stop)
        try:
            _write_poses_and_map(folder, run)
            grid = write_map_grid(folder, run.slam.snapshot(), run.slam.config.grid)
            gaussians = run.slam.blocks().gaussians()
            if not run.slam.localization_only:
                write_splats(folder / PLY, gaussians)
            score = scoring.result()
        finally:
            stop.set()
    write_metrics(folder / METRICS, score.metrics)
    write_report(
        folder / REPORT,
        title=run.sequence.name,
        metrics=score.metrics,
        trajectory=run.slam.trajectories()[0],
        truth=run.sequence.ground_truth,
        gaussians=gaussians,
        examples=score.examples,
        states=run.states,
        stage_seconds=score.metrics["stage_seconds"],
        grid=grid,
    )
    return score.metrics


def _write_poses_and_map(folder: Path, run: "Run") -> None:
    write_trajectory(folder / ONLINE_TRAJECTORY, run.online)
    _write_tracking(folder / TRACKING, run)
    for earlier in folder.glob(SEGMENT.format("[0-9]*")):
        earlier.unlink()
    for segment, trajectory in run.slam.trajectories().items():
        write_trajectory(folder / (SEGMENT.format(segment) if segment else TRAJECTORY), trajectory)
    if not run.slam.localization_only:
        run.slam.save(folder / MAP)


def _write_tracking(path: Path, run: "Run") -> None:
    with atomic_write(path) as file:
        file.write(b"stamp,state,sigma_m,sigma_deg\n")
        for (stamp, state), sigma in zip(run.states, run.deviations, strict=True):
            sigmas = f"{sigma[0]:.5f},{math.degrees(sigma[1]):.4f}" if sigma else ","
            file.write(f"{stamp:.6f},{state},{sigmas}\n".encode())


def write_map_grid(folder: Path, snapshot: "MapSnapshot", config: GridConfig) -> Grid | None:
    """A map that is not levelled has no grid, and an earlier map's must not pass for its own."""
    from cbknn_slam_core.navigation.occupancy import OccupancyMapper

    if not snapshot.levelled:
        for name in GRID_FILES:
            (folder / name).unlink(missing_ok=True)
        return None
    write_grid(folder / GRID, grid := OccupancyMapper(config).update(snapshot))
    return grid


def write_metrics(path: Path, metrics: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(metrics, indent=2).encode() + b"\n")


def summary(folder: Path, run: "Run", metrics: Mapping[str, Any]) -> Iterator[str]:
    size, working = (
        "x".join(map(str, metrics[key])) for key in ("resolution", "working_resolution")
    )
    yield f"{run.sequence.name}: {size}, worked at {working} on {metrics['device']}"
    rows = [*_figures(metrics), *_sensor_rows(metrics["sensors"])]
    rows += [("note", note) for note in _notes(run, metrics)]
    yield from (f"  {label:<7}{text}" for label, text in rows)
    yield f"Results are in {folder.absolute()}; open {REPORT} there to see them."


def _figures(metrics: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    rows = {
        "frames": "{frames} at {fps:.1f} frames/s; {lost_frames} lost, {degraded_frames} degraded, "
        "{skipped_frames} skipped",
        "map": "{gaussians} Gaussians; keyframes: {keyframes}; loops closed: {loops}",
        "ATE": "{ate_rmse_cm:.2f} cm; {ate_online_rmse_cm:.2f} cm online",
        "views": "PSNR {psnr_db:.1f} dB, SSIM {ssim:.3f}, depth L1 {depth_l1_cm:.1f} cm",
        "pixels": "over every pixel at full size: PSNR {every_pixel_psnr_db:.1f} dB, SSIM "
        "{every_pixel_ssim:.3f}, floaters {every_pixel_floaters_percent:.2f} %",
    }
    for label, form in rows.items():
        with suppress(KeyError):  # without ground truth, or without a view to score
            yield label, form.format_map(metrics)


def _sensor_rows(sensors: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "used", ", ".join(sensors["used"])
    errors = ", ".join(f"{name}={value:.3g}" for name, value in sensors["errors"].items())
    yield from (("errors", line.replace("=", " ")) for line in textwrap.wrap(errors, 90))
    yield from (("fault", fault) for fault in sensors["faults"])


def _notes(run: "Run", metrics: Mapping[str, Any]) -> Iterator[str]:
    yield from run.sequence.notes
    if run.skipped:
        yield f"the first frame skipped: {run.first_skip_reason}"
    if run.sequence.ground_truth is not None and "ate_rmse_cm" not in metrics:
        yield "no ATE: too few frames have both a pose in the map and ground truth"
    if metrics["unjoined_frames"]:
        yield (
            f"{metrics['unjoined_frames']} frames were never joined to the map; "
            f"their poses are in {SEGMENT.format('N')}"
        )
    if 2 * metrics["degraded_frames"] > metrics["frames"]:
        yield "most frames were degraded: they lacked depth or texture, or lay outside the map"
    if not metrics["levelled"]:
        yield "the map is not levelled, so it has no grid: it shows too little of a floor or table"
    if metrics["over_budget"]:
        yield "the map reached its memory budget, and was thinned"
    if not metrics["complete"]:
        yield f"interrupted: the results cover {metrics['frames']} of {len(run.indices)} frames"
