"""Draw days at random, run each, and count those on which the pose misled."""

import tempfile
from pathlib import Path

from cbknn_slam_core.cli import single_blas_thread  # noqa: F401
from cbknn_slam_core.cli.parser import Parser

# isort: split
import numpy as np

from random_days.day import Day, draw
from random_days.scoring import Outcome, live_through


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first day's seed")
    parser.add_argument("--days", type=int, default=200)
    arguments = parser.parse_args()
    outcomes = []
    for seed in range(arguments.first, arguments.first + arguments.days):
        days = draw(seed)
        with tempfile.TemporaryDirectory() as folder:
            outcomes.append(outcome := live_through(days, Path(folder)))
        print(f"{seed:4}  {verdict(outcome):56}  {described(days)}", flush=True)
    covered = np.concatenate([each.covered for each in outcomes])
    tracking = np.concatenate([each.tracking[each.quiet] for each in outcomes])
    print(f"Days with a misled frame: {sum(x.misled.any() for x in outcomes)} of {len(outcomes)}")
    print(f"Frames with a pose: {len(covered) / sum(len(x.times) for x in outcomes):.1%}")
    print(f"Errors within 3 sigma: {covered.mean():.1%}")
    print(f"Frames that say tracking, outside the events: {tracking.mean():.1%}")


def verdict(outcome: Outcome) -> str:
    if not len(outcome.covered):
        return "no pose"
    text = f"worst {100 * np.nanmax(outcome.errors):3.0f} cm, {outcome.covered.mean():4.0%} covered"
    if outcome.misled.any():
        text += f", MISLED from {outcome.times[outcome.misled][0]:.1f} s"
    return text


def described(days: list[Day]) -> str:
    machine = days[-1].machine
    sensors = ["odometry"] * machine.has_odometry + ["IMU"] * machine.has_imu
    parts = [f"{machine.body} with {' and '.join(sensors) or 'a camera alone'}"]
    parts += ["in yesterday's map"] * (len(days) > 1)
    starts: dict[str, set[int]] = {}
    for event in days[-1].script.events:
        starts.setdefault(event.kind, set()).add(max(round(event.start), 0))
    parts += [f"{kind} at {', '.join(map(str, sorted(at)))} s" for kind, at in starts.items()]
    return "; ".join(parts)


if __name__ == "__main__":
    main()
