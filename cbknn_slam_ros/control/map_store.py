"""Keeps the map and its file in step, and never overwrites a different map."""

import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from cbknn_slam_core import Slam
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.atomic import make_writable_folder
from cbknn_slam_core.map.storage.zip_log import fingerprint
from cbknn_slam_ros.control import copies


@dataclass(frozen=True)
class _File:
    """A file as it was at some time."""

    path: Path
    fingerprint: int

    @classmethod
    def at(cls, path: Path) -> "_File | None":
        return None if (found := fingerprint(path)) is None else cls(path, found)


class MapStore:
    """`load` and `reset` are for the tracking thread, the others for any.

    Each raises InputError or OSError with the reason, or says what it did.
    """

    def __init__(
        self, slam: Slam, map_path: Callable[[], str], changes: Callable[[], Hashable]
    ) -> None:
        """`changes` gives another value whenever there is something new to save."""
        self.generation = 0
        """Counts the times that the map was replaced."""
        self._slam, self._map_path, self._changes = slam, map_path, changes
        self._home: Path | None = None
        """The name that this map is meant to have."""
        self._file: _File | None = None
        """What it was last saved to, or loaded from."""
        self._superseded: _File | None = None
        """The file whose name a reset has given to this map."""
        self._needs_backup = False
        self._saved = self._as_begun = changes()
        self._lock = threading.RLock()

    @property
    def diversion(self) -> str | None:
        """Says where the map is being saved, if another map has taken its name."""
        home, file = self._home, self._file
        if file is None or file.path == home:
            return None
        return (
            f"{home} holds another map, so this one is being saved as {file.path}: call "
            "slam/load_map to switch to that map, or slam/save_map to take its name"
        )

    def open(self, localization_only: bool) -> str:
        if not self._map_path() and not localization_only:
            return "map_path is not set, so the map will not be saved"
        path = self._path()
        if not localization_only:
            make_writable_folder(path.parent)
        if localization_only or path.exists():
            return self.load()
        self._home = path
        return f"starting a new map, to be saved as {path}"

    def save(self) -> str:
        with self._lock:
            path = self._path()
            if self._empty():
                raise InputError("the map is empty: no frame has been tracked yet")
            with copies.saving_in(path.parent):
                return self._write(path, home=path)

    def keep_up(self) -> str | None:
        """Save what would otherwise be lost. Until its first save, a map whose name is another's
        follows `map_path`, which may be set just after a reset."""
        with self._lock:
            follows = self._file is None and self._home is not None and self._home.exists()
            return self._keep(None if follows and self._map_path() else self._home)

    def rescue(self) -> str | None:
        """After a failure the map may be half changed, so its last good file is kept too."""
        self._needs_backup = True
        return self.keep_up()

    def load(self) -> str:
        """The running map is saved first, unless this goes back to its own last save, or to the
        map from before a reset."""
        with self._lock:
            path = self._path()
            if not path.is_file():
                raise InputError(f"map_path: there is no map file at {path}")
            kept = None if self._may_write(path) else self._keep(self._home)
            file = _File.at(path)
            self._slam.load(path)
            self._begin(path, file=file)
            self._needs_backup = True
            return f"{kept}; loaded {path}" if kept else f"loaded {path}"

    def reset(self) -> str:
        """The running map is saved first, and the new one is meant for the present `map_path`."""
        with self._lock:
            if self._slam.localization_only:
                raise InputError("in localisation mode the map stays: leave that mode first")
            path = self._path() if self._map_path() else None
            kept = self._keep(self._home)
            self._slam.reset()
            self._begin(path, superseded=_File.at(path) if path else None)
            return f"{kept}; started a new map" if kept else "started a new map"

    def _begin(
        self, home: Path | None, file: _File | None = None, superseded: _File | None = None
    ) -> None:
        self.generation += 1
        self._file, self._home, self._superseded = file, home, superseded
        self._saved = self._as_begun = self._changes()

    def _keep(self, home: Path | None) -> str | None:
        """Under the name `home`. If there is none, or it cannot be written, under `map_path`."""
        if self._empty() or not self._at_risk():
            return None
        if home:
            try:
                return self._write_at_or_beside(home)
            except (InputError, OSError):
                if not self._map_path() or self._path().parent == home.parent:
                    raise
        return self._write_at_or_beside(self._path()) if self._map_path() else None

    def _at_risk(self) -> bool:
        """Whether something was mapped here that no file holds, or that a restart would miss."""
        if self._changes() != self._saved:
            return True
        if self._saved == self._as_begun or not (self._file and self._home):
            return False
        return _File.at(self._file.path) != self._file or not self._home.exists()

    def _write_at_or_beside(self, home: Path) -> str:
        """Another map's file is left alone, since it may be meant for loading."""
        with copies.saving_in(home.parent):
            names = [home, self._file.path] if self._file and home == self._home else [home]
            path = next(filter(self._may_write, names), None) or copies.free_name(home)
            return self._write(path, home)

    def _may_write(self, path: Path) -> bool:
        return _File.at(path) in (None, self._file, self._superseded)

    def _write(self, path: Path, home: Path) -> str:
        note, there = "", _File.at(path)
        same_map = there == self._file
        if there and (self._needs_backup or not same_map):
            copy = copies.back_up(path) if same_map else copies.set_aside(path)
            note = f"; the file that was there is kept as {copy}"
            # Once is enough, even if the save now fails and is tried again and again.
            self._home, self._file = home, there
        self._needs_backup = False
        changes = self._changes()
        file = _File(path, self._slam.save(path))
        self._home, self._file, self._superseded, self._saved = home, file, None, changes
        return f"saved {path}{note}"

    def _path(self) -> Path:
        if not self._map_path():
            raise InputError("the parameter map_path is not set")
        path = Path(os.path.realpath(os.path.expanduser(self._map_path())))  # noqa: PTH111
        if path.is_dir():
            raise InputError(f"map_path is a folder: name a file, such as {path / 'map.cbknn'}")
        return path

    def _empty(self) -> bool:
        return self._slam.statistics().keyframes == 0
