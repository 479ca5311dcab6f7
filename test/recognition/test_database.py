"""The inverted index ranks as a comparison with every keyframe would."""

import numpy as np

from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.backend.arrays import CPU
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.map.archive import Archive
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.recognition.database import similar
from cbknn_slam_core.recognition.thresholds import CANDIDATES


def by_comparing_all(keyframes, features):
    shared = np.array([np.isin(features.words, each.features.words) for each in keyframes])
    rarity = np.log1p(len(keyframes) / shared.sum(0).clip(1))
    scores = shared @ rarity / [len(each.features.words) + 500 for each in keyframes]
    return [keyframes[n].id for n in np.argsort(-scores)[:CANDIDATES] if scores[n] > 0]


def test_it_ranks_any_part_of_a_map_that_grows_and_forgets_also_in_old_snapshots():
    rng, map, snapshots = np.random.default_rng(0), Map(Backend(CPU), Archive(0)), []
    corners = rng.integers(256, size=(1500, 32), dtype=np.uint8)

    def features(count):
        return Features(rng.choice(corners, count), np.zeros((count, 3), np.float32))

    for id in range(60):
        map.graph.add_node(np.eye(4), 0)
        map.keyframes[id] = Keyframe(id, id, None, None, features(id % 7 * 30))
        if id % 5 == 4:
            del map.keyframes[id - 3]
        snapshots.append(map.snapshot)
    for snapshot in snapshots[5::6]:
        asked = features(200)
        for ids in (snapshot.ids(), snapshot.ids()[::-2]):
            expected = by_comparing_all([snapshot.keyframes[id] for id in ids], asked)
            assert [each.id for each in similar(snapshot, ids, asked)] == expected != []
        assert similar(snapshot, [], asked) == similar(snapshot, ids, Features.none()) == []
