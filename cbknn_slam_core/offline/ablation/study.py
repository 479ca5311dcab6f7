"""The whole ablation: runs of each variant, then descents in one noisy map."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.backend.resources import ThreadBudget
from cbknn_slam_core.config import PRESETS, Config
from cbknn_slam_core.devices.choice import choose
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_core.offline.ablation.convergence import Trial, make_trials, summarise
from cbknn_slam_core.offline.ablation.runs import seeded_run
from cbknn_slam_core.offline.ablation.variants import PLAIN, TABLE, Variant

TRIAL_FRAMES = 60


@dataclass
class Findings:
    """Of one variant."""

    runs: list[dict[str, Any]] = field(default_factory=list)
    iterations: list[int | None] = field(default_factory=list)
    convergence: dict[str, float] = field(default_factory=dict)
    profile: list[float] = field(default_factory=list)


@dataclass
class Study:
    sequence: Sequence
    indices: range
    config: Config
    variants: list[Variant]
    """PLAIN comes first."""
    seeds: int
    trials: int
    noise: float

    def __post_init__(self) -> None:
        self.findings = {variant.name: Findings() for variant in self.variants}
        self._trials: list[Trial] = []

    def tasks(self) -> Iterator[Callable[[], None]]:
        """Call them in order. `findings` is whole after each, so a study can be cut short."""
        for seed in range(self.seeds):
            yield from (partial(self._run, variant, seed) for variant in self.variants)
        if self.trials:
            yield self._make_trials
            yield from (partial(self._descend, variant) for variant in self.variants)

    def _run(self, variant: Variant, seed: int) -> None:
        config = variant.applied_to(self.config)
        scores, _ = seeded_run(self.sequence, self.indices, config, seed)
        self.findings[variant.name].runs.append(scores)

    def _make_trials(self) -> None:
        """One map for all variants. It is made as the paper does, whatever the preset, since a
        quicker map has few pixels that pass the loss's silhouette mask."""
        config = PLAIN.applied_to(self.config.updated(PRESETS["paper"]))
        _, slam = seeded_run(self.sequence, self.indices[:TRIAL_FRAMES], config, seed=0)
        weight = config.mapping.color_weight
        self._trials = make_trials(self._backend(), slam.submaps(), self.trials, self.noise, weight)

    def _descend(self, variant: Variant) -> None:
        smoothing, found = variant.applied_to(self.config).smoothing, self.findings[variant.name]
        found.iterations = [trial.iterations(smoothing) for trial in self._trials]
        found.convergence = summarise(found.iterations, self.findings[PLAIN.name].iterations)
        if variant in TABLE:
            found.profile = self._trials[len(self._trials) // 2].profile(smoothing)

    def _backend(self) -> Backend:
        budget = ThreadBudget(self.config.threads)
        budget.release()
        return Backend(choose(self.config.device).device, budget.mapper)
