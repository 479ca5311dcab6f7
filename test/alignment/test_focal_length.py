"""The check of the focal lengths on short recordings, where its errors do not average out."""

from dataclasses import replace

import numpy as np
import pytest

from cbknn_slam_core import Config, Slam
from cbknn_slam_core.alignment.calibration.check import CalibrationCheck
from cbknn_slam_core.frame import Result, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.rooms import demo_room
from cbknn_slam_core.io.synthetic.sequence import SyntheticSequence


def named_factor(camera, factor, tracked):
    """Of the focal length that the check names, to the true one. None if it names none."""
    check = CalibrationCheck(replace(camera, fx=factor * camera.fx, fy=factor * camera.fy))
    for frame, result in tracked:
        check.add(frame, result)
    assert check.views >= 8
    faults = check.faults("", "try {}")
    return float(faults[0].partition("try ")[2].split(",")[0]) / camera.fx if faults else None


def keyframes(poses, bowl=0.0):
    """`bowl` lengthens the depth by that share in the image's corners."""
    sequence = SyntheticSequence(demo_room(), lambda _: poses, len(poses))
    v, u = np.mgrid[-0.6:0.6:240j, -0.8:0.8:320j]
    frames = map(sequence.read, range(len(poses)))
    return sequence.camera, [
        (
            replace(frame, depth=frame.depth * (1 + bowl * (u**2 + v**2))),
            Result(frame.stamp, State.TRACKING, T, T, keyframe=True),
        )
        for frame, T in zip(frames, poses, strict=True)
    ]


@pytest.mark.parametrize("bowl", [-0.04, 0.04])
def test_a_warp_of_the_depth_is_not_taken_for_a_wrong_focal_length(bowl):
    """The camera rolls more than it turns, so the focal lengths leave little trace."""
    n = np.arange(12)
    poses = pose((-0.2, -0.6, 1.35), 80 + 3 * n, 20) @ se3.exp(np.outer(n, [0, 0, 0, 0, 0, 0.13]))
    camera, tracked = keyframes(poses, bowl)
    assert named_factor(camera, 1, tracked) is None


@pytest.mark.parametrize("factor", [0.88, 1.12])
def test_wrong_focal_lengths_are_named_though_only_neighbouring_views_overlap(factor):
    camera, tracked = keyframes(pose((-0.2, -0.6, 1.35), 30 * np.arange(12), 15))
    assert named_factor(camera, factor, tracked) == pytest.approx(1, abs=0.025)


def test_the_start_of_a_real_desk_shows_only_focal_lengths_that_are_wrong(data_dir):
    desk = open_input(str(data_dir / "rgbd_dataset_freiburg1_desk"))
    with Slam(desk.camera, Config(device="cpu")) as slam:
        tracked = [(frame, slam.process(frame)) for frame in map(desk.read, range(100))]
    for count in (60, 70, 80, 100):
        assert named_factor(desk.camera, 1, tracked[:count]) is None
    for factor in (0.8, 1.25):
        assert named_factor(desk.camera, factor, tracked) == pytest.approx(1, abs=0.07)
