import numpy as np
import pytest
from recordings import CAMERA, MATRIX, START, assert_holds, make_frames, save, units, write_tum

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.files.trajectory_file import read_trajectory, write_trajectory
from cbknn_slam_core.io.inputs import open_input

FRAMES = make_frames()
AS_PEOPLE_SAVE = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas": lambda text: text.replace(" ", ","),
    "blank lines": lambda text: text.replace("\n", "  \n\n"),
    "comments": lambda text: text.replace("\n", " # café\n# another\n"),
    "unsorted": lambda text: "\n".join(text.splitlines()[::-1]),
    "repeated": lambda text: text + text,
    "backslashes": lambda text: text.replace("/", "\\"),
}


@pytest.fixture
def folder(tmp_path):
    folder = write_tum(tmp_path / "mon bureau à [côté]", FRAMES)
    (folder / "intrinsics.txt").write_text(MATRIX)
    rows = [f"{frame.stamp:.6f} {n} 0 0 0 0 0 1\n" for n, frame in enumerate(FRAMES)]
    (folder / "groundtruth.txt").write_text("".join(rows))
    return folder


@pytest.mark.parametrize("change", AS_PEOPLE_SAVE.values(), ids=AS_PEOPLE_SAVE)
def test_files_as_people_save_them(folder, change):
    for name in ("rgb.txt", "depth.txt", "groundtruth.txt"):
        (folder / name).write_bytes(change((folder / name).read_text()).encode())
    sequence = open_input(folder)
    assert_holds(sequence, FRAMES)
    assert sequence.camera == CAMERA
    assert sequence.ground_truth.poses[:, 0, 3].tolist() == [0, 1, 2, 3]


def test_image_names_with_spaces_and_accents(folder):
    (folder / "rgb").rename(folder / "vidéo#1, rgb")
    text = (folder / "rgb.txt").read_text().replace("rgb/", "vidéo#1, rgb/")
    (folder / "rgb.txt").write_text(text, encoding="utf-8")
    assert_holds(open_input(folder), FRAMES)


@pytest.mark.parametrize(
    ("name", "fx"),
    [("rgbd_dataset_freiburg1_xyz", 517.3), ("fr2_desk", 520.9), ("freiburg3_office", 535.4)],
)
def test_freiburg_cameras_are_known_by_name(tmp_path, monkeypatch, name, fx):
    monkeypatch.chdir(write_tum(tmp_path / name, make_frames(1, Camera(1, 1, 0, 0, 640, 480))))
    sequence = open_input(".")
    assert sequence.camera.fx == fx and "--depth-scale" not in str(sequence.notes)


def test_another_camera_in_this_layout_is_told_that_its_depth_unit_was_assumed(folder):
    assert "for mm give --depth-scale 1000" in open_input(folder).notes[1]


def test_resized_freiburg_images_need_intrinsics(tmp_path):
    with pytest.raises(InputError, match=r"64x48.*640x480; give --intrinsics"):
        open_input(write_tum(tmp_path / "rgbd_dataset_freiburg1_half", FRAMES))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "depth.txt is missing"),
        (b"# nothing\n", "depth.txt lists no images"),
        (b"1.0 a.png\nnan b.png\n", "depth.txt, line 2"),
        (b"1305031452,791720 a.png\n", "depth.txt, line 1"),
        ("1.0 a.png".encode("utf-16"), "not UTF-8"),
        (b"7.0 a.png\n", "s apart"),
        (f"{START} a.png\n".encode(), "'a.png', are missing"),
    ],
)
def test_a_bad_index_is_refused_with_its_cause(folder, content, cause):
    (folder / "depth.txt").unlink()
    (folder / "depth").rename(folder / "elsewhere")  # or the images would be paired by name
    if content:
        (folder / "depth.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_input(folder)


def test_a_bad_line_in_an_index_that_is_in_use_is_refused(folder):
    (folder / "depth.txt").write_text((folder / "depth.txt").read_text() + "oops\n")
    with pytest.raises(InputError, match=r"depth\.txt, line 6"):
        open_input(folder)


@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b"1 2 3\n", b"1 0 0 0 0 0 0 0\n"])
def test_broken_ground_truth_is_only_noted(folder, content):
    (folder / "groundtruth.txt").write_bytes(content)
    sequence = open_input(folder)
    assert_holds(sequence, FRAMES)
    assert sequence.ground_truth is None
    assert "ground truth ignored" in sequence.notes[-1]


def test_a_first_pair_of_another_size_does_not_decide_for_all(folder):
    save(min((folder / "rgb").iterdir()), FRAMES[0].rgb[::2, ::2])
    save(min((folder / "depth").iterdir()), units(FRAMES[0].depth[::2, ::2]))
    sequence = open_input(folder)
    assert sequence.camera == CAMERA
    with pytest.raises(InputError, match="32x24"):
        sequence.read(0)


def test_trajectories_survive_a_round_trip(tmp_path):
    poses = se3.exp(np.random.default_rng(0).normal(size=(20, 6)))
    write_trajectory(tmp_path / "poses.txt", Trajectory(START + np.arange(20), poses))
    trajectory = read_trajectory(tmp_path / "poses.txt")
    np.testing.assert_allclose(trajectory.poses, poses, atol=1e-6)
    np.testing.assert_array_equal(trajectory.stamps, START + np.arange(20))


def test_fr1_desk(data_dir):
    sequence = open_input(data_dir / "rgbd_dataset_freiburg1_desk")
    assert len(sequence) == 596
    assert sequence.camera == Camera(517.3, 516.5, 318.6, 255.3, 640, 480)
    assert 0.8 < np.median(sequence.read(0).depth) < 1.6
