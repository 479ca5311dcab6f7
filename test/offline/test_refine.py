"""`refine` and `render`."""

import json
import os
import signal
from dataclasses import replace
from threading import Event

import cv2
import numpy as np
import pytest
from pretend_card import pretend_card

from cbknn_slam_core import Config, Slam
from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.files.trajectory_file import read_trajectory
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.map import viewpoints
from cbknn_slam_core.map.storage.saved_map import full_camera, opened
from cbknn_slam_core.mapping.polish import polish
from cbknn_slam_core.offline.ablation import convergence
from cbknn_slam_core.offline.refinement import refiner, trainer
from cbknn_slam_core.recognition import realignment

CPU = Config(device="cpu")


def command(name, source, out, *flags):
    device = [] if "--device" in flags else ["--device", "cpu"]
    return main([name, str(source), "--out", str(out), *device, *map(str, flags)])


def refine(run, out, steps, *flags):
    return command("refine", run / results.MAP, out, "--set", f"refine.steps={steps}", *flags)


def metrics_of(out):
    return json.loads((out / results.METRICS).read_text())


@pytest.fixture(scope="module")
def refined(small_room, rough_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("refined")
    assert refine(rough_run, out, 200, "--input", small_room) == 0
    return out


@pytest.fixture
def rough_map(rough_run):
    with opened(rough_run / results.MAP, CPU) as map:
        yield map


def test_refining_improves_views_that_it_never_trained_on(small_room, rough_run, refined, tmp_path):
    assert refine(rough_run, tmp_path, 1, "--input", small_room) == 0
    run, before, after = map(metrics_of, (rough_run, tmp_path, refined))
    assert (after["resolution"], after["frames"], after["lost_frames"]) == ([160, 120], 20, 0)
    assert 0 < after["novel_scored_views"] < after["scored_views"] == 4
    assert after["novel_psnr_db"] > before["novel_psnr_db"] + 4
    assert after["depth_l1_cm"] < before["depth_l1_cm"] / 2
    assert after["ate_rmse_cm"] <= run["ate_rmse_cm"]
    assert after["steadied_psnr_db"] == pytest.approx(after["psnr_db"], abs=0.5)
    assert after["gaussians"] > run["gaussians"]
    assert len(read_trajectory(refined / results.TRAJECTORY)) == 20


def test_a_refined_map_serves_localisation(small_room, refined, tmp_path):
    assert command("run", small_room, tmp_path, "--map", refined / results.MAP, "--localize") == 0
    found, own = (read_trajectory(each / results.TRAJECTORY) for each in (tmp_path, refined))
    assert se3.distance(se3.inverse(own.poses) @ found.poses).max() < 0.01


def test_without_an_input_it_scores_the_keyframes_and_repeats_itself(rough_run, tmp_path):
    for out in ("a", "b"):
        assert refine(rough_run, tmp_path / out, 10) == 0
    metrics = metrics_of(tmp_path / "a")
    assert metrics["scored_views"] == metrics["keyframes"] > 1
    assert metrics["novel_scored_views"] == 0
    assert len({(tmp_path / out / results.MAP).read_bytes() for out in ("a", "b")}) == 1


def test_a_map_without_full_size_images_is_refined_at_its_own(small_room, tmp_path):
    flags = "--max-frames", 4, "--set", "working_width=80", "--set", "mapping.disk_budget=0"
    assert command("run", small_room, tmp_path / "run", *flags) == 0
    assert refine(tmp_path / "run", tmp_path / "out", 3) == 0
    assert metrics_of(tmp_path / "out")["resolution"] == [80, 60]


def test_ctrl_c_keeps_the_work_so_far(rough_run, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer.Trainer, "_grow", lambda *_: os.kill(os.getpid(), signal.SIGINT))
    assert refine(rough_run, tmp_path, 20) == 130
    assert metrics_of(tmp_path)["complete"] is False
    with opened(tmp_path / results.MAP, CPU) as map:
        assert len(map.store) > 1000
    assert refine(rough_run, tmp_path, 20, "--overwrite") == 130
    assert len(list(tmp_path.glob(f"unfinished-*/{results.MAP}"))) == 1


@pytest.mark.parametrize("name", ["refine", "render"])
def test_a_bad_map_gets_one_line(name, tmp_path, capsys):
    (tmp_path / "map").write_text("no map")
    assert command(name, tmp_path / "map", tmp_path / "out") == 2
    assert "not a cbknn map" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_it_refuses_to_replace_a_map_or_to_use_another_place(rough_run, tmp_path, capsys):
    assert refine(rough_run, rough_run, 1) == 2
    assert refine(rough_run, tmp_path, 1, "--input", "demo", "--start", 180, "--max-frames", 2) == 2
    assert "none of the 2 frames was recognised" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--stride", "--max-frames", "--depth-scale", "--color-topic"])
def test_a_flag_for_the_input_is_refused_without_one(flag, tmp_path, capsys):
    assert refine(tmp_path, tmp_path, 1, flag, 2) == 2
    assert f"{flag} needs --input" in capsys.readouterr().err


def test_wrong_poses_are_mended_unless_poses_are_off(rough_map):
    true, nudge = rough_map.graph.poses, se3.exp(np.array([0.02, 0, 0.01, 0, 0.01, 0]))
    for adjust, low, high in ((False, 0.022, 0.023), (True, 0, 0.008)):
        realignment.move_keyframes(rough_map, np.array([*true[:-1], true[-1] @ nudge]))
        frame = replace(
            viewpoints.of_keyframes(rough_map.snapshot)[0], T_world_camera=true[0] @ nudge
        )
        config = CPU.updated({"refine": {"steps": 60, "poses": adjust}})
        refinement = refiner.Refinement(rough_map, [frame], config)
        assert len(list(refinement)) == len(refinement)
        found = np.array([frame.T_world_camera, rough_map.graph.poses[-1]])
        errors = se3.distance(se3.inverse(true[[0, -1]]) @ found)
        assert low <= errors.min() <= errors.max() < high


@pytest.mark.parametrize(("preset", "mends"), [("realtime", False), ("quality", True)])
def test_quality_ends_by_aligning_the_keyframes_again(rough_map, preset, mends):
    true, nudge = rough_map.graph.poses, se3.exp(np.array([0.02, 0, 0.01, 0, 0.01, 0]))
    realignment.move_keyframes(rough_map, np.array([*true[:-1], true[-1] @ nudge]))
    polish(
        rough_map, Config.preset(preset).updated({"mapping.final_steps": 0}), Stopwatch(), Event()
    )
    assert (se3.distance(se3.inverse(true[-1]) @ rough_map.graph.poses[-1]) < 0.008) == mends


@pytest.mark.parametrize("frames", [0, 1])
def test_quality_can_end_with_nothing_to_align(small_room, frames):
    sequence = open_input(small_room)
    with Slam(sequence.camera, Config.preset("quality").updated({"device": "cpu"})) as slam:
        for index in range(frames):
            slam.process(sequence.read(index))
        slam.finish()
        assert len(slam.trajectories()[0]) == frames


def test_the_pose_graph_does_not_undo_new_poses(rough_map):
    graph = rough_map.graph
    graph.optimize(range(len(graph.poses)), iterations=10)
    wanted = np.array([*graph.poses[:-1], graph.poses[-1] @ se3.exp(np.full(6, 0.02))])
    realignment.move_keyframes(rough_map, wanted)
    graph.optimize(range(len(graph.poses)), iterations=10)
    np.testing.assert_allclose(graph.poses, wanted, atol=5e-4)


def test_depth_that_was_seen_through_is_not_trained_back(rough_map):
    rough_map.keyframes[0].image.depth[20:40, 20:40] = 0
    depth = viewpoints.of_keyframes(rough_map.snapshot)[0].read().depth
    assert not depth[44:76, 44:76].any()
    assert depth[:36].all()


def test_velocities_ignore_gaps():
    twist, stamps = np.array([1, 0, 0.5, 0, 0.3, 0]), np.array([0, 0.03, 0.07, 5, 9, 9.03])
    found = viewpoints.velocities(Trajectory(stamps, se3.exp(np.outer(stamps, twist))))
    np.testing.assert_allclose(found, np.outer([1, 1, 1, 0, 1, 1], twist), atol=1e-9)


def test_render_writes_colour_and_millimetres(small_room, refined, tmp_path):
    flags = "--trajectory", refined / results.TRAJECTORY
    assert command("render", refined / results.MAP, tmp_path, *flags) == 0
    frame = open_input(small_room).read(7)
    color, depth = (
        cv2.imread(str(tmp_path / kind / f"{frame.stamp:.6f}.png"), cv2.IMREAD_UNCHANGED)
        for kind in ("color", "depth")
    )
    assert (len(list(tmp_path.glob("*/*"))), depth.dtype) == (40, np.uint16)
    assert cv2.PSNR(color[..., ::-1].copy(), frame.rgb) > 28
    assert np.median(np.abs(depth - 1000 * frame.depth)) < 15


def test_render_counts_the_views_that_miss_the_map(refined, tmp_path, capsys):
    inside = (refined / results.TRAJECTORY).read_text().splitlines()[-1]
    (poses := tmp_path / "poses.txt").write_text(f"1 0 0 100 0 0 0 1\n{inside}\n")
    assert command("render", refined / results.MAP, tmp_path, "--trajectory", poses) == 0
    assert "Views that show none of the map: 1." in capsys.readouterr().out


def test_render_writes_a_video_of_the_keyframes(rough_run, rough_map, tmp_path):
    assert command("render", rough_run / results.MAP, tmp_path, "--video") == 0
    assert [path.name for path in tmp_path.iterdir()] == ["video.mp4"]
    video = cv2.VideoCapture(str(tmp_path / "video.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == len(rough_map.keyframes)
    first = rough_map.keyframes[0].original.read().decoded()[0]
    assert first.shape[1] == full_camera(rough_map).width == 160
    assert cv2.PSNR(video.read()[1][..., ::-1].copy(), first) > 18


def test_every_command_keeps_a_cards_rules(small_room, rough_run, tmp_path, monkeypatch):
    monkeypatch.setattr(convergence, "STEPS", 2)
    card = "--device", "cuda"
    pretend_card(monkeypatch)
    assert (
        refine(rough_run, tmp_path / "a", 4, "--input", small_room, "--max-frames", 3, *card) == 0
    )
    assert metrics_of(tmp_path / "a")["device"] == "cuda"
    assert command("render", rough_run / results.MAP, tmp_path / "b", *card) == 0
    flags = "--seeds", 1, "--trials", 1, "--max-frames", 3, "--set", "working_width=40"
    assert command("ablate", small_room, tmp_path / "c", *flags, *card) == 0
