"""Keeps the map and its file in step, and never overwrites a different map."""

import os
import threading
from collections.abc import Callable, Hashable
from pathlib import Path

from cbknn_slam_core import Slam
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.atomic import make_writable_folder
from cbknn_slam_ros.control import copies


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
        """Where unattended saves go."""
        self._home_holds_this_map = self._needs_backup = False
        self._saved = changes()
        self._lock = threading.RLock()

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
        return self._write(self._path())

    def keep_up(self) -> str | None:
        """Save if the map has changed. A new `map_path` may be meant for loading: it is spared."""
        with self._lock:
            path = self._home
            if path is None and self._map_path() and not self._path().exists():
                path = self._path()
            if path is None or self._changes() == self._saved or self._empty():
                return None
            return self._write(path)

    def rescue(self) -> str | None:
        """After a failure the map may be half changed, so its last good file is kept too."""
        self._needs_backup = True
        return self.keep_up()

    def load(self) -> str:
        with self._lock:
            path = self._path()
            if not path.is_file():
                raise InputError(f"map_path: there is no map file at {path}")
            if path != self._home:
                self.keep_up()
            self._slam.load(path)
            self.generation += 1
            self._home, self._home_holds_this_map, self._saved = path, True, self._changes()
            self._needs_backup = True
            return f"loaded {path}"

    def reset(self) -> str:
        with self._lock:
            if self._slam.localization_only:
                raise InputError("in localisation mode the map stays: leave that mode first")
            self._slam.reset()
            self.generation += 1
            self._home_holds_this_map = False
            return "started a new map"

    def _write(self, path: Path) -> str:
        with self._lock:
            if self._empty():
                raise InputError("the map is empty: no frame has been tracked yet")
            note = ""
            same_map = path == self._home and self._home_holds_this_map
            if path.is_file() and (self._needs_backup or not same_map):
                copy = copies.back_up(path) if same_map else copies.set_aside(path)
                note = f"; the file that was there is kept as {copy}"
                # Once is enough, even if the save now fails and is tried again and again.
                self._home, self._home_holds_this_map = path, True
            self._needs_backup = False
            changes = self._changes()
            make_writable_folder(path.parent)
            self._slam.save(path)
            self._home, self._home_holds_this_map, self._saved = path, True, changes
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
