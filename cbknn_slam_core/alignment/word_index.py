"""The inverted index of the features' words: for each word, the keyframes that have it."""

from collections.abc import Mapping

import numpy as np

_GROWTH = 4
Postings = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Keyframes' ids, and where those of each word start and end."""


class _Run:
    """Postings, sorted by word."""

    def __init__(self, words: np.ndarray, owners: np.ndarray) -> None:
        starts = np.flatnonzero(np.diff(words, prepend=-1))
        self._words, self._starts = words[starts], np.append(starts, len(words))
        self._owners, self.size = owners, len(words)

    def merged(self, other: "_Run", alive: np.ndarray) -> "_Run":
        words = np.concatenate([run._words.repeat(np.diff(run._starts)) for run in (self, other)])
        owners = np.concatenate([self._owners, other._owners])
        order = np.argsort(words, kind="stable")
        order = order[alive[owners[order]]]
        return _Run(words[order], owners[order])

    def find(self, words: np.ndarray) -> tuple[np.ndarray, Postings]:
        rows = self._words.searchsorted(words).clip(max=len(self._words) - 1)
        which = np.flatnonzero(self._words[rows] == words)
        starts, ends = self._starts[rows[which]], self._starts[rows[which] + 1]
        return which, (self._owners, starts, ends)


class WordIndex:
    """It never changes, so any thread may ask it. It is a few runs, each a fraction of the one
    before, so that adding a keyframe seldom copies much."""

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
            while runs and runs[-1].size <= _GROWTH * run.size:
                run = runs.pop().merged(run, alive)
            if run.size:
                runs.append(run)
        return WordIndex(tuple(runs), sizes)

    def find(self, words: np.ndarray) -> list[tuple[np.ndarray, Postings]]:
        """In parts: which of these sorted words it has, and who has them."""
        return [run.find(words) for run in self._runs]
