"""The keyframe database: which keyframes look like an image."""

from collections.abc import Iterable

import numpy as np

from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition.thresholds import CANDIDATES


def similar(snapshot: MapSnapshot, ids: Iterable[int], features: Features) -> list[Keyframe]:
    """Bag-of-words retrieval among these keyframes, with IDF weighting, best first."""
    chosen, index = np.fromiter(ids, int), snapshot.words
    if not (len(chosen) and len(features)):
        return []
    wanted, scores = np.zeros((2, len(index.sizes)))
    wanted[chosen] = 1
    postings, spread = index.find(features.words), np.zeros(len(features.words))
    for which, owners in postings:
        spread[which] += native.sum_by_word(*owners, wanted)
    rarity = np.log1p(len(chosen) / np.maximum(spread, 1))
    for which, owners in postings:
        scores += native.sum_by_owner(*owners, rarity[which], len(scores))
    scores = scores[chosen] / (index.sizes[chosen] + 500)
    best = np.argsort(-scores, kind="stable")[:CANDIDATES]
    return [snapshot.keyframes[id] for id in chosen[best[scores[best] > 0]].tolist()]
