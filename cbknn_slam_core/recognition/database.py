"""The keyframe database: which keyframes look like an image."""

from collections.abc import Iterable

import numpy as np

from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition.thresholds import CANDIDATES


def similar(snapshot: MapSnapshot, ids: Iterable[int], features: Features) -> list[Keyframe]:
    """Bag-of-words retrieval among these keyframes, with IDF weighting, best first."""
    chosen, index = np.fromiter(ids, int), snapshot.words
    if not (len(chosen) and len(features)):
        return []
    wanted = np.zeros(len(index.sizes), bool)
    wanted[chosen] = True
    which, owners = index.find(features.words)
    spread = np.bincount(which, wanted[owners])
    rarity = np.log1p(len(chosen) / np.maximum(spread, 1))[which]
    scores = (np.bincount(owners, rarity, len(wanted)) / (index.sizes + 500))[chosen]
    best = np.argsort(-scores, kind="stable")[:CANDIDATES]
    return [snapshot.keyframes[id] for id in chosen[best[scores[best] > 0]].tolist()]
