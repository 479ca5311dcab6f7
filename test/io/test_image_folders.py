import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from recordings import (
    CAMERA,
    MATRIX,
    OPEN3D,
    ROS_CALIBRATION,
    assert_holds,
    make_frames,
    save,
    units,
    write_images,
)

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.images.intrinsics import parse_intrinsics
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.recording import InputOptions

FRAMES = make_frames(12)
GIVEN = InputOptions(parse_intrinsics("50,51,31.5,23.25"))
INTRINSICS_FILES = {
    "camera_intrinsic.json": OPEN3D,
    "camera.json": '{"fx":50,"fy":51,"ppx":31.5,"ppy":23.25,"scale":2}  // from the SDK',
    "K.txt": MATRIX,
    "cam_K.txt": str(CAMERA.matrix),
    "calibration.txt": "50 51 31.5 23.25",
    "intrinsic/color.txt": "5.0e+01 0 31.5 0\n0 51 23.25 0\n0 0 1 0\n0 0 0 1\n",
    "d435.yaml": ROS_CALIBRATION,
    "opencv.yml": "%YAML:1.0\n---\n"
    + ROS_CALIBRATION.replace("matrix:", "matrix: !!opencv-matrix"),
    "camera_info.yaml": "height: 48\nwidth: 64\nk: [50, 0, 31.5, 0, 51, 23.25, 0, 0, 1]\n---\n",
}


@pytest.mark.parametrize(
    ("color", "depth"),
    [
        ("color/{}.png", "depth/{}.png"),
        ("RGB/rgb_{:04}.PNG", "Depth/depth16_{}.png"),
        ("images/{}.bmp", "depth_images/{}.pgm"),
        ("frame-{:06}.color.png", "frame-{:06}.depth.png"),
        ("rgb/{stamp}.png", "depth/{stamp}.png"),
        ("color/{ns}.png", "depth/{ns}.png"),
        ("color/{}.png", "depth/{}_cam2.png"),
    ],
)
def test_usual_layouts(tmp_path, color, depth):
    write_images(tmp_path, FRAMES, color, depth)
    (tmp_path / color).with_name("._0.depth.png").write_bytes(b"left by macOS")
    sequence = open_input(tmp_path, GIVEN)
    assert_holds(sequence, FRAMES, stamps="stamp" in color or "ns" in color)
    assert sequence.ground_truth is None
    assert sequence.notes[0] == "depth taken as millimetres; the median distance is 2 m"


def test_missing_files_do_not_shift_the_pairs(tmp_path):
    write_images(tmp_path, FRAMES)
    (tmp_path / "color/2.png").unlink()
    (tmp_path / "depth/9.png").unlink()
    kept = [frame for n, frame in enumerate(FRAMES) if n not in (2, 9)]
    assert_holds(open_input(tmp_path, GIVEN), kept, stamps=False)


def test_unrelated_names_and_counts_are_refused(tmp_path):
    write_images(tmp_path, FRAMES, depth="depth/{}_cam2.png")
    (tmp_path / "color/2.png").unlink()
    with pytest.raises(InputError, match="cannot pair 11 colour with 12 depth"):
        open_input(tmp_path, GIVEN)


@pytest.mark.parametrize("from_windows", [False, True])
@pytest.mark.parametrize("name", INTRINSICS_FILES)
def test_intrinsics_files(tmp_path, name, from_windows):
    write_images(tmp_path, FRAMES[:1])
    (tmp_path / "settings.yaml").write_text("threads: 2")
    text = INTRINSICS_FILES[name]
    if from_windows:
        text = "\ufeff" + text.replace("\n", "\r\n\r\n").replace("  ", "\t") + "\r\n# été\r\n"
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(text.encode())
    sequence = open_input(tmp_path)
    assert sequence.camera == CAMERA
    assert "millimetres" in sequence.notes[0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no intrinsics"),
        ({"d435.yaml": ROS_CALIBRATION.replace("]", "")}, "no intrinsics: .*d435.yaml, line"),
        ({"K.txt": "1 2 3"}, "K.txt holds no intrinsics: expected a 3x3"),
        ({"K.txt": "500 0 63 0 500 47 0 0 1"}, "do not fit images of 64x48"),
        ({"K.txt": "0.8 1.1 0.5 0.5"}, "do not fit images of 64x48"),
        ({"K.txt": "nan 51 31 23"}, "do not fit images of 64x48"),
        ({"intrinsics.json": OPEN3D.replace("64", "128")}, "are for 128x48"),
        ({"intrinsics.json": OPEN3D[:-20]}, "intrinsics.json, line"),
        ({"K.txt": "60 60 32 24", "ost.yaml": ROS_CALIBRATION}, "different intrinsics"),
    ],
)
def test_intrinsics_are_never_guessed(tmp_path, files, cause):
    write_images(tmp_path, FRAMES[:1])
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        open_input(tmp_path)
    assert open_input(tmp_path, GIVEN).camera == CAMERA


def test_a_stated_depth_scale_is_used_unless_the_user_gives_one(tmp_path):
    write_images(tmp_path, FRAMES[:1], scale=4000)
    (tmp_path / "intrinsic.json").write_text(OPEN3D.replace("{", '{"depth_scale": 4000,'))
    assert_holds(open_input(tmp_path), FRAMES[:1], stamps=False)
    assert "is 4 m" in open_input(tmp_path, InputOptions(depth_scale=2000)).notes[0]


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (FRAMES[0].rgb, "colourised"),
        (FRAMES[0].rgb[..., 0], "8 bits"),
        (units(FRAMES[0].depth[::3, ::2]), "64x48 but depth is 32x16.*intrinsic_depth.txt"),
    ],
)
def test_unusable_depth_is_refused_with_the_reason(tmp_path, image, cause):
    write_images(tmp_path, FRAMES[:1])
    save(tmp_path / "depth/0.png", image)
    with pytest.raises(InputError, match=cause):
        open_input(tmp_path, GIVEN)


def test_replica(tmp_path):
    frames = make_frames(2, Camera(1, 1, 0, 0, 1200, 680))
    room = tmp_path / "room0"
    write_images(room, frames, "results/frame{:06}.jpg", "results/depth{:06}.png", scale=6553.5)
    poses = se3.exp(np.random.default_rng(0).normal(size=(2, 6)))
    np.savetxt(room / "traj.txt", poses.reshape(-1, 16))
    sequence = open_input(room)
    assert sequence.synthetic
    assert sequence.camera == Camera(600, 600, 599.5, 339.5, 1200, 680)
    np.testing.assert_allclose(sequence.read(1).depth, frames[1].depth, atol=1e-4)
    np.testing.assert_allclose(sequence.ground_truth.poses, poses)
    assert sequence.ground_truth.stamps[1] == sequence.read(1).stamp

    camera = {"w": 1200, "h": 680, "fx": 610, "fy": 600, "cx": 599.5, "cy": 339.5, "scale": 6553.5}
    (tmp_path / "cam_params.json").write_text(json.dumps({"camera": camera}))
    assert open_input(room).camera.fx == 610


@pytest.mark.parametrize("inner", ["", "frames"])
def test_scannet(tmp_path, inner):
    root = tmp_path / inner
    small = [replace(frame, depth=frame.depth[::2, ::2]) for frame in FRAMES]
    write_images(root, small, "color/{}.jpg")
    (root / "intrinsic").mkdir()
    (root / "pose").mkdir()
    for name, camera in ("color", CAMERA), ("depth", CAMERA.binned(2)):
        np.savetxt(
            root / f"intrinsic/intrinsic_{name}.txt", se3.compose(camera.matrix, np.zeros(3))
        )
        np.savetxt(root / f"intrinsic/extrinsic_{name}.txt", np.eye(4))
    for n in range(12):
        pose = np.full((4, 4), -np.inf) if n == 3 else se3.exp(np.array([n, 0, 0, 0, 0, 0.0]))
        np.savetxt(root / f"pose/{n}.txt", pose, fmt="%f")
    sequence = open_input(tmp_path)
    assert (len(sequence), sequence.camera, sequence.synthetic) == (12, CAMERA, False)
    enlarged = cv2.resize(small[10].depth, (64, 48), interpolation=cv2.INTER_NEAREST)
    np.testing.assert_array_equal(sequence.read(10).depth, enlarged)
    truth = sequence.ground_truth
    assert truth.poses[:, 0, 3].tolist() == [n for n in range(12) if n != 3]
    assert truth.stamps[9] == sequence.read(10).stamp
