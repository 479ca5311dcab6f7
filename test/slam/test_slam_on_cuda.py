"""The whole system with device=cuda: on a card, and without one as far as that can be shown."""

import json

import cv2
import numpy as np
import pytest
from pretend_card import use_card
from recordings import write_tum

from cbknn_slam_core import Camera, Config, Slam
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.frame import State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.files.trajectory_file import write_trajectory
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.map.storage.saved_map import opened

TINY = Camera(65.0, 65.0, 39.5, 29.5, 80, 60)
VGA = Camera(520.0, 520.0, 319.5, 239.5, 640, 480)
"""A card works at all of it by default. The demo's camera has only half the width."""


def run(device, frames, camera, config):
    """The poses, and the depth that the map shows from the last."""
    with Slam(camera, config.updated({"device": device})) as slam:
        assert slam.device.type == device and slam.working_camera == camera
        results = [slam.process(frame) for frame in frames]
        slam.finish()
        assert all(result.state is State.TRACKING for result in results)
        depth = slam.render(results[-1].T_world_camera).depth
        return np.array([result.T_world_camera for result in results]), depth.cpu().numpy()


def assert_runs_as_the_cpu_does(camera, count, config):
    """The CPU is given the settings that a card chooses."""
    sequence = rooms.demo_sequence(camera=camera)
    indices = list(range(0, 2 * count, 2))
    frames, truth = [sequence.read(i) for i in indices], sequence.ground_truth.poses[indices]
    poses, depth = run("cuda", frames, camera, config)
    cpu_poses, cpu_depth = run("cpu", frames, camera, config.suited_to("cuda"))
    np.testing.assert_allclose(poses, se3.inverse(truth[0]) @ truth, atol=0.02)
    np.testing.assert_allclose(poses, cpu_poses, atol=0.003)
    assert np.median(np.abs(depth - cpu_depth)) < 0.005


@pytest.mark.parametrize(
    ("kind", "camera", "count"),
    [("emulated", TINY, 7), pytest.param("real", rooms.CAMERA, 40, marks=pytest.mark.gpu)],
)
def test_it_tracks_and_maps_as_the_cpu_does(monkeypatch, kind, camera, count):
    use_card(kind, monkeypatch)
    config = Config().updated({"working_width": camera.width, "mapping.steps": 3})
    assert_runs_as_the_cpu_does(camera, count, config)


@pytest.mark.parametrize(
    ("kind", "count", "settings"),
    [
        ("emulated", 3, {"mapping.steps": 1, "mapping.final_steps": 0}),  # a step takes seconds
        pytest.param("real", 20, {}, marks=pytest.mark.gpu),
    ],
    ids=["emulated", "real"],
)
def test_at_the_default_width_it_runs_as_the_cpu_does(monkeypatch, kind, count, settings):
    use_card(kind, monkeypatch)
    assert_runs_as_the_cpu_does(VGA, count, Config().updated(settings))


@pytest.mark.parametrize("kind", ["pretended", pytest.param("real", marks=pytest.mark.gpu)])
def test_at_the_default_width_a_recording_is_mapped_and_drawn(monkeypatch, tmp_path, kind):
    """With no flag but the device's, and on the pretended card without a race."""
    card, sequence = use_card(kind, monkeypatch), rooms.demo_sequence(camera=VGA)
    recording, mapped, drawn = (tmp_path / name for name in ("recording", "mapped", "drawn"))
    write_tum(recording, [sequence.read(index) for index in range(0, 36, 3)])
    (recording / "intrinsics.txt").write_text(f"{VGA.fx} {VGA.fy} {VGA.cx} {VGA.cy}")
    write_trajectory(recording / "groundtruth.txt", sequence.ground_truth)
    for words in (
        ["run", recording, "--out", mapped],
        ["render", mapped / "map.cbknn", "--out", drawn],
    ):
        assert main([*map(str, words), "--device", "cuda"]) == 0

    assert json.loads((mapped / "metrics.json").read_text())["ate_rmse_cm"] < 0.5
    with opened(mapped / "map.cbknn", Config(device="cpu")) as saved:
        assert {keyframe.image.camera for keyframe in saved.keyframes.values()} == {VGA}
    millimetres = cv2.imread(str(min((drawn / "depth").iterdir())), cv2.IMREAD_UNCHANGED)
    assert np.median(np.abs(millimetres / 1000 - sequence.read(0).depth)) < 0.02
    assert card is None or card.races == []


@pytest.mark.parametrize("kind", ["pretended", pytest.param("real", marks=pytest.mark.gpu)])
def test_the_commands_run_with_their_tensors_on_the_card(monkeypatch, tmp_path, kind):
    use_card(kind, monkeypatch)

    def command(name, *arguments):
        flags = ["--device", "cuda", "--set", "working_width=160", "--out", tmp_path / name]
        assert main([str(word) for word in (*arguments, *flags)]) == 0

    saved = tmp_path / "mapped" / "map.cbknn"
    command("mapped", "demo", "--stride", 3)
    command("localised", "run", "demo", "--map", saved, "--localize", "--max-frames", 10)
    short = ["--set", "mapping.steps=2", "--set", "mapping.pose_steps=2"]
    command("paper", "demo", "--preset", "paper", "--max-frames", 6, *short)
    command("refined", "refine", tmp_path / "paper" / "map.cbknn", "--set", "refine.steps=10")
    assert json.loads((tmp_path / "mapped" / "metrics.json").read_text())["ate_rmse_cm"] < 3
