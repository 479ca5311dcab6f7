"""A small vocabulary for ORB-SLAM3, trained on a recording and written in DBoW2's text format."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame

FEATURES = 1000
BRANCHES = 10
DEPTH = 5
_DECLARED_DEPTH = 6
_GROUPING_DEPTH = _DECLARED_DEPTH - 4
"""ORB-SLAM3 matches features that share a node at this depth, so no word may lie above it."""
_L1_SCORING = _TF_IDF = 0
_ROUNDS = (cv2.TERM_CRITERIA_MAX_ITER, 8, 0.0)

Node = tuple[int, np.ndarray, np.ndarray | None]
"""Its parent's number, its descriptor, and for a word the rows of the features that reach it."""


def write_vocabulary(path: Path, frames: Iterable[object]) -> None:
    """Items that are not frames are passed over."""
    images = list(_described(frames))
    if not images:
        raise InputError("no frame has an ORB feature to train a vocabulary on")
    image_of = np.repeat(np.arange(len(images)), [len(each) for each in images])
    lines = [f"{BRANCHES} {_DECLARED_DEPTH} {_L1_SCORING} {_TF_IDF}"]
    for parent, descriptor, rows in _tree(np.concatenate(images)):
        is_word = rows is not None
        # One image more, since DBoW2 ignores a word that weighs nothing.
        weight = np.log((len(images) + 1) / len(set(image_of[rows]))) if is_word else 0
        lines.append(f"{parent} {is_word:d} {' '.join(map(str, descriptor.tolist()))} {weight:.6g}")
    path.write_text("\n".join(lines))  # DBoW2 would read an empty last line as a node


def _described(frames: Iterable[object]) -> Iterator[np.ndarray]:
    """The descriptors (N, 32) of each frame that has any."""
    orb = cv2.ORB.create(FEATURES)
    for frame in frames:
        if isinstance(frame, Frame):
            _, found = orb.detectAndCompute(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), None)
            if found is not None:
                yield found


def _tree(descriptors: np.ndarray) -> Iterator[Node]:
    """Breadth first, which is how the nodes are numbered. The root, number 0, is left out."""
    cv2.setRNGSeed(0)
    unsplit, number = deque([(0, 0, np.arange(len(descriptors)))]), 0
    while unsplit:
        parent, above, rows = unsplit.popleft()
        depth, features = above + 1, descriptors[rows]
        centres = _centres(features)
        nearest = cv2.batchDistance(features, centres, -1, normType=cv2.NORM_HAMMING, K=1)[1]
        for child in np.unique(nearest):
            own, number = rows[nearest[:, 0] == child], number + 1
            is_word = depth == DEPTH or (depth >= _GROUPING_DEPTH and len(own) == 1)
            yield parent, centres[child], own if is_word else None
            if not is_word:
                unsplit.append((number, depth, own))


def _centres(features: np.ndarray) -> np.ndarray:
    """k-means on the bits, where squared distance is Hamming's; each centre is then rounded."""
    if len(features) <= BRANCHES:
        return features
    bits = np.unpackbits(features, axis=1).astype(np.float32)
    means = cv2.kmeans(bits, BRANCHES, None, _ROUNDS, 1, cv2.KMEANS_PP_CENTERS)[2]
    return np.packbits(means > 0.5, axis=1)
