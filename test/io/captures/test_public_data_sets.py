from dataclasses import replace

import numpy as np
import pytest
from capture_layouts import (
    T_BASE_COLOR,
    pose_numbers,
    turning,
    write_associations,
    write_openloris,
    write_table,
)
from recordings import (
    CAMERA,
    MATRIX,
    START,
    assert_holds,
    make_frames,
    save,
    units,
    write_images,
    write_tum,
)

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.images.intrinsics import parse_intrinsics
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.recording import InputOptions

FRAMES = make_frames()
VGA = make_frames(2, Camera(1, 1, 0, 0, 640, 480))
POSES = se3.exp(np.random.default_rng(0).normal(size=(2, 6)))


@pytest.mark.parametrize("given", [None, "481.2,-480,319.5,239.5"])
def test_icl_nuim(tmp_path, given):
    write_associations(tmp_path, VGA)
    rows = [(n, *pose_numbers(T)) for n, T in enumerate(POSES)]
    write_table(tmp_path / "livingRoom0.gt.freiburg", rows)
    sequence = open_input(tmp_path, InputOptions(given and parse_intrinsics(given)))
    assert_holds(sequence, VGA, stamps=False)
    assert sequence.camera == Camera(481.2, 480, 319.5, 239.5, 640, 480)
    assert sequence.read(1).stamp == sequence.ground_truth.stamps[1] == 1 / 30
    # A pixel's point lies where the published K, with its negative fy, puts it: in a mirror.
    ours, theirs = np.array([0.3, 0.2, 1]), np.array([0.3, -0.2, 1])
    np.testing.assert_allclose(
        se3.transform(sequence.ground_truth.poses[1], ours) * [1, -1, 1],
        se3.transform(POSES[1], theirs),
    )


@pytest.mark.parametrize("depth_first", [False, True])
@pytest.mark.parametrize("name", ["associations.txt", "associate.txt"])
def test_associations(tmp_path, name, depth_first):
    write_associations(tmp_path, FRAMES, name, counted=False, depth_first=depth_first)
    (tmp_path / "K.txt").write_text(MATRIX)
    assert_holds(open_input(tmp_path), FRAMES)


def test_bonn(tmp_path):
    sequence = open_input(write_tum(tmp_path / "rgbd_bonn_balloon", VGA))
    assert sequence.camera.fx == pytest.approx(542.82, abs=0.01)
    assert sequence.read(0).depth[240, 320] == pytest.approx(2, abs=0.011)


def test_seven_scenes(tmp_path):
    depth = np.full((480, 640), 4000, np.uint16)
    depth[:100], depth[:, 437:440] = 65535, 1000
    for n, T in enumerate(POSES):
        save(tmp_path / f"frame-{n:06}.color.png", VGA[n].rgb)
        save(tmp_path / f"frame-{n:06}.depth.png", depth)
        np.savetxt(tmp_path / f"frame-{n:06}.pose.txt", T, delimiter="\t")
    sequence = open_input(tmp_path)
    frame = sequence.read(0)
    post = np.flatnonzero((frame.depth[240] > 0) & (frame.depth[240] < 2)).mean()
    assert post == pytest.approx(320 + 525 * (118 / 585 - 0.025), abs=1.5)
    assert frame.depth.max() == pytest.approx(4) and frame.T_odom_camera is None
    T_depth_color = se3.inverse(POSES) @ sequence.ground_truth.poses
    np.testing.assert_allclose(T_depth_color[:, :3, 3], [[0.025, 0, 0]] * 2, atol=1e-9)

    (tmp_path / "camera-intrinsics.txt").write_text("570 570 320 240")  # as 3DMatch has it
    sequence = open_input(tmp_path)
    assert sequence.read(0).depth[240, 438] == 1
    np.testing.assert_allclose(sequence.ground_truth.poses, POSES)


@pytest.mark.parametrize("indexed", [True, False])
def test_openloris(tmp_path, indexed):
    write_openloris(tmp_path, FRAMES, bases := turning(FRAMES, 2, np.eye(4)))
    if not indexed:
        (tmp_path / "color.txt").unlink()
    sequence, cameras = open_input(tmp_path), bases @ T_BASE_COLOR
    assert_holds(sequence, FRAMES)
    assert (sequence.camera, sequence.sensors.faults) == (CAMERA, [])
    np.testing.assert_allclose(sequence.ground_truth.poses, cameras, atol=1e-9)
    first, last = sequence.read(0), sequence.read(3)
    np.testing.assert_allclose(last.T_odom_camera, cameras[3], atol=1e-5)
    np.testing.assert_allclose(last.T_base_camera, T_BASE_COLOR, atol=1e-9)
    np.testing.assert_allclose(last.acceleration, 9.8 * cameras[3, 2, :3], atol=0.01)
    turn = cameras[0, :3, :3].T @ cameras[3, :3, :3]
    np.testing.assert_allclose(first.R_gyro_camera.T @ last.R_gyro_camera, turn, atol=1e-4)


@pytest.mark.parametrize("scale", [1000, 5000])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rgb.txt", "0.png\n1.png\n"),
        ("depth.txt", f"{START} depth/0.png\n"),
        ("depth.txt", ""),
        ("associations.txt", "0 gone/0.png 0 gone/0.jpg\n"),
        ("associations.txt", "\xff\xfe"),
        ("rgb.txt", "my notes\n640 480\nexposure 8 ms\n"),
        ("rgb.txt depth.txt", "{}.5 gone.png\n"),
    ],
)
def test_a_stray_index_hides_nothing(tmp_path, name, text, scale):
    write_images(tmp_path, FRAMES, scale=scale)
    (tmp_path / "K.txt").write_text(MATRIX)
    for n, each in enumerate(name.split()):
        (tmp_path / each).write_text(text.format(n), encoding="latin-1")
    sequence = open_input(tmp_path)
    assert_holds(sequence, FRAMES, stamps=False)
    assert "paired by their names" in sequence.notes[-1]


def test_stray_indexes_with_the_names_of_openloris(tmp_path):
    (write_images(tmp_path, FRAMES) / "K.txt").write_text(MATRIX)
    for name in "color.txt", "aligned_depth.txt":
        (tmp_path / name).write_text("0.png\n")
    assert_holds(open_input(tmp_path), FRAMES, stamps=False)


def test_indexes_that_count_frames_under_a_heading(tmp_path):
    (write_images(tmp_path, FRAMES, "rgb/{}.png", scale=5000) / "K.txt").write_text(MATRIX)
    for kind in "rgb", "depth":
        rows = [(n, f"{kind}/{n}.png") for n in range(4)]
        write_table(tmp_path / f"{kind}.txt", rows, "frame filename\n")
    write_table(tmp_path / "groundtruth.txt", [(n, n, 0, 0, 0, 0, 0, 1) for n in range(4)])
    sequence = open_input(tmp_path)
    assert_holds(sequence, FRAMES, stamps=False)
    assert sequence.read(3).stamp == sequence.ground_truth.stamps[3] == pytest.approx(0.1)


@pytest.mark.parametrize("shift", [2, 8])
def test_infrared_files_of_16_bits_use_the_whole_range(tmp_path, shift):
    grey = FRAMES[0].rgb[..., 0] // 2
    write_images(tmp_path, [replace(FRAMES[0], rgb=grey.astype("u2") << shift)], color="ir/{}.png")
    save(tmp_path / "depth/0.png", units(FRAMES[0].depth))
    (tmp_path / "K.txt").write_text(MATRIX)
    np.testing.assert_allclose(open_input(tmp_path).read(0).rgb[..., 1], grey * (85 / 63.5), atol=9)
