"""Short runs through the demo room with a small camera."""

import functools

import numpy as np
from scenarios import posed

from cbknn_slam_core import Config, Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.sequence import CAMERA

SMALL = CAMERA.binned(2)


def config(**settings):
    return Config(device="cpu").updated(settings)


@functools.cache
def demo():
    return rooms.demo_sequence(camera=SMALL)


@functools.cache
def demo_frames():
    return [demo().read(index) for index in range(len(demo()))]


def run(frames, **settings):
    """The map is in the true frame."""
    with Slam(SMALL, config(**settings)) as slam:
        slam.start_at(demo().ground_truth.poses[0], levelled=True)
        results = [slam.process(frame) for frame in frames]
        slam.finish()
    return slam, results


def error_cm(results):
    """Of each pose, with no alignment."""
    estimate, truth = posed(results), demo().ground_truth
    true_poses = truth.poses[np.searchsorted(truth.stamps, estimate.stamps - 1e-6)]
    return 100 * se3.distance(se3.inverse(true_poses) @ estimate.poses)
