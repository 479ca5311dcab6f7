import errno
import os

import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.archive import Archive
from cbknn_slam_core.map.compressed_pair import CompressedPair, millimetres

CAMERA = Camera(50, 50, 32, 24, 64, 48)


def images(seed):
    random = np.random.default_rng(seed)
    return random.integers(0, 256, (48, 64, 3), np.uint8), random.random((48, 64), np.float32)


def kept_by(archive):
    """How many of six frames it takes. Each must read back as it was given."""
    originals = [archive.append(CAMERA, *images(n)) for n in range(6)]
    count = sum(each is not None for each in originals)
    for n in range(count):
        assert originals[n].read() == CompressedPair.of(CAMERA, *images(n))
    return count


def test_originals_end_with_the_first_that_is_over_the_budget():
    pair = CompressedPair.of(CAMERA, *images(0))
    size = len(pair.color) + len(pair.depth)
    assert [kept_by(Archive(pairs * size)) for pairs in (0, 2.5, 9)] == [0, 3, 6]


def test_a_full_disk_loses_no_original_that_was_promised(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "no space")

    monkeypatch.setattr(os, "pwrite", refuse)
    assert kept_by(Archive(1e9)) == 1


def test_depth_that_sixteen_bits_cannot_hold_is_unknown():
    depth = np.array([[np.nan, np.inf, -np.inf, -1, 65.6, 1e38, 0.0014, 65.53]], np.float32)
    assert millimetres(depth).tolist() == [[0, 0, 0, 0, 0, 0, 1, 65530]]
