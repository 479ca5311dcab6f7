import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scenarios import posed
from small_runs import SMALL, config, demo, demo_frames, error_cm, run

from cbknn_slam_core import Camera, InputError, Slam, State
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.map.archive import _PairFile

VERSION_1 = Path(__file__).with_name("version_1.cbknn")
VERSION_2 = Path(__file__).with_name("version_2.cbknn")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    slam, _ = run(demo_frames()[:120:2])
    slam.save(path := tmp_path_factory.mktemp("maps") / "a map é.cbknn")
    return slam, path


def localised(path, frames, camera=SMALL):
    with Slam(camera, config()) as slam:
        slam.load(path)
        slam.localization_only = True
        results = [slam.process(frame) for frame in frames]
        slam.finish()
    return slam, results


def test_a_round_trip_changes_nothing(saved, tmp_path):
    original, path = saved
    loaded, _ = localised(path, [])
    np.testing.assert_array_equal(loaded.gaussians().packed(), original.gaussians().packed())
    np.testing.assert_equal(
        vars(loaded.keyframe_trajectory()), vars(original.keyframe_trajectory())
    )
    assert loaded.levelled
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def originals_in(path):
    with zipfile.ZipFile(path) as archive:
        return sum(each.file_size for each in archive.infolist() if "original" in each.filename)


@pytest.fixture
def temporary_bytes(monkeypatch):
    """The sizes of what goes into the temporary file of originals."""
    sizes, write = [], _PairFile.write

    def counted(file, pair):
        sizes.append(len(pair.color) + len(pair.depth))
        return write(file, pair)

    monkeypatch.setattr(_PairFile, "write", counted)
    return sizes


@pytest.mark.parametrize("share", [0, 0.5])
def test_loading_keeps_to_the_disk_budget_and_loses_nothing(
    saved, tmp_path, temporary_bytes, share
):
    (path := tmp_path / "map").write_bytes(content := saved[1].read_bytes())
    budget = share * originals_in(path)
    with Slam(SMALL, config(**{"mapping.disk_budget": budget / 1e6})) as slam:
        slam.load(path)
        assert 0.6 * budget <= sum(temporary_bytes) <= budget
        for target in path, tmp_path / "again":
            slam.save(target)
            assert target.read_bytes() == content


def test_a_map_whose_file_was_overwritten_can_still_be_saved(saved, tmp_path, temporary_bytes):
    (path := tmp_path / "map").write_bytes(saved[1].read_bytes())
    with Slam(SMALL, config(**{"mapping.disk_budget": originals_in(path) / 2e6})) as slam:
        slam.load(path)
        path.write_bytes(VERSION_1.read_bytes())
        slam.save(tmp_path / "again")
    assert originals_in(tmp_path / "again") == sum(temporary_bytes) > 0
    again, _ = localised(tmp_path / "again", [])
    np.testing.assert_array_equal(again.gaussians().packed(), saved[0].gaussians().packed())


def test_localising_finds_the_saved_frame_and_leaves_the_map_alone(saved, tmp_path):
    slam, results = localised(saved[1], demo_frames()[81:120])
    assert len(posed(results)) == len(results) and error_cm(results).max() < 2
    slam.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved[1].read_bytes()


def test_leaving_the_map_while_localising_is_degraded_and_ever_less_sure(saved):
    _, results = localised(saved[1], demo_frames()[100:260:2])
    assert results[0].state == State.TRACKING and results[-1].state == State.DEGRADED
    variances = [result.covariance[2, 2] for result in results]
    assert min(variances[-10:]) > 3 * min(variances[:10])


@pytest.mark.parametrize("clock", [-1000, 1000])
def test_coming_back_into_the_map_resets_the_drift_whatever_the_clock_reads(saved, clock):
    frames = demo_frames()[100:260:2]
    there_and_back = [*frames, *frames[-2::-1]]
    _, results = localised(
        saved[1], [replace(f, stamp=clock + n / 15) for n, f in enumerate(there_and_back)]
    )
    variances = [result.covariance[2, 2] for result in results]
    assert results[-1].state == State.TRACKING
    assert variances[-1] < 2 * variances[0] < max(variances)


def test_localising_gives_no_pose_in_an_unmapped_place(saved):
    _, results = localised(saved[1], demo_frames()[230:260])
    assert {result.state for result in results} == {State.LOST}


@pytest.mark.parametrize(
    "camera", [Camera(300, 310, 200, 110, 424, 240), Camera(95, 95, 80, 50, 160, 100)]
)
def test_another_camera_localises(saved, camera):
    sequence = rooms.demo_sequence(camera=camera)
    _, results = localised(saved[1], map(sequence.read, range(50, 70)), camera)
    assert len(posed(results)) >= 18 and error_cm(results).max() < 3


def test_mapping_goes_on_in_the_saved_frame(saved):
    with Slam(SMALL, config()) as slam:
        slam.load(saved[1])
        results = [slam.process(frame) for frame in demo_frames()[100:200:2]]
    assert len(posed(results)) == 50 and error_cm(results).max() < 3
    assert slam.statistics().keyframes > saved[0].statistics().keyframes


def test_version_1_opens_whole():
    slam, results = localised(VERSION_1, demo_frames()[10:20])
    assert (slam.statistics().keyframes, slam.statistics().gaussians) == (2, 1436)
    assert len(posed(results)) == 10 and error_cm(results).max() < 3
    assert np.mean(np.abs(demo().scene.distance(slam.gaussians().means.numpy())) < 0.1) > 0.9
    assert slam.submaps()[0].full_frame()[0] == SMALL


def test_version_2_opens_whole(tmp_path):
    """A robot's drive, with attitudes, surveys and guessed Gaussians."""
    slam, _ = localised(VERSION_2, [])
    assert (slam.statistics().keyframes, slam.statistics().gaussians) == (5, 1851)
    slam.save(tmp_path / "again")
    with zipfile.ZipFile(VERSION_2) as old, zipfile.ZipFile(tmp_path / "again") as new:
        assert set(new.namelist()) == set(old.namelist())
        assert [name for name in old.namelist() if new.read(name) != old.read(name)] == []


def rewritten(data, path, change, compression=zipfile.ZIP_STORED):
    path.write_bytes(data)
    with zipfile.ZipFile(path) as source:
        entries = {name: source.read(name) for name in source.namelist()}
    manifest = json.loads(entries["map.json"])
    change(manifest, entries)
    with zipfile.ZipFile(path, "w", compression) as target:
        for name, content in (entries | {"map.json": json.dumps(manifest)}).items():
            target.writestr(name, content)
    return path.read_bytes()


def edit(change, **options):
    return lambda data, path: rewritten(data, path, change, **options)


def lie_about_a_size(data, _):
    entry = data.rindex(b"PK\x01\x02")
    return data[: entry + 20] + b"\xff\xff\xff\x7f" * 2 + data[entry + 28 :]


def keyframe_with(**values):
    return edit(lambda manifest, _: manifest["keyframes"][0].update(values))


def gaussian_with(column, value):
    gaussian = np.full(14, 0.5, "<f4")
    gaussian[column] = value
    return edit(lambda _, entries: entries.update({"0/gaussians.f32": gaussian.tobytes()}))


def loop_with(**values):
    pose = np.eye(4).ravel().tolist()
    loop = {"old": 0, "young": 1, "measured": pose, "believed": pose, "joined": None}
    loop |= {"on": True, "support": 0, "against": None, "edges": [0]} | values
    return edit(lambda _, entries: entries.update({"loops.json": json.dumps({"loops": [loop]})}))


DAMAGE = {
    "stray loop": (loop_with(edges=[9999]), "loops.json refers"),
    "loop without edges": (loop_with(edges=[]), "impossible loop"),
    "negative support": (loop_with(support=-1), "loops.json.loops.0.support"),
    "truncated": (lambda data, _: data[: len(data) // 2], "truncated"),
    "empty": (lambda *_: b"", "not a cbknn map"),
    "foreign": (lambda *_: b"ply\nformat ascii 1.0\n", "not a cbknn map"),
    "one bit": (lambda data, _: data[:20000] + bytes([data[20000] ^ 1]) + data[20001:], "corrupt"),
    "newer": (edit(lambda m, _: m.update(version=3, extra=1)), "version 3"),
    "other format": (edit(lambda m, _: m.update(format="x")), "not a cbknn map"),
    "stray edge": (edit(lambda m, _: m["edges"].append([0, 999])), "does not have"),
    "huge image": (edit(lambda m, _: m["keyframes"][0]["camera"].__setitem__(4, 10**6)), "limit"),
    "missing part": (edit(lambda _, e: e.pop("0/depth.png")), "0/depth.png"),
    "not finite": (edit(lambda _, e: e.update({"0/gaussians.f32": b"\xff" * 56})), "not finite"),
    "too far": (gaussian_with(0, 1e30), "past 1e"),
    "too bright": (gaussian_with(13, 1e9), "outside 0 to 1"),
    "long lens": (keyframe_with(camera=[1e99, 130, 80, 60, 160, 120]), "intrinsics"),
    "no lens": (keyframe_with(camera=[130, 1e-30, 80, 60, 160, 120]), "focal length"),
    "slow shutter": (keyframe_with(timing=[1e308, 0, 0]), "timing"),
    "too fast": (keyframe_with(velocity=[1e308] * 6), "velocity"),
    "compressed": (edit(lambda *_: None, compression=zipfile.ZIP_DEFLATED), "compressed"),
    "lying size": (lie_about_a_size, "more than its size"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_map_is_refused_by_name_and_the_running_map_is_untouched(saved, tmp_path, damage):
    (spoil, cause), path = DAMAGE[damage], tmp_path / "bad.cbknn"
    path.write_bytes(spoil(saved[1].read_bytes(), path))
    with Slam(SMALL, config()) as slam:
        for frame in demo_frames()[:4]:
            slam.process(frame)
        before = slam.gaussians().packed()
        with pytest.raises(InputError, match=cause) as refusal:
            slam.load(path)
        assert str(path) in str(refusal.value) and "\n" not in str(refusal.value)
        np.testing.assert_array_equal(slam.gaussians().packed(), before)
        assert slam.process(demo_frames()[4]).state == State.TRACKING


def test_a_full_disk_leaves_the_previous_map(saved, tmp_path):
    (path := tmp_path / "map").write_bytes(VERSION_1.read_bytes())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError):
            saved[0].save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == VERSION_1.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


SAVING_FOR_EVER = """
import os, sys
from cbknn_slam_core import Camera, Config, Slam
with Slam(Camera(100, 100, 50, 50, 100, 100), Config(device="cpu")) as slam:
    slam.load(sys.argv[1])
while sys.stdin.readline():
    if (child := os.fork()) == 0:
        while True:
            slam.save(sys.argv[1])
    print(child, flush=True)
    os.wait()
    print("gone", flush=True)
"""


def test_a_kill_during_a_save_leaves_a_whole_map(saved, tmp_path):
    (path := tmp_path / "map").write_bytes(whole := saved[1].read_bytes())
    command, pipe = [sys.executable, "-c", SAVING_FOR_EVER, path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as saver:
        for delay in np.random.default_rng(0).uniform(0, 0.1, 25):
            print(file=saver.stdin)
            child = int(saver.stdout.readline())
            time.sleep(delay)
            os.kill(child, signal.SIGKILL)
            assert saver.stdout.readline() == "gone\n"
            assert path.read_bytes() == whole


@pytest.mark.parametrize("schedule", ["lockstep", "live"])
def test_reset_load_save_and_shutdown_race_the_mapper(saved, tmp_path, schedule):
    slam, stop, failures = Slam(SMALL, config(schedule=schedule)), threading.Event(), []

    def read_and_save():
        try:
            while not stop.wait(0.01):
                slam.save(tmp_path / "map")
                slam.gaussians(100), slam.submaps(), slam.render(np.eye(4)), slam.statistics()
        except Exception as error:
            failures.append(error)

    (reader := threading.Thread(target=read_and_save)).start()
    with slam:
        for index, frame in enumerate(demo_frames()[:110:2]):
            slam.process(frame)
            if index % 20 == 6:
                slam.reset()
                assert slam.statistics().gaussians == 0
            elif index % 20 == 12:
                slam.load(saved[1])
        result = slam.process(demo_frames()[110])
    stop.set()
    reader.join()
    assert not failures
    assert error_cm([result]).max() < 3
    localised(tmp_path / "map", [])
