import re
import struct
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from left_bags import (
    compress_messages,
    in_compressed_chunks,
    with_pending_log,
    write_parts,
    write_viewer_recording,
    zstd_camera,
    zstd_transport,
)
from recordings import CAMERA, MATRIX, START, BagBuilder, assert_holds, make_frames, write_images

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.images.image_messages import decode_color
from cbknn_slam_core.io.inputs import open_input

FRAMES = make_frames(24)
FEW = FRAMES[:3]


def whole_file(folder, kind):
    BagBuilder(kind).add_camera(FRAMES).write(folder)
    return next(folder.rglob("recording*.*"))


def assert_mostly_recovered(path, least):
    sequence = open_input(path)
    assert least <= len(sequence) < 24
    assert_holds(sequence, FRAMES[: len(sequence)])
    assert re.search(r"cut off.* s that are whole were read, .* MB were not", str(sequence.notes))


@pytest.mark.parametrize("tail", [b"", bytes(50_000)], ids=["cut", "zeros"])
@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_a_power_failure(tmp_path, kind, tail):
    path = whole_file(tmp_path, kind)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 2 // 3 // 4096 * 4096] + tail)
    if kind == "ros1":
        path = path.rename(tmp_path / "run.bag.active")
    assert_mostly_recovered(path, 13)
    assert_mostly_recovered(path.parent, 13)


def test_an_active_bag_whose_last_chunk_has_no_size_yet(tmp_path):
    data = whole_file(tmp_path, "ros1").read_bytes()[:-30_000]
    data = re.sub(rb"(?s)(index_pos=|size=).{8}", lambda m: m[1] + bytes(8), data, count=2)
    (tmp_path / "run.bag.active").write_bytes(data)
    assert_mostly_recovered(tmp_path / "run.bag.active", 22)


@pytest.mark.parametrize("method", ["mcap ZSTD", "mcap LZ4", "ros1 BZ2", "ros1 LZ4"])
def test_compressed_chunks_that_are_cut_off(tmp_path, method):
    kind, compression = method.split()
    path = in_compressed_chunks(whole_file(tmp_path, kind), compression)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert_mostly_recovered(path, 12)


def test_messages_that_are_still_in_sqlites_log(tmp_path):
    left = with_pending_log(whole_file(tmp_path, "sqlite3"), tmp_path / "take #2")
    before = {each: each.read_bytes() for each in left.iterdir()}
    assert_holds(open_input(left), FRAMES)
    assert {each: each.read_bytes() for each in left.iterdir()} == before


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_a_split_bag_without_its_metadata(tmp_path, kind):
    parts = write_parts(tmp_path, FRAMES, kind)
    sequence = open_input(parts[0].parent)
    assert_holds(sequence, FRAMES)
    np.testing.assert_array_equal(sequence.read(9).rgb, FRAMES[9].rgb)
    parts[1].unlink()
    sequence = open_input(parts[0].parent)
    assert_holds(sequence, FRAMES[:8] + FRAMES[16:])
    assert "1 of the bag's 3 files are missing" in sequence.notes


@pytest.mark.parametrize("kind", ["sqlite3", "mcap"])
def test_compressed_files_without_their_metadata(tmp_path, kind):
    *done, last = write_parts(tmp_path, FRAMES, kind)
    for part in done:
        part.with_name(f"{part.name}.zstd").write_bytes(zstandard.compress(part.read_bytes()))
        part.unlink()
    last.with_name(f"{last.name}.zstd").write_bytes(b"\x28\xb5")
    last.with_name(f"run_3{last.suffix}").touch()
    sequence = open_input(last.parent)
    assert_holds(sequence, FRAMES)
    assert "left out: cannot read the bag" in str(sequence.notes)


def test_compressed_messages_without_their_metadata(tmp_path):
    compress_messages(path := whole_file(tmp_path, "sqlite3"))
    assert_holds(open_input(path), FRAMES)


def test_separate_takes_are_not_joined(tmp_path):
    later = [replace(f, stamp=f.stamp + 60, depth_stamp=f.stamp + 60) for f in FEW]
    parts = write_parts(tmp_path, FEW + later, "mcap", count=2)
    with pytest.raises(InputError, match="2 bag files that are not one recording; name one"):
        open_input(parts[0].parent)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_recording_of_the_realsense_viewer(tmp_path, compressed):
    depth = np.full((48, 64), 12, "f4")
    depth[:, 31:34] = 0.25
    frames = [replace(frame, depth=depth) for frame in FEW]
    sequence = open_input(write_viewer_recording(tmp_path, frames, compressed))
    row = sequence.read(2).depth[24]
    assert sequence.camera == CAMERA and row.max() == 12
    assert np.flatnonzero(row == 0.25).mean() == pytest.approx(37, abs=0.6)


def test_the_zstd_transport(tmp_path):
    assert_holds(open_input(zstd_camera(FEW).write(tmp_path)), FEW)
    make, rgb = BagBuilder().compressed, FEW[0].rgb
    truly = zstd_transport(rgb[..., ::-1], "bgr8", zstandard.compress)
    np.testing.assert_array_equal(decode_color(make(truly, "zstd")), rgb)
    with pytest.raises(InputError, match="unpacks to more than"):
        decode_color(make(struct.pack("<I", 2) + truly[4:], "zstd"))
    with pytest.raises(InputError, match="outside the limit"):
        decode_color(make(struct.pack("<I", 9000) + truly[4:], "zstd"))


@pytest.mark.parametrize("encoding", ["mono16", "16UC1"])
def test_infrared_of_16_bits_serves_as_colour(tmp_path, encoding):
    bag, grey = BagBuilder(), FEW[0].rgb[..., 0]
    bag.add_depth("/camera/depth/image_rect_raw", FEW[:1])
    for topic, pixels in ("infra2", 255 - grey), ("infra1", grey):
        image = bag.image(pixels.astype("<u2") * 257, encoding)
        bag.add(f"/camera/{topic}/image_rect_raw", START, image)
    bag.add("/camera/infra1/camera_info", START, bag.info())
    np.testing.assert_array_equal(
        open_input(bag.write(tmp_path)).read(0).rgb, np.dstack([grey] * 3)
    )


@pytest.mark.parametrize("depth_is_undistorted", [False, True])
def test_aligned_depth_follows_its_own_camera_info(tmp_path, depth_is_undistorted):
    bag, lens = BagBuilder(), (0.3, 0, 0, 0, 0)
    bag.add_color("/camera/color/image_raw", FEW)
    bag.add_depth("/camera/depth/image_raw", FEW)
    bag.add("/camera/color/camera_info", START, bag.info(distortion=lens))
    own = bag.info() if depth_is_undistorted else bag.info(distortion=lens)
    bag.add("/camera/depth/camera_info", START, own)
    frame = open_input(bag.write(tmp_path)).read(0)
    assert np.allclose(frame.depth, FEW[0].depth) == depth_is_undistorted
    assert not np.array_equal(frame.rgb, FEW[0].rgb)


def test_a_bag_without_metadata_beside_other_folders(tmp_path):
    folder = write_parts(tmp_path, FRAMES, "mcap")[0].parent
    (folder / "results").mkdir()
    assert_holds(open_input(folder), FRAMES)
    (write_images(folder, FEW) / "K.txt").write_text(MATRIX)
    assert_holds(open_input(folder), FEW, stamps=False)


@pytest.mark.parametrize("kind", ["ros1", "mcap"])
def test_what_follows_damage_within_a_file_is_read(tmp_path, kind):
    frames = make_frames(210)  # in four chunks
    BagBuilder(kind).add_camera(frames).write(tmp_path)
    data = bytearray((path := next(tmp_path.rglob("recording*.*"))).read_bytes())
    data[1_500_000:1_540_000] = bytes(40_000)
    path.write_bytes(data)
    sequence = open_input(path)
    assert 130 < len(sequence) < 210
    stamps = [sequence.read(n).stamp for n in range(len(sequence))]
    assert stamps[-1] == pytest.approx(frames[-1].stamp, abs=1e-6)
    lost = float(re.search(r"damaged within: up to (\S+) s", str(sequence.notes))[1])
    assert lost == pytest.approx(np.diff(stamps).max(), abs=0.07)
