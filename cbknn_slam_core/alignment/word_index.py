"""The inverted index of the features' words: for each word, the keyframes that have it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class _Run:
    """Postings, sorted by word."""

    words: np.ndarray
    owners: np.ndarray

    def merged(self, other: "_Run", alive: np.ndarray) -> "_Run":
        words, owners = np.r_[self.words, other.words], np.r_[self.owners, other.owners]
        order = np.argsort(words, kind="stable")
        order = order[alive[owners[order]]]
        return _Run(words[order], owners[order])

    def find(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = self.words.searchsorted(words)
        counts = self.words.searchsorted(words, side="right") - starts
        which = np.repeat(np.arange(len(words)), counts)
        return which, self.owners[
            np.arange(len(which)) + (starts - counts.cumsum() + counts)[which]
        ]


class WordIndex:
    """It never changes, so any thread may ask it. It is a few runs, each under half the size of
    the one before, so that adding a keyframe seldom copies much."""

    def __init__(self, runs: tuple[_Run, ...] = (), sizes: np.ndarray | None = None) -> None:
        self._runs = runs
        self.sizes = np.zeros(0, int) if sizes is None else sizes
        """By id, how many words a keyframe has."""

    def adding(self, words: Mapping[int, np.ndarray], kept: list[int]) -> "WordIndex":
        """With these keyframes' sorted words. Those not `kept` are left out of what is copied."""
        sizes = np.pad(self.sizes, (0, max(max(kept) + 1 - len(self.sizes), 0)))
        alive, runs = np.zeros(len(sizes), bool), list(self._runs)
        alive[kept] = True
        for id, own in words.items():
            sizes[id], run = len(own), _Run(own, np.full(len(own), id, np.int32))
            while runs and len(runs[-1].words) <= 2 * len(run.words):
                run = runs.pop().merged(run, alive)
            runs.append(run)
        return WordIndex(tuple(runs), sizes)

    def find(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each posting of these sorted words: which of them it is, and the keyframe's id."""
        found = [(np.zeros(0, int), np.zeros(0, int)), *(run.find(words) for run in self._runs)]
        which, owners = zip(*found, strict=True)
        return np.concatenate(which), np.concatenate(owners)
