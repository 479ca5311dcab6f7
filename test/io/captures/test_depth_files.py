"""Depth as arrays, in unknown units, and from a camera of its own."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from capture_layouts import npy_heading, save_array
from recordings import (
    MATRIX,
    BagBuilder,
    assert_holds,
    make_frames,
    save,
    units,
    write_images,
    write_tum,
)
from small_runs import SMALL, demo

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.images.depth_unit import DepthUnit
from cbknn_slam_core.io.images.intrinsics import read_intrinsics
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.recording import InputOptions

FRAMES = make_frames(2)


@pytest.fixture
def folder(tmp_path):
    """Its PNG depth is only a preview, as beside many an array."""
    write_images(tmp_path, FRAMES, scale=10)
    (tmp_path / "K.txt").write_text(MATRIX)
    return tmp_path


@pytest.mark.parametrize(
    ("suffix", "stored", "channels"),
    [
        ("exr", lambda d: d, ("Y",)),
        ("exr", lambda d: np.where(d > 0, d, np.inf).astype("f4"), ("View.Depth.Z", "A", "R")),
        ("npy", lambda d: np.where(d > 0, d, np.nan).astype(">f8"), ()),
        ("npy", lambda d: np.asfortranarray(units(d))[..., None], ()),
        ("npz", lambda d: units(d).astype(int)[None], ()),
    ],
)
def test_depth_as_arrays(folder, suffix, stored, channels):
    for n, frame in enumerate(FRAMES):
        save_array(folder / f"depth/{n}.{suffix}", stored(frame.depth), channels)
    assert_holds(open_input(folder), FRAMES, stamps=False)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: np.save(path, np.full((2, 2), Trap())), "objects or text"),
        (lambda path: path.write_bytes(pickle.dumps(Trap())), r"not a \.npy file"),
        (lambda path: path.write_bytes(npy_heading((9000, 9000))), "outside the limit"),
        (lambda path: path.write_bytes(npy_heading((9, 48, 64))), "one .* array a file"),
    ],
)
def test_unsafe_arrays_are_refused(folder, write, cause):
    for n in 0, 1:
        write(folder / f"depth/{n}.npy")
    with pytest.raises(InputError, match=cause):
        open_input(folder)


def test_an_exr_over_the_limit_is_refused(folder):
    for n in 0, 1:
        save_array(folder / f"depth/{n}.exr", np.ones((1, 8193), "f4"))
    with pytest.raises(InputError, match="outside the limit"):
        open_input(folder)


def spread(near, far):
    ramp = np.geomspace(near, far, 64, dtype="f4") * np.ones((48, 1), "f4")
    return [replace(frame, depth=np.round(ramp, 3)) for frame in FRAMES]


@pytest.mark.parametrize("reach", [(0.5, 2.5), (0.9, 6)])
@pytest.mark.parametrize("true_unit", [1000, 5000])
def test_an_assumed_unit_that_is_five_times_off_is_refused(tmp_path, true_unit, reach):
    frames = spread(*reach)
    if true_unit == 1000:
        write_tum(tmp_path, [replace(frame, depth=frame.depth / 5) for frame in frames])
    else:
        write_images(tmp_path, frames, scale=5000)
    (tmp_path / "K.txt").write_text(MATRIX)
    with pytest.raises(InputError, match=f"unlikely; give --depth-scale {true_unit} if"):
        open_input(tmp_path)
    assert_holds(open_input(tmp_path, InputOptions(depth_scale=true_unit)), frames, stamps=False)


@pytest.mark.parametrize("reach", [(0.07, 0.3), (0.3, 1), (3.9, 4.2), (1.2, 20)])
def test_millimetres_from_a_d405_to_a_hall_are_taken(folder, reach):
    assert_holds(open_input(write_images(folder, spread(*reach))), spread(*reach), stamps=False)


@pytest.mark.parametrize("unit", [100, 1000])
def test_floats_that_are_not_metres_are_refused(folder, unit):
    for n in 0, 1:
        save_array(folder / f"depth/{n}.npy", unit * FRAMES[n].depth)
    with pytest.raises(InputError, match=f"give --depth-scale {unit} if it is 2 m"):
        open_input(folder)


@pytest.mark.parametrize("sky", [np.float16(65504), np.float32(1e10)])
def test_a_renderers_sky_is_no_distance(folder, sky):
    depth = np.full((48, 64), sky)
    depth[40:] = 2
    for n in 0, 1:
        save_array(folder / f"depth/{n}.exr", depth)
    assert np.unique(open_input(folder).read(0).depth).tolist() == [0, 2]


def orb_slam_settings(folder, factor):
    pinhole = "Camera.fx: 50\nCamera.fy: 51\nCamera.cx: 31.5\nCamera.cy: 23.25\n"
    (folder / "orb.yaml").write_text(f"{pinhole}DepthMapFactor: {factor}\n")
    return InputOptions(read_intrinsics(folder / "orb.yaml"))


@pytest.mark.parametrize(("factor", "true_unit"), [(1, 1000), (5000, 1)])
def test_a_files_unit_that_is_for_other_depth_is_refused(folder, factor, true_unit):
    for n, frame in enumerate(FRAMES):
        save_array(folder / f"depth/{n}.npy", frame.depth if true_unit == 1 else units(frame.depth))
    with pytest.raises(InputError, match=rf"orb\.yaml: .* --depth-scale {true_unit} if it is 2 m"):
        open_input(folder, orb_slam_settings(folder, factor))


@pytest.mark.parametrize(("encoding", "stored"), [("16UC1", 4), ("32FC1", 1)])
def test_a_files_unit_holds_for_a_bags_integers(tmp_path, encoding, stored):
    bag = BagBuilder()
    bag.add_color("/color", FRAMES)
    frames = [replace(frame, depth=stored * frame.depth) for frame in FRAMES]
    bag.add_depth("/depth", frames, encoding=encoding)
    assert_holds(open_input(bag.write(tmp_path), orb_slam_settings(tmp_path, 4000)), FRAMES)


@pytest.mark.parametrize("already_aligned", [False, True])
def test_depth_of_the_colours_size_with_intrinsics_of_its_own(tmp_path, already_aligned):
    wide, room = replace(SMALL, fx=0.63 * SMALL.fx, fy=0.63 * SMALL.fy), demo().scene
    poses = demo().ground_truth.poses[::40][:5]
    for n, T in enumerate(poses):
        save(tmp_path / f"rgb/{n}.png", room.view(SMALL, T).rgb)
        depth = room.view(SMALL if already_aligned else wide, T).depth
        save(tmp_path / f"depth/{n}.png", units(depth))
    for name, camera in ("color", SMALL), ("depth", wide):
        np.savetxt(tmp_path / f"intrinsic_{name}.txt", camera.matrix)
    errors = cv2.absdiff(open_input(tmp_path).read(1).depth, room.view(SMALL, poses[1]).depth)
    assert np.percentile(errors, 90) < (0.001 if already_aligned else 0.03)


def test_a_distance_that_rounds_to_whole_metres_has_no_point():
    assert DepthUnit(1000).vouch_for(np.full(9, 1.0004)).endswith("distance is 1 m")
    assert DepthUnit(1000).vouch_for(np.full(9, 0.9999)).endswith("distance is 1 m")
