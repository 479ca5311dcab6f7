import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from cbknn_slam_core import Frame, View
from cbknn_slam_core.evaluation.every_pixel import score_every_pixel, spread
from cbknn_slam_core.evaluation.image_quality import ssim

RGB = np.random.default_rng(0).integers(0, 128, (100, 50, 3), np.uint8) * 2
DEPTH = np.full((100, 50), 2.0, np.float32)


def score(color, depth, seen_depth=DEPTH):
    view = View(torch.tensor(color / 255), torch.tensor(depth), torch.ones(100, 50))
    metrics = score_every_pixel([(Frame(0, RGB, seen_depth), np.eye(4))], lambda _: view)
    return {name.removeprefix("every_pixel_"): value for name, value in metrics.items()}


def test_another_exposure_and_white_balance_cost_nothing():
    expected = {"psnr_db": 100, "ssim": 1, "depth_l1_cm": 0, "floaters_percent": 0, "views": 1}
    assert score(RGB * [0.5, 1, 0.5], DEPTH) == pytest.approx(expected, abs=1e-4)


def test_pixels_without_depth_count():
    top = np.arange(100)[:, None] < 20
    scores = score(RGB * ~top[..., None], DEPTH, np.where(top, np.nan, DEPTH))
    assert scores["psnr_db"] == pytest.approx(
        -10 * np.log10(np.sum((RGB[:20] / 255) ** 2) / RGB.size)
    )
    assert scores["depth_l1_cm"] == 0
    assert set(score(RGB, DEPTH, 0 * DEPTH)) == {"psnr_db", "ssim", "views"}


def test_a_blob_is_a_floater_and_an_edge_drawn_a_little_wide_is_not():
    seen, drawn = DEPTH.copy(), DEPTH.copy()
    seen[:10], drawn[:17], drawn[50:60, :5] = 1, 1, 1
    scores = score(RGB, drawn, seen)
    assert scores["floaters_percent"] == pytest.approx(1)
    assert scores["depth_l1_cm"] == pytest.approx(8)


def test_ssim_with_the_border_mirrors_the_image():
    def mean(image):
        return gaussian_filter(image, (1.5, 1.5, 0), mode="mirror")

    a, b = (RGB / np.float32(255)), (np.roll(RGB, 1, 0) / np.float32(510) + RGB / np.float32(510))
    ma, mb = mean(a), mean(b)
    structure = (2 * (mean(a * b) - ma * mb) + 9e-4) / (mean(a * a + b * b) - ma**2 - mb**2 + 9e-4)
    expected = ((2 * ma * mb + 1e-4) / (ma**2 + mb**2 + 1e-4) * structure).mean()
    assert ssim(a, b, border=True) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("poses", "views"), [(0, 0), (1, 1), (9, 1), (60, 4), (50_000, 20)])
def test_the_number_of_views_is_bounded(poses, views):
    assert len(spread(poses)) == views
