"""The paper's pose descent, the ablation, and the scripts that go with them."""

import json
import runpy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

from cbknn_slam_core import Camera, Config, Smoothing, render
from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.storage.saved_map import opened
from cbknn_slam_core.mapping.gradient_pose import PoseLoss, descend
from cbknn_slam_core.offline.ablation import convergence, variants
from cbknn_slam_core.offline.ablation.presentation import spread
from cbknn_slam_core.offline.ablation.runs import grown_pixels
from cbknn_slam_core.rendering import reference

ROOT = Path(__file__).parents[2]
PAPER = Config.preset("paper").updated({"device": "cpu"})
SMALL = ["--device", "cpu", "--set", "working_width=80"]
NUDGE = se3.exp(np.array([0.012, -0.008, 0.01, 0.006, 0.008, -0.01]))


@pytest.fixture(scope="module")
def paper_run(small_room, tmp_path_factory):
    out = tmp_path_factory.mktemp("paper")
    with pytest.MonkeyPatch.context() as patch:
        fine, references = Aligner.fine, []
        patch.setattr(Aligner, "fine", lambda *given: references.append(given) or fine(*given))
        assert main(["run", str(small_room), "--out", str(out), "--preset", "paper", *SMALL]) == 0
    assert len(references) == 19, "only the tracker may use Gauss-Newton, once a frame"
    return out


@pytest.fixture
def paper_map(paper_run):
    with opened(paper_run / results.MAP, PAPER) as map:
        yield map


def test_the_preset_tracks_and_maps(paper_run):
    metrics = json.loads((paper_run / results.METRICS).read_text())
    assert metrics["lost_frames"] == 0
    assert metrics["ate_rmse_cm"] < 1
    assert metrics["psnr_db"] > 22


def test_the_loss_and_its_gradient_are_the_papers(paper_map):
    image, pose = paper_map.keyframes[0].image, paper_map.graph.poses[0] @ NUDGE
    leaf, smoothing = torch.tensor(pose, requires_grad=True), Smoothing(motion=0.5)
    view = render(paper_map.gaussians().as_tensors(), image.camera, leaf, smoothing)
    color_error = (view.color - torch.tensor(image.color).permute(1, 2, 0) / 255).abs().sum(2)
    errors = (view.depth - torch.tensor(image.depth)).abs() + 0.6 * color_error
    masked = errors[(view.silhouette > 0.99) & torch.tensor(image.depth > 0)]
    masked.sum().backward()
    tangents = (se3.exp(1e-6 * np.eye(6)) - np.eye(4)) / 1e-6
    expected = ((pose @ tangents) * leaf.grad.numpy()).sum((1, 2))

    loss = PoseLoss.of(paper_map, paper_map.snapshot.ids(), image, PAPER)
    assert 0.3 < len(masked) / errors.numel() < 1
    assert loss.mean(pose, smoothing) == pytest.approx(masked.mean().item(), rel=0.01)
    assert np.linalg.norm(loss.gradient(pose, smoothing) - expected) < 0.02 * np.linalg.norm(
        expected
    )


def test_descent_finds_the_pose_and_leaves_the_map_alone(paper_map):
    image, true, ids = (
        paper_map.keyframes[0].image,
        paper_map.graph.poses[0],
        paper_map.snapshot.ids(),
    )
    before, config = paper_map.gaussians().packed(), PAPER.updated({"mapping.pose_steps": 100})
    error = se3.inverse(true) @ descend(paper_map, ids, image, true @ NUDGE, Smoothing(), config)
    assert se3.distance(error) < se3.distance(NUDGE) / 3
    assert se3.angle(error) < se3.angle(NUDGE) / 3
    assert np.array_equal(paper_map.gaussians().packed(), before)


@pytest.mark.parametrize(("k0", "motion"), [(8, 1.0), (5, 0.4), (8, 0.0), (16, 1.0)])
def test_the_pixels_where_k_grows_are_the_rasterizers(k0, motion):
    camera, smoothing = Camera(40, 40, 22, 14, 45, 30), Smoothing(k0=k0, motion=motion)
    points = np.random.default_rng(0).normal([0, 0, 1], [0.25, 0.25, 0.1], (600, 3))
    centres = torch.tensor(np.array(camera.project(points)[:2]).T)
    pixels = torch.cartesian_prod(torch.arange(30.0), torch.arange(45.0)).flip(1)
    expected = reference._neighbour_counts(centres, pixels, smoothing).reshape(30, 45) > k0
    np.testing.assert_array_equal(grown_pixels(points, camera, smoothing), expected)


def test_iterations_are_compared_where_both_converged():
    summary = convergence.summarise([6, 30, None, 12], [10, None, 5, 20])
    expected = {"converged_percent": 75, "iterations": 16, "iterations_saved_percent": 40}
    assert summary == pytest.approx(expected)
    assert convergence.summarise([None], [3]) == {"converged_percent": 0}
    assert (spread([1, 2, 3]), spread([1]), spread([])) == ("2.00 ± 1.00", "1.00", "-")


def test_the_sweep_changes_one_setting_at_a_time():
    base = PAPER.flat()
    flats = [variant.applied_to(PAPER).flat() for variant in variants.sweep(PAPER)]
    changed = [name for flat in flats for name in flat if flat[name] != base[name]]
    assert len(changed) == len(flats)
    assert set(changed) == {f"smoothing.{name}" for name in variants.SWEPT}


def test_ablate_writes_the_table_and_the_plot(small_room, tmp_path, capsys):
    flags = ["--max-frames", "12", "--seeds", "2", "--trials", "2", "--noise", "0.2", *SMALL]
    assert main(["ablate", str(small_room), "--out", str(tmp_path), *flags]) == 0
    found = json.loads((tmp_path / "ablation.json").read_text())["variants"]
    assert list(found) == ["neither", "colour only", "position only", "both"]
    assert len({run["ate_rmse_cm"] for each in found.values() for run in each["runs"]}) == 8
    assert all(len(each["iterations"]) == 2 for each in found.values())
    assert all(35 < np.argmin(each["profile"]) < 65 for each in found.values())
    table = (tmp_path / "ablation.md").read_text(encoding="utf-8")
    assert table in capsys.readouterr().out
    assert spread([run["psnr_db"] for run in found["both"]["runs"]]) in table
    assert len(ElementTree.parse(tmp_path / "loss.svg").findall("{*}polyline")) == 1 + 4


def test_a_folder_of_sequences_is_set_beside_the_paper(small_room, tmp_path, capsys):
    (tmp_path / "rgbd_dataset_freiburg1_desk").symlink_to(small_room)
    (tmp_path / "broken").mkdir()
    for index in ("rgb.txt", "depth.txt"):
        (tmp_path / "broken" / index).touch()
    script = runpy.run_path(str(ROOT / "benchmarks" / "paper_tables.py"))
    assert script["main"]([str(tmp_path), "--max-frames", "6", *SMALL]) == 1
    *_, row, failure = capsys.readouterr().out.splitlines()
    name, frames, lost, size, ate = (cell.strip() for cell in row.split("|")[1:6])
    assert (name, frames, lost, size, ate[4:]) == ("fr1/desk", "6", "0", "80x60", " (1.88)")
    assert failure.startswith("broken failed")


def test_the_example_fits_a_scene_and_a_pose():
    errors = runpy.run_path(str(ROOT / "examples" / "fit_pose_and_scene.py"))["main"]("cpu")
    assert len(errors) == 2
    assert all(after < before / 10 for before, after in errors.values())
