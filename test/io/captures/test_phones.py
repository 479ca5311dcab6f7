import json
import os
import struct
import subprocess
import sys
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from capture_layouts import turning, write_record3d, write_stray_scanner
from recordings import CAMERA, MATRIX, assert_holds, make_frames, write_images

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.files.yaml_file import MAX_JSON_BYTES
from cbknn_slam_core.io.images.intrinsics import parse_intrinsics
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.recording import InputOptions

FRAMES = [
    replace(frame, rgb=np.full_like(frame.rgb, (15 * n, 200, 40)))
    for n, frame in enumerate(make_frames(12))
]
SMALL_DEPTH = [replace(frame, depth=frame.depth[::2, ::2]) for frame in FRAMES]
POSES = turning(FRAMES, 1, se3.exp(np.r_[0, 0, 0, 2.5, 0.2, 0.3]))


def doubled(depth):
    return depth.repeat(2, 0).repeat(2, 1)


def test_record3d(tmp_path):
    sequence = open_input(write_record3d(tmp_path, SMALL_DEPTH, POSES))
    assert (len(sequence), sequence.camera) == (12, CAMERA)
    frame = sequence.read(10)
    np.testing.assert_array_equal(frame.depth, doubled(SMALL_DEPTH[10].depth))
    assert frame.stamp == pytest.approx(1 / 3, abs=1e-5)
    np.testing.assert_allclose(frame.T_odom_camera, POSES[10], atol=1e-6)
    np.testing.assert_allclose(sequence.sensors.up(frame.stamp), POSES[10, 1, :3], atol=1e-6)
    assert sequence.ground_truth is None


def test_record3d_metadata_that_is_long_and_has_only_a_rate(tmp_path):
    path = write_record3d(tmp_path, SMALL_DEPTH, POSES) / "metadata.json"
    metadata = json.loads(path.read_text()) | {"poses": [[0, 0, 0, 1, 0, 0, 0]] * 20_000}
    del metadata["frameTimestamps"]
    path.write_text(json.dumps(metadata))
    for options in None, InputOptions(parse_intrinsics(str(path))):
        frame = open_input(tmp_path, options).read(6)
        assert frame.stamp == pytest.approx(0.1) and frame.T_odom_camera is None


def test_aligned_depth_that_is_smaller_than_colour(tmp_path):
    (write_images(tmp_path, SMALL_DEPTH) / "K.txt").write_text(MATRIX)
    sequence = open_input(tmp_path)
    assert_holds(sequence, [replace(f, depth=doubled(f.depth)) for f in SMALL_DEPTH], stamps=False)
    assert "taken to show the same view" in str(sequence.notes)


@pytest.mark.parametrize("gravity", [1.0, 9.81])
def test_stray_scanner(tmp_path, gravity):
    sequence = open_input(write_stray_scanner(tmp_path, FRAMES, POSES, gravity))
    assert (len(sequence), sequence.camera, sequence.sensors.faults) == (12, CAMERA, [])
    for index in 9, 2, 11:
        frame, expected = sequence.read(index), doubled(SMALL_DEPTH[index].depth)
        expected[-2:] = 0
        np.testing.assert_allclose(frame.depth, expected, atol=1e-4)
        np.testing.assert_allclose(frame.rgb.mean((0, 1)), FRAMES[index].rgb[0, 0], atol=6)
        np.testing.assert_allclose(frame.T_odom_camera, POSES[index], atol=1e-6)
        assert frame.stamp == FRAMES[index].stamp
    first, last = (sequence.read(index) for index in (0, 11))
    turn = POSES[0, :3, :3].T @ POSES[11, :3, :3]
    np.testing.assert_allclose(first.R_gyro_camera.T @ last.R_gyro_camera, turn, atol=1e-3)
    np.testing.assert_allclose(last.acceleration, 9.81 * POSES[11, 1, :3], atol=0.05)


def test_stray_scanner_with_files_missing_or_changed(tmp_path):
    write_stray_scanner(tmp_path, FRAMES, POSES, gravity=-1)
    assert "imu.csv is not used" in open_input(tmp_path).sensors.faults[0]
    for name in "odometry.csv", "imu.csv", "depth/000003.png":
        (tmp_path / name).unlink()
    frame = open_input(tmp_path).read(5)
    assert frame.stamp == pytest.approx(6 / 60) and abs(frame.rgb[..., 0].mean() - 90) < 6
    video = tmp_path / "rgb.mp4"
    video.write_bytes(video.read_bytes()[:200])
    with pytest.raises(InputError, match=r"rgb\.mp4 is damaged"):
        open_input(tmp_path)


@pytest.mark.parametrize(
    ("files", "named", "text"),
    [
        (["scan.r3d"], "scan.r3d", "as 'EXR \\+ JPG'"),
        (["rgbd/0.jpg", "rgbd/0.depth"], "", "as 'EXR \\+ JPG'"),
        (["rgb/0.jpg", "depth/0.pfm", "depth/1.pfm"], "", r"no depth images in .*holds 2 \.pfm"),
        (["seq-01/0.color.png", "seq-01/0.depth.png"], "", "holds 1; name one, such as .*seq-01"),
        (["rgb/0.jpg", "depth/0.exr"], "rgb", "only a part of a recording; name /"),
        (["rgb/0.jpg", "depth/0.exr"], "rgb/0.jpg", "name the folder of the recording"),
        (["rgb/0.jpg", "depth.h5"], "", r"no depth images in .*holds 1 \.h5, rgb/"),
        (["seq-01.zip", "chess.png"], "", r"but seq-01\.zip; unpack"),
        (["scan.r3d"], "", "as 'EXR \\+ JPG'"),
        (["scan.oni"], "scan.oni", "export it to a bag, or to color/ and depth/"),
        (["scene_00_0000.png", "scene_00_0000.depth"], "", "TUM-compatible PNGs"),
        (["metadata.yaml"], "", r"no \.db3 or \.mcap file"),
    ],
)
def test_what_cannot_be_read_is_named_with_what_to_do(tmp_path, files, named, text):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=text):
        open_input(tmp_path / named)


def test_damaged_metadata_is_named(tmp_path):
    path = write_record3d(tmp_path, SMALL_DEPTH, POSES) / "metadata.json"
    path.write_text(path.read_text()[:-20])
    with pytest.raises(InputError, match=r"metadata\.json, line 1"):
        open_input(tmp_path)


def test_a_first_picture_that_the_video_hides_still_counts(tmp_path):
    video = write_stray_scanner(tmp_path, FRAMES, POSES) / "rgb.mp4"
    data = bytearray(video.read_bytes())
    ticks_a_second = struct.unpack_from(">I", data, data.rindex(b"mdhd") + 16)[0]
    struct.pack_into(">I", data, data.rindex(b"elst") + 16, ticks_a_second // 60)
    video.write_bytes(data)
    sequence = open_input(tmp_path)
    reds = [sequence.read(n).rgb[..., 0].mean() for n in range(12)]
    np.testing.assert_allclose(reds, 15 * np.arange(12), atol=6)


def encode(path, numbers, codec="libx265", step=1):
    """As the app does, with the first picture before the video's start."""
    with av.open(str(path), "w") as file:
        quiet = {"x265-params": "log-level=none:pools=none"} if codec == "libx265" else {}
        stream = file.add_stream(codec, 60, options=quiet)
        context = stream.codec_context
        context.width, context.height = CAMERA.width, CAMERA.height
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for rank, number in enumerate(numbers):
            picture = av.VideoFrame.from_ndarray(FRAMES[number].rgb, "rgb24")
            picture.pts = step * rank - 1
            file.mux(stream.encode(picture))
        file.mux(stream.encode())


def red(sequence, index):
    return sequence.read(index).rgb[..., 0].mean()


@pytest.mark.parametrize("step", [1, 4])
def test_hevc_whose_pictures_are_stored_out_of_order(tmp_path, step):
    encode(write_stray_scanner(tmp_path, FRAMES, POSES) / "rgb.mp4", range(12), step=step)
    sequence, order = open_input(tmp_path), np.r_[:12, 3, 3, 0]
    np.testing.assert_allclose([red(sequence, n) for n in order], 15 * order, atol=6)


def test_a_video_that_lost_a_picture_is_refused(tmp_path):
    encode(write_stray_scanner(tmp_path, FRAMES, POSES) / "rgb.mp4", range(1, 12))
    with pytest.raises(InputError, match="has 11 pictures for 12 frames"):
        open_input(tmp_path)


def test_a_damaged_picture_does_not_shift_the_later_ones(tmp_path):
    video = write_stray_scanner(tmp_path, FRAMES, POSES) / "rgb.mp4"
    encode(video, range(12), "mjpeg")
    with av.open(str(video), options={"ignore_editlist": "1"}) as file:
        start, size = [(packet.pos, packet.size) for packet in file.demux()][4]
    with video.open("r+b") as file:
        file.seek(start)
        file.write(bytes(size))
    sequence = open_input(tmp_path)
    with pytest.raises(InputError, match="picture 4 is damaged"):
        sequence.read(4)
    np.testing.assert_allclose([red(sequence, n) for n in (5, 11, 3)], [75, 165, 45], atol=6)


@pytest.mark.filterwarnings("error")
def test_an_absurd_acceleration_is_left_out(tmp_path):
    imu = write_stray_scanner(tmp_path, FRAMES, POSES) / "imu.csv"
    imu.write_text(imu.read_text() + f"{FRAMES[5].stamp + 0.001}, 1e308, 0, 0, 0, 0, 0\n")
    felt = open_input(tmp_path).read(5).acceleration
    np.testing.assert_allclose(felt, 9.81 * POSES[5, 1, :3], atol=0.05)


def test_an_unfinished_video_takes_one_line(tmp_path):
    os.truncate(write_stray_scanner(tmp_path, FRAMES, POSES) / "rgb.mp4", 200)
    command = [
        sys.executable,
        "-m",
        "cbknn_slam_core.cli.main",
        "run",
        tmp_path,
        "--out",
        tmp_path / "out",
    ]
    (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "never finished" in line


def test_a_preview_video_does_not_hide_the_images(tmp_path):
    (write_images(tmp_path, FRAMES, "rgb/{}.png") / "K.txt").write_text(MATRIX)
    (tmp_path / "rgb.mp4").touch()
    assert_holds(open_input(tmp_path), FRAMES, stamps=False)


def test_metadata_that_was_edited_keeps_its_poses(tmp_path):
    path = write_record3d(tmp_path, SMALL_DEPTH, POSES) / "metadata.json"
    path.write_text(f"// the kitchen\n{path.read_text()[:-1]},}}")
    np.testing.assert_allclose(open_input(tmp_path).read(10).T_odom_camera, POSES[10], atol=1e-6)


def test_metadata_over_the_limit_is_refused(tmp_path):
    os.truncate(write_record3d(tmp_path, SMALL_DEPTH, POSES) / "metadata.json", MAX_JSON_BYTES + 1)
    with pytest.raises(InputError, match=r"metadata\.json is larger than the limit"):
        open_input(tmp_path)


def test_a_video_over_the_limit_is_refused(tmp_path):
    path = write_stray_scanner(tmp_path, FRAMES, POSES) / "rgb.mp4"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"jpeg"), 60, (8208, 16))
    video.write(np.zeros((16, 8208, 3), np.uint8))
    video.release()
    with pytest.raises(InputError, match=r"rgb\.mp4: .*8192"):
        open_input(tmp_path)
