"""The commands from end to end, on the first second of the synthetic room."""

import errno
import fcntl
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import termios

import numpy as np
import pytest
import torch
from recordings import write_tum

from cbknn_slam_core import runner
from cbknn_slam_core.cli import results
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.files.trajectory_file import read_trajectory, write_trajectory
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.mapping.mapper import Mapper

FRAMES = 24
DEMO = open_input("demo")


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = write_tum(tmp_path_factory.mktemp("room"), [DEMO.read(n) for n in range(FRAMES)])
    np.savetxt(folder / "K.txt", DEMO.camera.matrix)
    write_trajectory(folder / "groundtruth.txt", DEMO.ground_truth)
    return folder


@pytest.fixture(scope="module")
def first_run(room, tmp_path_factory):
    out = tmp_path_factory.mktemp("first run")
    assert run(room, out) == 0
    return out


def run(source, out, *flags):
    device = [] if "--device" in flags else ["--device", "cpu"]
    return main(["run", str(source), "--out", str(out), *device, *map(str, flags)])


def metrics_of(out):
    return json.loads((out / results.METRICS).read_text())


def names_in(out):
    return {path.name for path in out.iterdir()}


def trajectories(out):
    return [(out / name).read_text() for name in (results.ONLINE_TRAJECTORY, results.TRAJECTORY)]


def test_a_run_writes_its_results_in_a_level_frame(first_run):
    assert names_in(first_run) == set(results.NAMES)
    metrics = metrics_of(first_run)
    assert (metrics["frames"], metrics["lost_frames"], metrics["complete"]) == (FRAMES, 0, True)
    assert max(metrics["ate_rmse_cm"], metrics["ate_online_rmse_cm"]) < 1
    assert metrics["psnr_db"] > 20
    assert metrics["settings"]["smoothing.k0"] == 8
    poses = read_trajectory(first_run / results.TRAJECTORY).poses
    assert len(poses) == FRAMES
    np.testing.assert_allclose(poses[0, 2, :3], DEMO.ground_truth.poses[0, 2, :3], atol=0.03)


def test_ground_truth_and_kept_views_change_nothing(room, first_run, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_KEPT_VIEW_BYTES", 1)
    (shutil.copytree(room, tmp_path / "room") / "groundtruth.txt").write_text("broken")
    assert run(tmp_path / "room", tmp_path / "out") == 0
    assert trajectories(tmp_path / "out") == trajectories(first_run)
    metrics = metrics_of(tmp_path / "out")
    assert "ate_rmse_cm" not in metrics
    assert metrics["psnr_db"] == metrics_of(first_run)["psnr_db"]


def test_a_bad_image_is_skipped_and_counted(room, tmp_path, capsys):
    images = sorted((shutil.copytree(room, tmp_path / "room") / "rgb").iterdir())
    images[2].write_bytes(images[2].read_bytes()[:999])
    assert (
        run(tmp_path / "room", tmp_path / "out", "--start", 2, "--stride", 2, "--max-frames", 4)
        == 0
    )
    stamps = read_trajectory(tmp_path / "out" / results.TRAJECTORY).stamps
    np.testing.assert_allclose(stamps, DEMO.ground_truth.stamps[[4, 6, 8]], rtol=0, atol=1e-6)
    assert metrics_of(tmp_path / "out")["skipped_frames"] == 1
    summary = capsys.readouterr().out
    assert images[2].name in summary and "on cpu" in summary


def test_the_demo_runs_twice_and_keeps_both_maps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.yaml").write_text("seed: 3\nsmoothing.k0: 6\n")
    assert main(["demo", "--max-frames", "2"]) == 0
    flags = "--no-noise --max-frames 2 --config settings.yaml --set smoothing.k0=8"
    assert main(["demo", *flags.split()]) == 0
    first, second = (
        metrics_of(tmp_path / "results" / name)["settings"] for name in ("demo", "demo-2")
    )
    assert (first["smoothing.k0"], second["smoothing.k0"], second["seed"]) == (5, 8, 3)


def test_localising_finds_the_same_poses_and_writes_no_map(room, first_run, tmp_path):
    saved = first_run / results.MAP
    before = saved.read_bytes()
    assert run(room, tmp_path, "--map", saved, "--localize", "--start", 12) == 0
    assert saved.read_bytes() == before
    assert names_in(tmp_path) == set(results.NAMES) - {results.MAP, results.PLY}
    last, expected = (
        read_trajectory(out / results.TRAJECTORY).poses[-1] for out in (tmp_path, first_run)
    )
    assert se3.distance(se3.inverse(last) @ expected) < 0.03


def test_mapping_goes_on_in_place_with_overwrite(first_run, tmp_path):
    out = shutil.copytree(first_run, tmp_path / "out")
    (out / results.SEGMENT.format(1)).write_text("of the earlier run")
    flags = "--map", out / results.MAP, "--overwrite", "--start", 20, "--max-frames", 30
    assert run("demo", out, *flags) == 0
    assert names_in(out) == set(results.NAMES)
    assert metrics_of(out)["keyframes"] > metrics_of(first_run)["keyframes"]


def test_a_segment_that_is_never_joined_gets_its_own_file(tmp_path, capsys):
    frames = [DEMO.read(n) for n in (*range(8), *range(180, 240))]
    np.savetxt(write_tum(tmp_path / "cut", frames) / "K.txt", DEMO.camera.matrix)
    assert run(tmp_path / "cut", tmp_path / "out") == 0
    (segment,) = (tmp_path / "out").glob(results.SEGMENT.format("*"))
    assert len(read_trajectory(segment)) == metrics_of(tmp_path / "out")["unjoined_frames"]
    assert len(read_trajectory(tmp_path / "out" / results.ONLINE_TRAJECTORY)) == 8
    assert main(["export", str(tmp_path / "out" / results.MAP), "--out", str(tmp_path / "e")]) == 0
    assert "Keyframes left out" in capsys.readouterr().out


def test_a_run_that_never_finds_its_map_says_so_and_replaces_nothing(first_run, tmp_path, capsys):
    out = shutil.copytree(first_run, tmp_path / "out")
    flags = "--map", out / results.MAP, "--start", 180, "--max-frames", 25, "--overwrite"
    assert run("demo", out, *flags) == 2
    assert "none of the 25 frames was recognised" in capsys.readouterr().err.splitlines()[-1]
    assert trajectories(out) == trajectories(first_run)
    (kept,) = out.glob("unfinished-*")
    metrics = metrics_of(kept)
    assert (
        metrics["degraded_frames"] == metrics["unjoined_frames"] == 25 - metrics["lost_frames"] > 0
    )


def test_an_interrupted_run_replaces_no_earlier_results(room, first_run, tmp_path, monkeypatch):
    out, process = shutil.copytree(first_run, tmp_path / "out"), runner.Slam.process
    monkeypatch.setattr(
        runner.Slam, "process", lambda *args: signal.raise_signal(signal.SIGINT) or process(*args)
    )
    assert run(room, out, "--overwrite") == 130
    assert (out / results.MAP).read_bytes() == (first_run / results.MAP).read_bytes()
    (kept,) = out.glob("unfinished-*")
    assert metrics_of(kept)["frames"] == 1


def test_a_converted_bag_gives_the_same_trajectory(room, first_run, tmp_path):
    assert main(["convert", str(room), str(tmp_path / "bag")]) == 0
    assert run(tmp_path / "bag", tmp_path / "out") == 0
    assert trajectories(tmp_path / "out") == trajectories(first_run)
    ate = metrics_of(first_run)["ate_rmse_cm"]
    assert metrics_of(tmp_path / "out")["ate_rmse_cm"] == pytest.approx(ate)


def test_refusals_that_need_the_core(room, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for flags, cause in [
        (["--device", "cuda"], "cuda"),
        (["--map", room / "K.txt"], "K.txt"),
        (["--depth-scale", 1], "no usable frame: none of 24 could be tracked"),
    ]:
        assert run(room, tmp_path / "out", *flags) == 2
        assert cause in capsys.readouterr().err.splitlines()[-1]
        assert not (tmp_path / "out").exists()


def test_a_mapper_failure_keeps_the_results_and_harms_no_earlier_ones(
    room, tmp_path, monkeypatch, capsys
):
    process = Mapper.process

    def fail_late(mapper, *arguments):
        if mapper.map.keyframes:
            raise MemoryError("no room\nat all")
        return process(mapper, *arguments)

    monkeypatch.setattr(Mapper, "process", fail_late)
    assert run(room, tmp_path) == 1
    assert "by MemoryError: no room at all" in capsys.readouterr().err.splitlines()[-1]
    assert names_in(tmp_path) == {*results.NAMES, results.FAILURE}
    metrics = metrics_of(tmp_path)
    assert (metrics["complete"], metrics["keyframes"]) == (False, 1)
    assert len(read_trajectory(tmp_path / results.ONLINE_TRAJECTORY)) == metrics["frames"]

    assert run(room, tmp_path, "--overwrite") == 1
    assert metrics_of(tmp_path) == metrics
    assert len(list(tmp_path.glob(f"failed-*/{results.MAP}"))) == 1


def test_no_progress_bar_goes_into_a_log(room, tmp_path, capfd):
    assert run(room, tmp_path, "--max-frames", 3) == 0
    log = capfd.readouterr()
    assert log.err == "" and "\r" not in log.out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_whole_results(tmp_path, number):
    command = [sys.executable, "-m", "cbknn_slam_core.cli.main", "demo", "--out", tmp_path]
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with os.fdopen(screen) as bar, subprocess.Popen(command, stderr=terminal) as process:
        os.close(terminal)
        next(line for line in bar if "/360" in line and " 0/360" not in line)
        process.send_signal(number)
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert names_in(tmp_path) == set(results.NAMES)
    metrics = metrics_of(tmp_path)
    assert not metrics["complete"]
    assert len(read_trajectory(tmp_path / results.TRAJECTORY)) == metrics["frames"]
    assert run("demo", tmp_path / "next", "--map", tmp_path / results.MAP, "--max-frames", 5) == 0


def test_a_run_imports_no_slow_package_that_it_has_no_use_for(room, tmp_path):
    program = (
        "import sys; from cbknn_slam_core.cli.main import main; assert 'numpy' not in sys.modules;"
        "assert main() == 0; print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, "run", room, "--out", tmp_path, "--device", "cpu"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy.spatial", "scipy.special", "skimage", "rosbags", "trimesh"} & set(imported)


def test_a_failed_save_ends_the_scoring_and_nothing_follows_it(room, tmp_path, monkeypatch, capsys):
    score, draw, stops, drawn = runner.Run.score, runner.Slam.draw, [], []

    def score_late(run, lpips, stop):
        stops.append(stop.wait(60))
        return score(run, lpips, stop)

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(runner.Run, "score", score_late)
    monkeypatch.setattr(runner.Slam, "draw", lambda *args: drawn.append(1) or draw(*args))
    monkeypatch.setattr(runner.Slam, "save", refuse)
    assert run(room, tmp_path, "--max-frames", 5) == 1
    assert "No space left" in capsys.readouterr().err.splitlines()[-1]
    assert (stops, drawn) == ([True], [])
    assert names_in(tmp_path) == {results.ONLINE_TRAJECTORY, results.TRACKING, results.TRAJECTORY}


def test_a_failure_in_scoring_leaves_the_map(room, tmp_path, monkeypatch):
    monkeypatch.setattr(runner.Slam, "draw", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(room, tmp_path, "--max-frames", 5)
    assert {results.MAP, results.TRAJECTORY} <= names_in(tmp_path)
