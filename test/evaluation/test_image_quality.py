import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.evaluation.image_quality import load_lpips, score_views, scored_indices
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.synthetic.rooms import demo_sequence
from cbknn_slam_core.rendering.types import View


@pytest.fixture(scope="module")
def demo():
    return demo_sequence()


def view_of(color, depth):
    return View(*(torch.tensor(x, dtype=torch.float32) for x in (color, depth, depth > 0)))


@pytest.mark.parametrize("blur", [0.5, 3])
def test_scores_agree_with_scikit_image_with_unknown_depth_zeroed(demo, blur):
    frame = demo.read(100)
    color, depth = cv2.GaussianBlur(frame.rgb / 255, (0, 0), blur), frame.depth + 0.02
    frame.depth[:50, :90], frame.depth[200:], frame.depth[99, 99] = 0, np.nan, np.inf
    valid = (np.isfinite(frame.depth) & (frame.depth > 0))[..., None]
    pair = frame.rgb / 255 * valid, color * valid
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}

    metrics = score_views([frame], demo.ground_truth, lambda _: view_of(color, depth), []).metrics

    assert metrics["psnr_db"] == pytest.approx(peak_signal_noise_ratio(*pair), abs=1e-4)
    ssim = structural_similarity(*pair, data_range=1, channel_axis=2, **wang)
    assert metrics["ssim"] == pytest.approx(ssim, abs=1e-4)
    assert metrics["depth_l1_cm"] == pytest.approx(2, abs=1e-3)


def test_views_not_trained_on_are_also_scored_apart(demo):
    """The map is exact at the first pose, and 0.1 too dark at the second."""
    frames = [replace(demo.read(n), rgb=np.full((240, 320, 3), 255, np.uint8)) for n in (0, 5)]

    def render(T_world_camera):
        first = np.array_equal(T_world_camera, demo.ground_truth.poses[0])
        return view_of(np.full((240, 320, 3), 1.2 if first else 0.9), frames[0].depth)

    def largest_difference(a, b):
        return np.abs(a - b).max()

    trained = [frames[0].stamp]
    metrics = score_views(frames, demo.ground_truth, render, trained, largest_difference).metrics
    assert (metrics["scored_views"], metrics["novel_scored_views"]) == (2, 1)
    assert (metrics["psnr_db"], metrics["novel_psnr_db"]) == pytest.approx((60, 20), abs=0.05)
    assert (metrics["lpips"], metrics["novel_lpips"]) == pytest.approx((0.05, 0.1))


def test_frames_without_a_pose_or_depth_are_left_out(demo):
    truth = demo.ground_truth
    blank = replace(demo.read(0), depth=np.zeros((240, 320), np.float32))
    quality = score_views(
        [blank, demo.read(5)], Trajectory(truth.stamps[:3], truth.poses[:3]), None, []
    )
    assert (quality.metrics, quality.examples) == ({"scored_views": 0, "novel_scored_views": 0}, [])


def test_examples_span_the_run_even_for_tiny_images_and_rounded_stamps(demo):
    truth, rgb, depth = (
        demo.ground_truth,
        np.zeros((6, 8, 3), np.uint8),
        np.ones((6, 8), np.float32),
    )
    frames = (Frame(stamp, rgb, depth) for stamp in truth.stamps[:100])
    from_a_file = replace(truth, stamps=truth.stamps.round(6))
    quality = score_views(frames, from_a_file, lambda _: view_of(rgb, depth), [])
    assert (quality.metrics["scored_views"], quality.metrics["ssim"]) == (100, 1)
    positions = np.searchsorted(truth.stamps, [example.seen.stamp for example in quality.examples])
    assert positions == pytest.approx(np.linspace(0, 99, 6), abs=8)


def test_every_fifth_frame_is_scored_and_200_at_most():
    assert [scored_indices(n) for n in (0, 1, 11)] == [[], [0], [0, 5, 10]]
    assert scored_indices(1000) == list(range(0, 1000, 5))
    many = scored_indices(50_000)
    assert (len(many), many[0], many[-1]) == (200, 0, 49_995)
    assert set(np.diff(many)) == {250, 255}


def test_lpips_without_its_package_names_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "lpips", None)
    with pytest.raises(InputError, match="pip install lpips"):
        load_lpips()
