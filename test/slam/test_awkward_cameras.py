"""Whole runs with a wrong calibration, a projector's dots, and a scene at a few centimetres."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from capture_layouts import write_record3d
from left_bags import zstd_camera
from recordings import START, units, write_images, write_tum
from small_runs import SMALL, config, demo, demo_frames

from cbknn_slam_core import Slam
from cbknn_slam_core.alignment.calibration.check import CalibrationCheck
from cbknn_slam_core.frame import Result, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.images.projector import NOTE, shows_dots
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.synthetic.rooms import demo_sequence
from cbknn_slam_core.runner import Run

TRUTH = se3.inverse(demo().ground_truth.poses[0]) @ demo().ground_truth.poses


@pytest.fixture(scope="module")
def keyframes():
    sequence = demo_sequence()
    return sequence.camera, [(sequence.read(n), TRUTH[n]) for n in range(0, 100, 5)]


def faults(camera, keyframes, change=lambda depth: depth):
    check = CalibrationCheck(camera)
    for frame, T in keyframes:
        result = Result(frame.stamp, State.TRACKING, T, T, keyframe=True)
        check.add(replace(frame, depth=change(frame.depth)), result)
    return check.faults("align it", "try {}")


def test_a_good_calibration_has_no_fault(keyframes):
    assert faults(*keyframes) == []


@pytest.mark.parametrize(("factor", "word"), [(0.9, "short"), (1.12, "long")])
def test_wrong_focal_lengths_are_named_with_better_ones(keyframes, factor, word):
    camera, frames = keyframes
    (fault,) = faults(replace(camera, fx=factor * camera.fx, fy=factor * camera.fy), frames)
    better = np.array(fault.partition("try ")[2].split(","), float)
    assert f"too {word}" in fault
    np.testing.assert_allclose(better, [camera.fx, camera.fy, camera.cx, camera.cy], rtol=0.025)


@pytest.mark.parametrize("zoom", [0.63, 1.12])
def test_depth_through_another_lens_is_named(keyframes, zoom):
    def warped(depth):
        M = cv2.getRotationMatrix2D((159.5, 119.5), 0, zoom)
        return cv2.warpAffine(depth, M, (320, 240), flags=cv2.INTER_NEAREST)

    (fault,) = faults(*keyframes, warped)
    assert fault.startswith("depth is not aligned") and fault.endswith("align it")
    assert float(fault.partition("zoomed by ")[2][:4]) == pytest.approx(1 / zoom, rel=0.04)


def tracked(sequence, score=False, **settings):
    with Slam(sequence.camera, config(threads=1, **settings)) as slam:
        run = Run(slam, sequence)
        run.track()
        poses = slam.trajectories()[0].poses
        return run.score().metrics if score else run, se3.inverse(poses[0]) @ poses


def test_a_run_reports_the_calibrations_fault(tmp_path):
    write_images(tmp_path, map(demo_sequence().read, range(0, 168, 4)))
    (tmp_path / "K.txt").write_text("229 229 159.5 119.5")
    metrics, _ = tracked(open_input(tmp_path), score=True, working_width=160)
    better = metrics["sensors"]["faults"][0].partition("try --intrinsics ")[2]
    assert float(better.split(",")[0]) == pytest.approx(260, rel=0.03)


def test_a_projectors_dots_do_not_hold_the_camera_still(tmp_path):
    specks = np.random.default_rng(0).random((120, 160)) < 0.04
    dots, frames = 500 * cv2.GaussianBlur(specks.astype("f4"), (0, 0), 0.6), []
    for frame in demo_frames()[:30]:
        grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
        assert not shows_dots(np.dstack([grey] * 3))
        frames.append(replace(frame, rgb=np.clip(grey / 2 + dots, 0, 255).astype("u1")))
    np.savetxt(write_images(tmp_path, frames) / "K.txt", SMALL.matrix)
    run, poses = tracked(open_input(tmp_path))
    assert NOTE in run.sequence.notes
    assert {state for _, state in run.states} == {State.TRACKING}
    assert se3.distance(se3.inverse(TRUTH[:30]) @ poses).max() < 0.03


def test_a_scene_at_a_d405s_seven_centimetres():
    frames = demo_frames()[:30]
    shrink = 0.08 / np.median(frames[0].depth)
    with Slam(SMALL, config(threads=1)) as slam:
        results = [slam.process(replace(frame, depth=frame.depth * shrink)) for frame in frames]
        slam.finish()
        assert slam.render(np.eye(4)).silhouette.median() > 0.8
    poses = np.array([result.T_world_camera for result in results])
    assert np.linalg.norm(poses[:, :3, 3] - shrink * TRUTH[:30, :3, 3], axis=1).max() < 0.003


def test_each_lossless_layout_gives_the_same_trajectory(tmp_path):
    frames = [
        replace(
            f,
            stamp=START + n / 30,
            depth_stamp=START + n / 30,
            depth=units(f.depth) / np.float32(1000),
        )
        for n, f in enumerate(demo_frames()[:12])
    ]
    bag = zstd_camera(frames)
    bag.records[0] = (*bag.records[0][:2], bag.info(SMALL))
    inputs = [write_images(tmp_path / "plain", frames), write_tum(tmp_path / "tum", frames)]
    for folder in inputs:
        np.savetxt(folder / "K.txt", SMALL.matrix)
    inputs += [bag.write(tmp_path), write_record3d(tmp_path / "phone", frames, [], SMALL, "png")]
    first, *others = (tracked(open_input(each))[1] for each in inputs)
    assert se3.distance(first[-1]) > 0.02
    for poses in others:
        assert se3.distance(se3.inverse(first) @ poses).max() < 0.005
