"""A study's findings as Markdown tables, and its loss profiles as an SVG plot."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from cbknn_slam_core.evaluation.table import markdown_table
from cbknn_slam_core.offline.ablation.convergence import PROFILE_METRES
from cbknn_slam_core.offline.ablation.runs import GROWTH
from cbknn_slam_core.offline.ablation.study import Findings, Study
from cbknn_slam_core.offline.ablation.variants import SCORES

_INKS = ("#555555", "#0072b2", "#009e73", "#d55e00")
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 360, 64, 620, 16, 312


def tables(study: Study) -> Iterator[str]:
    if rows := list(_run_rows(study)):
        yield "Mean ± standard deviation over seeds. The paper's figures are for all of fr1/desk."
        scores = ["Depth L1, cm", "ATE, cm", "PSNR, dB"]
        head = ["Smoothing", "Runs", *scores, "Frames lost", "K > K0, % (of covered)", "Paper"]
        yield from ["", *markdown_table(head, rows), ""]
    if rows := list(_trial_rows(study.findings)):
        yield f"{study.trials} descents from perturbed poses, in a map with noise {study.noise:g}."
        head = ["Smoothing", "Converged, %", "Iterations", "Fewer than with neither, %"]
        yield from ["", *markdown_table(head, rows), ""]


def spread(values: Sequence[float]) -> str:
    if len(values) < 2:
        return f"{values[0]:.2f}" if values else "-"
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}"


def loss_plot(findings: Mapping[str, Findings]) -> str:
    profiles = {name: found.profile for name, found in findings.items() if found.profile}
    top = 1.05 * max(map(max, profiles.values())) or 1.0

    def x(metres: float) -> float:
        return float(np.interp(metres, PROFILE_METRES[[0, -1]], (_LEFT, _RIGHT)))

    def y(loss: float) -> float:
        return float(np.interp(loss, (0, top), (_BOTTOM, _TOP)))

    parts = [
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        _line([(_LEFT, _TOP), (_LEFT, _BOTTOM), (_RIGHT, _BOTTOM)], "black"),
        _text(x(0), _HEIGHT - 8, "camera moved to its right, cm; above: loss per pixel"),
        *(_text(x(m), _BOTTOM + 18, f"{100 * m:.0f}") for m in PROFILE_METRES[::10]),
        *(_text(_LEFT / 2, y(loss) + 4, f"{loss:.3f}") for loss in np.linspace(0, top, 5)),
    ]
    for row, (name, profile) in enumerate(profiles.items()):
        parts.append(_line(zip(map(x, PROFILE_METRES), map(y, profile), strict=True), _INKS[row]))
        parts.append(_text(x(0), _TOP + 12 + 18 * row, name, _INKS[row]))
    size = f'width="{_WIDTH}" height="{_HEIGHT}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def _run_rows(study: Study) -> Iterator[list[str]]:
    for variant in study.variants:
        if runs := study.findings[variant.name].runs:
            grown, covered = (np.mean([run[name] for run in runs]) for name in GROWTH)
            yield [
                variant.name,
                str(len(runs)),
                *(spread([run[name] for run in runs if name in run]) for name in SCORES),
                str(sum(run["lost_frames"] + run["unjoined_frames"] for run in runs)),
                f"{grown:.1f} ({covered:.1f})",
                " / ".join(f"{value:.2f}" for value in variant.published or ()),
            ]


def _trial_rows(findings: Mapping[str, Findings]) -> Iterator[list[str]]:
    keys = ("converged_percent", "iterations", "iterations_saved_percent")
    for name, found in findings.items():
        if summary := found.convergence:
            yield [name, *(f"{summary[key]:.1f}" if key in summary else "-" for key in keys)]


def _line(points: Iterable[tuple[float, float]], ink: str) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{ink}" stroke-width="1.5"/>'


def _text(x: float, y: float, words: str, ink: str = "black") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{ink}" text-anchor="middle">{words}</text>'
