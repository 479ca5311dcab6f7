from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from cbknn_slam_core.evaluation import report
from cbknn_slam_core.evaluation.image_quality import Example
from cbknn_slam_core.frame import Frame, State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.synthetic.path import through
from cbknn_slam_core.navigation.grid import FREE, UNKNOWN, Grid
from cbknn_slam_core.rendering.types import Gaussians

pytestmark = pytest.mark.browser

STAMPS = 1305031453 + np.arange(90) / 30
TRUTH = Trajectory(STAMPS, through([(0, 0, 0, 1, 0, 0), (3, 1, 2, 1, 40, 0)])(np.arange(90) / 30))
FRAME = Frame(STAMPS[30], np.full((24, 32, 3), 90, np.uint8), np.ones((24, 32), np.float32))
RED, GREEN, BLUE = np.eye(3)


def blobs(means, colors):
    count = len(means)
    arrays = (
        means,
        np.full((count, 3), 0.1),
        np.tile([1, 0, 0, 0], (count, 1)),
        np.ones(count),
        colors,
    )
    return Gaussians(*(torch.tensor(np.array(x), dtype=torch.float32) for x in arrays))


def a_run():
    """Red is ahead of the first pose and hides green; blue is up and to the left."""
    wobble = se3.exp(0.01 * np.sin(np.outer(np.arange(90), np.arange(6)) / 9))
    kinds = [State.TRACKING] * 60 + [State.LOST] + [State.DEGRADED] * 9 + [State.TRACKING] * 20
    return {
        "title": "desk",
        "metrics": {"ate_rmse_cm": 1.234, "frames": 90, "settings": {"depth": {"max": 6.5}}},
        "trajectory": replace(TRUTH, poses=TRUTH.poses @ wobble),
        "truth": TRUTH,
        "gaussians": blobs([(2, 0, 1), (3, 0, 1), (2, 1, 1.5)], [RED, GREEN, BLUE]),
        "examples": [Example(FRAME, FRAME, 21.0)],
        "states": list(zip(STAMPS, kinds, strict=True)),
        "stage_seconds": {"tracking": 2.0, "mapping": 4.0},
    }


@pytest.fixture
def show(browser, tmp_path):
    """Open a report. The test fails if the page raises, logs an error or asks for any address."""
    page, problems = browser.new_page(viewport={"width": 900, "height": 900}, offline=True), []
    page.on("pageerror", problems.append)
    page.on("request", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message))

    def show(**changes):
        report.write_report(tmp_path / "report.html", **(a_run() | changes))
        page.set_content((tmp_path / "report.html").read_text(encoding="utf-8"))
        return page

    yield show
    page.close()
    assert problems == []


def where(page, color):
    """The middle of the pixels of this colour, as fractions of the canvas; None if it has none."""
    png = np.frombuffer(page.locator("canvas").screenshot(), np.uint8)
    rgb = cv2.imdecode(png, cv2.IMREAD_COLOR)[..., ::-1] / 255
    rows, columns = np.nonzero(np.abs(rgb - color).max(axis=-1) < 0.3)
    return (columns.mean() / rgb.shape[1], rows.mean() / rgb.shape[0]) if len(rows) else None


def test_every_part_shows_the_run(show):
    page = show()
    assert page.locator("#headline dd").all_inner_texts() == ["1.23 cm", "90"]
    assert page.inner_text("#metrics dl div:last-child").split() == ["settings.depth.max", "6.5"]
    for line in ("#trajectory polyline.truth", "#trajectory polyline.estimate", "#errors polyline"):
        assert page.eval_on_selector(line, "line => line.points.length") == 90
    states = page.locator("#states span").all_inner_texts()
    assert states == ["80 tracking", "9 degraded", "1 lost"]
    assert page.eval_on_selector_all(
        "#stages rect", "bars => bars.map(b => b.getBBox().width)"
    ) == [300, 150]
    assert page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth)") == [32] * 4
    assert page.inner_text("figcaption >> nth=0") == "Camera at 1.0 s"


def test_it_says_why_there_is_no_grid(show):
    assert "no grid" in show().inner_text("#grid")


def test_the_path_lies_on_the_grid(show):
    cells = np.full((60, 80), UNKNOWN, np.int8)
    cells[10:30, 20:60] = FREE
    there = Trajectory(np.zeros(1), se3.compose(np.eye(3), np.array([1.0, 0.5, 0]))[None])
    page = show(grid=Grid(cells, np.array([-2.0, -1, 0]), 0.1), trajectory=there, truth=None)
    assert page.get_attribute("#grid polyline", "points") == "30,45"
    assert page.get_attribute("#grid svg", "viewBox") == "15 25 50 30"
    assert page.inner_text("#grid p").startswith("5.0 m by 3.0 m")


def test_it_names_the_size_that_images_were_scored_at(show):
    page = show(metrics={"resolution": [640, 480], "working_resolution": [320, 240]})
    assert page.inner_text("#examples h2").endswith("scored at 320x240")


def test_the_map_is_seen_from_the_first_pose_and_turns_with_the_mouse(show):
    page = show()
    assert where(page, RED) == pytest.approx((0.5, 0.5), abs=0.01)
    assert where(page, BLUE) == pytest.approx((0.5 - 1.7 / 8, 0.5 - 1.7 / 8), abs=0.01)
    assert where(page, GREEN) is None

    page.hover("canvas", position={"x": 300, "y": 200})
    page.mouse.down()
    page.hover("canvas", position={"x": 550, "y": 200})
    page.mouse.up()
    assert where(page, GREEN)[0] < where(page, RED)[0] - 0.05


def test_users_text_stays_text(show):
    text = "</script><img src=x onerror=alert(1)><!-- $run \"é' &amp; \\u003c"
    page = show(title=text, metrics={text: [text]}, stage_seconds={text: 1.0}, examples=[])
    for place in ("h1", "#metrics dt", "#metrics dd", "#stages text"):
        assert page.text_content(place) == text
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("poses", [0, 1])
def test_a_run_with_next_to_nothing_says_so(show, poses):
    page = show(
        metrics={"psnr_db": float("nan"), "input": None},
        trajectory=Trajectory(STAMPS[:poses], TRUTH.poses[:poses]),
        truth=None,
        gaussians=blobs(np.empty((0, 3)), np.empty((0, 3))),
        examples=[],
        states=[(STAMPS[0], State.LOST)],
        stage_seconds=None,
    )
    assert page.locator("#trajectory polyline").count() == poses
    assert page.inner_text("#map p") == "The map is empty."
    assert "no ground truth" in page.inner_text("#errors")


def test_a_large_map_is_thinned_and_says_so(show, monkeypatch):
    monkeypatch.setattr(report, "MAX_SPLATS", 2)
    assert show().inner_text("#map span").startswith("2 of 3 Gaussians")
