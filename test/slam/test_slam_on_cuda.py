"""The whole system with device=cuda: on a card, and without one as far as that can be shown."""

import json

import numpy as np
import pytest
from pretend_card import use_card

from cbknn_slam_core import Camera, Config, Slam
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.frame import State
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import rooms

TINY = Camera(65.0, 65.0, 39.5, 29.5, 80, 60)


def run(device, frames, camera):
    """The poses, and the depth that the map shows from the last."""
    config = Config().updated({"device": device, "working_width": camera.width, "mapping.steps": 3})
    with Slam(camera, config) as slam:
        assert slam.device.type == device
        results = [slam.process(frame) for frame in frames]
        slam.finish()
        assert all(result.state is State.TRACKING for result in results)
        depth = slam.render(results[-1].T_world_camera).depth
        return np.array([result.T_world_camera for result in results]), depth.cpu().numpy()


@pytest.mark.parametrize(
    ("kind", "camera", "count"),
    [("emulated", TINY, 7), pytest.param("real", rooms.CAMERA, 40, marks=pytest.mark.gpu)],
)
def test_it_tracks_and_maps_as_the_cpu_does(monkeypatch, kind, camera, count):
    use_card(kind, monkeypatch)
    sequence = rooms.demo_sequence(camera=camera)
    indices = list(range(0, 2 * count, 2))
    frames, truth = [sequence.read(i) for i in indices], sequence.ground_truth.poses[indices]
    poses, depth = run("cuda", frames, camera)
    cpu_poses, cpu_depth = run("cpu", frames, camera)
    np.testing.assert_allclose(poses, se3.inverse(truth[0]) @ truth, atol=0.02)
    np.testing.assert_allclose(poses, cpu_poses, atol=0.003)
    assert np.median(np.abs(depth - cpu_depth)) < 0.005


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
