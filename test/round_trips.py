"""Counts how often the host waits for a card, and what it launches there, under the emulator.

Usage: python test/round_trips.py [INPUT] [--width 160] [--frames 60] [--stride 1]
"""

from collections import defaultdict

import numpy as np
import pytest
from native_builds import emulator
from pretend_card import use_card
from pretend_streams import mapper_runs_at_once

from cbknn_slam_core import Config, Slam
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.frame import State
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.mapping.worker import MapWorker

COLUMNS = "waits", "our launches", "torch's operations and copies"


def count(monkeypatch, camera, frames, width):
    """Rows of `COLUMNS` for each tracked frame, kept keyframe and other job, but for the first."""
    card, run = use_card("emulated", monkeypatch), MapWorker._run
    rows, in_mapper = defaultdict(list), np.zeros(len(COLUMNS), int)

    def so_far():
        return np.array([card.waits.total(), emulator().machine.launches, card.operations.total()])

    def counted_run(worker, *arguments):
        before, keyframes = so_far(), worker.statistics.keyframes
        update = run(worker, *arguments)
        kind = "kept keyframe" if worker.statistics.keyframes > keyframes else "other keyframe"
        rows[kind if keyframes else "first"].append(cost := so_far() - before)
        in_mapper[:] += cost
        return update

    monkeypatch.setattr(MapWorker, "_run", counted_run)
    mapper_runs_at_once(monkeypatch)
    with Slam(camera, Config(device="cuda", working_width=width)) as slam:
        for index, frame in enumerate(frames):
            before = so_far() - in_mapper
            tracked = slam.process(frame).state is State.TRACKING
            rows["frame" if index and tracked else "first"].append(so_far() - in_mapper - before)
    assert card.races == []
    return {kind: np.array(costs) for kind, costs in rows.items() if kind != "first"}


def main():
    parser = Parser(description=__doc__)
    parser.add_argument("input", nargs="?", default="demo")
    parser.add_argument("--width", type=int, default=160)
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--stride", type=int, default=1)
    arguments = parser.parse_args()
    sequence = open_input(arguments.input)
    frames = map(sequence.read, range(0, len(sequence), arguments.stride)[: arguments.frames])
    for kind, costs in count(
        pytest.MonkeyPatch(), sequence.camera, frames, arguments.width
    ).items():
        print(f"{kind} ({len(costs)})")
        for name, column in zip(COLUMNS, costs.T, strict=True):
            median, most = np.sort(column)[[len(column) // 2, len(column) * 9 // 10]]
            print(f"  {name}: median {median}, nine in ten {most}, at most {column.max()}")


if __name__ == "__main__":
    main()
