"""The keyframe database: which keyframes look like an image."""

from collections.abc import Sequence

import numpy as np

from cbknn_slam_core.alignment.features import VOCABULARY, Features
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.recognition.thresholds import CANDIDATES


def similar(keyframes: Sequence[Keyframe], features: Features) -> list[Keyframe]:
    """Bag-of-words retrieval with IDF weighting, best first."""
    if not (keyframes and len(features)):
        return []
    asked = np.zeros(VOCABULARY, bool)
    asked[features.words] = True
    sizes = np.array([len(keyframe.features.words) for keyframe in keyframes])
    words = np.concatenate([keyframe.features.words for keyframe in keyframes])
    shared = np.flatnonzero(asked[words])
    owners = np.searchsorted(sizes.cumsum(), shared, side="right")
    _, which, spread = np.unique(words[shared], return_inverse=True, return_counts=True)
    rarity = np.log1p(len(keyframes) / spread)[which]
    scores = np.bincount(owners, rarity, len(keyframes)) / (sizes + 500)
    return [keyframes[i] for i in np.argsort(-scores, kind="stable")[:CANDIDATES] if scores[i] > 0]
