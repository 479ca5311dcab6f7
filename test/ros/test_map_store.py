"""No map is lost to a save that the user did not think of."""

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


@pytest.fixture
def session(tmp_path):
    sequence = demo_sequence()
    with Slam(sequence.camera, Config()) as slam:
        session = Session(slam, sequence, tmp_path / "map.cbknn")
        session.store.open(localization_only=False)
        yield session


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
    assert session.store.load() == f"loaded {other}"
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
