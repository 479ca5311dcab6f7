"""A DBoW2 vocabulary for ORB-SLAM3. Being small, and trained on the scene, it favours that peer."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from cbknn_slam_core.frame import Frame

BRANCHES, DEPTH = 10, 5


def write_vocabulary(path: Path, frames: Iterable[object]) -> None:
    """Hierarchical k-majority clustering, with IDF weights at the leaves."""
    orb, random = cv2.ORB.create(1000), np.random.default_rng(0)
    found = [orb.detectAndCompute(x.rgb, None)[1] for x in frames if isinstance(x, Frame)]
    found = [descriptors for descriptors in found if descriptors is not None]
    bits = np.unpackbits(np.concatenate(found), axis=1).astype(np.float32) * 2 - 1
    images = np.repeat(np.arange(len(found)), [len(descriptors) for descriptors in found])
    lines, queue = [], [(0, np.arange(len(bits)), 1)]
    for parent, members, level in queue:
        centres, nearest = _clusters(bits[members], random)
        for cluster in np.unique(nearest):
            own = members[nearest == cluster]
            leaf = level == DEPTH or len(own) <= BRANCHES
            weight = np.log(len(found) / len(set(images[own]))) if leaf else 0
            words = [parent, int(leaf), *np.packbits(centres[cluster] > 0), weight]
            lines.append(" ".join(map(str, words)))
            if not leaf:
                queue.append((len(lines), own, level + 1))
    # Six levels, as the stock file says: matching groups features by the second.
    path.write_text("\n".join([f"{BRANCHES} 6 0 0", *lines]))


def _clusters(points: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    centres = points[random.choice(len(points), BRANCHES, replace=False)]
    for _ in range(4):
        nearest = (points @ centres.T).argmax(1)
        centres = np.sign(np.eye(BRANCHES, dtype=np.float32)[nearest].T @ points + 0.5)
    return centres, nearest
