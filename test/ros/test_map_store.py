"""No map is lost to a save that the user did not think of."""

import os
import shutil
import threading
from zipfile import ZipFile

import pytest

from cbknn_slam_core import Config, Slam
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.synthetic.rooms import demo_sequence
from cbknn_slam_ros.control import copies
from cbknn_slam_ros.control.map_store import MapStore


class Session:
    def __init__(self, slam, sequence, path):
        self.slam, self.sequence, self.path, self.frames = slam, sequence, path, 0
        self.store = MapStore(slam, lambda: str(self.path), lambda: self.frames)

    def track(self):
        for _ in range(8):
            self.slam.process(self.sequence.read(self.frames))
            self.frames += 1


def sessions(tmp_path):
    sequence = demo_sequence()
    with Slam(sequence.camera, Config()) as slam:
        session = Session(slam, sequence, tmp_path / "map.cbknn")
        session.store.open(localization_only=False)
        yield session


session = pytest.fixture(sessions, name="session")


@pytest.fixture
def other(tmp_path):
    """A second robot with the same map_path, in another place."""
    for session in sessions(tmp_path):
        session.frames = 100
        yield session


def first_stamps(folder):
    """Which map each file holds, told by the frame that began it."""
    found = {}
    for path in folder.glob("*.cbknn"):
        with Slam(demo_sequence().camera) as slam:
            slam.load(path)
            stamps = demo_sequence().ground_truth.stamps
            found[path.stem] = int(abs(stamps - slam.keyframe_trajectory().stamps[0]).argmin())
    return found


def test_only_a_changed_map_is_saved_unasked(session):
    assert session.store.keep_up() is None
    with pytest.raises(InputError, match="the map is empty"):
        session.store.save()
    session.track()
    assert session.store.keep_up() == f"saved {session.path}"
    assert session.store.keep_up() is None


def test_the_map_from_before_a_reset_is_kept(session):
    session.track()
    session.store.save()
    old = session.path.read_bytes()
    session.store.reset()
    assert session.store.keep_up() is None
    session.track()
    aside = session.path.with_name("map.1.cbknn")
    assert session.store.keep_up().endswith(f"is kept as {aside}")
    assert aside.read_bytes() == old != session.path.read_bytes()


def test_a_save_after_a_failure_keeps_the_last_good_file(session):
    session.track()
    session.store.save()
    good = session.path.read_bytes()
    session.track()
    session.store.rescue()
    backup = session.path.with_name("map.backup-1.cbknn")
    assert backup.read_bytes() == good != session.path.read_bytes()


def test_a_loaded_file_is_kept_at_the_first_save_only(session):
    session.track()
    session.store.save()
    loaded = session.path.read_bytes()
    session.store.load()
    for _ in range(2):
        session.track()
        assert session.store.keep_up()
    backup = session.path.with_name("map.backup-1.cbknn")
    assert set(session.path.parent.iterdir()) == {session.path, backup}
    assert backup.read_bytes() == loaded != session.path.read_bytes()


def test_backups_are_bounded_and_the_one_before_thinning_stays(tmp_path):
    path, others = (
        tmp_path / "a[1].cbknn",
        [tmp_path / "a[1].1.cbknn", tmp_path / "b.backup-1.cbknn"],
    )
    for other in others:
        other.touch()
    path.write_bytes(b"no map" * 999)
    copies.back_up(path)
    for size in (90, *range(40, 50)):
        path.write_bytes(bytes(9000 - 100 * size))  # as if replaced by later saves
        with ZipFile(path, "a") as archive:
            archive.writestr("gaussians", bytes(size))
        copies.back_up(path)
    backups = set(tmp_path.iterdir()) - {path, *others}
    assert sorted(len(ZipFile(backup).read("gaussians")) for backup in backups) == [47, 48, 49, 90]
    assert all(other.exists() for other in others)


def test_a_path_set_for_loading_is_not_saved_over(session):
    session.track()
    first, other = session.path, session.path.with_name("other.cbknn")
    session.slam.save(other)
    content = other.read_bytes()
    session.path = other
    session.track()
    assert session.store.load() == f"saved {first}; loaded {other}"
    assert other.read_bytes() == content
    assert first.exists()  # the running map, saved before it was replaced


def test_a_damaged_file_is_refused_and_left_alone(session):
    session.path.write_bytes(b"half a map")
    with pytest.raises(InputError):
        session.store.open(localization_only=False)
    assert session.path.read_bytes() == b"half a map"


def test_localising_needs_a_file_and_a_folder_is_none(session):
    with pytest.raises(InputError, match="no map file at"):
        session.store.open(localization_only=True)
    session.path = session.path.parent
    with pytest.raises(InputError, match="is a folder"):
        session.store.open(localization_only=False)


@pytest.mark.parametrize("moved", [False, True], ids=["copied", "moved"])
@pytest.mark.parametrize("parked", [False, True], ids=["driving", "parked"])
def test_a_map_that_is_put_at_the_path_stays_there(session, other, tmp_path, moved, parked):
    session.track()
    session.store.keep_up()
    other.track()
    other.slam.save(source := tmp_path / "source")
    content = source.read_bytes()
    source.replace(session.path) if moved else session.path.write_bytes(content)
    for _ in range(3):
        if not parked:
            session.track()
        session.store.keep_up()
    assert session.path.read_bytes() == content
    assert first_stamps(tmp_path) == {"map": 100, "map.1": 0}
    assert f"being saved as {tmp_path / 'map.1.cbknn'}" in session.store.diversion
    session.store.save()
    assert first_stamps(tmp_path) == {"map": 0, "map.1": 0, "map.2": 100}
    assert session.store.diversion is None


def test_loading_a_map_that_was_put_at_the_path_keeps_the_running_one(session, other, tmp_path):
    session.track()
    session.store.keep_up()
    other.track()
    other.slam.save(session.path)
    session.store.load()
    assert first_stamps(tmp_path) == {"map": 100, "map.1": 0}


def test_a_copy_that_is_under_way_is_left_alone(session):
    session.track()
    session.store.keep_up()
    session.path.write_bytes(half := session.path.read_bytes()[:5000])
    assert session.store.keep_up() == f"saved {session.path.with_name('map.1.cbknn')}"
    assert session.path.read_bytes() == half


def test_two_robots_that_save_at_once_keep_a_file_each(session, other, tmp_path):
    for _ in range(3):
        session.track(), other.track()
        saves = [threading.Thread(target=each.store.keep_up) for each in (session, other)]
        for step in threading.Thread.start, threading.Thread.join:
            list(map(step, saves))
    found = first_stamps(tmp_path)
    assert sorted(found) == ["map", "map.1"] and sorted(found.values()) == [0, 100]


def test_a_file_that_was_touched_or_restored_is_still_its_own(session):
    session.track()
    session.store.keep_up()
    content = session.path.read_bytes()
    session.path.unlink()
    session.path.write_bytes(content)
    os.utime(session.path, (1, 1))
    session.track()
    assert session.store.keep_up() == f"saved {session.path}"


@pytest.mark.parametrize("saved", [False, True], ids=["unsaved", "saved"])
@pytest.mark.parametrize("reset_first", [False, True], ids=["path first", "reset first"])
def test_each_floor_gets_its_own_file(session, tmp_path, saved, reset_first):
    session.track()
    if saved:
        session.store.save()
    if reset_first:
        session.store.reset()
    session.path = tmp_path / "floor2.cbknn"
    if not reset_first:
        session.store.reset()
    session.frames = 100
    session.track()
    session.store.keep_up()
    assert first_stamps(tmp_path) == {"map": 0, "floor2": 100}


def test_loading_after_a_reset_brings_the_old_map_back(session, tmp_path):
    session.track()
    session.store.reset()
    session.frames = 100
    session.track()
    assert session.store.load() == f"loaded {session.path}"
    assert first_stamps(tmp_path) == {"map": 0}


def test_a_map_that_arrives_just_after_a_save_stays(session, other, tmp_path, monkeypatch):
    session.track(), other.track()
    save = session.slam.save
    monkeypatch.setattr(session.slam, "save", lambda path: (save(path), other.slam.save(path))[0])
    session.store.keep_up()
    monkeypatch.undo()
    session.store.keep_up()
    assert first_stamps(tmp_path) == {"map": 100, "map.1": 0}


@pytest.mark.parametrize(
    ("service", "files"),
    [("reset", {"map": 0}), ("load", {"map": 100, "map.1": 0})],
)
def test_a_map_that_began_without_a_path_is_saved_before_it_is_replaced(
    session, other, tmp_path, service, files
):
    paths = [""]
    store = MapStore(session.slam, lambda: paths[-1], lambda: session.frames)
    store.open(localization_only=False)
    session.track()
    if service == "load":
        other.track()
        other.store.save()
    paths.append(str(session.path))
    getattr(store, service)()
    assert first_stamps(tmp_path) == files


@pytest.mark.parametrize("localising", [False, True])
def test_a_deleted_file_is_written_again(session, tmp_path, localising):
    session.track()
    session.store.save()
    session.slam.localization_only = localising
    session.path.unlink()
    session.store.keep_up()
    assert first_stamps(tmp_path) == {"map": 0}


def test_a_diverted_map_takes_no_other_floors_name_and_returns_to_its_own(session, other, tmp_path):
    session.track(), other.track()
    session.store.save()
    other.slam.save(first := session.path)
    session.path = tmp_path / "floor2.cbknn"
    session.store.keep_up()
    assert first_stamps(tmp_path) == {"map": 100, "map.1": 0}
    first.unlink()
    session.store.keep_up()
    assert first_stamps(tmp_path) == {"map": 0, "map.1": 0} and session.store.diversion is None


def test_a_robot_that_added_nothing_leaves_no_copy(session, other, tmp_path):
    session.track()
    session.store.save()
    other.store.load()
    session.track()
    session.store.keep_up()
    assert other.store.keep_up() is None and first_stamps(tmp_path) == {"map": 0}


def test_a_new_path_rescues_a_map_whose_disk_has_gone(session, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    first, session.path = session.path, disk / "map.cbknn"
    session.track()
    session.store.save()
    shutil.rmtree(disk)
    disk.touch()  # so that not even root can make the folder again
    with pytest.raises(OSError):
        session.store.keep_up()
    session.path = first
    assert session.store.keep_up() == f"saved {first}"
