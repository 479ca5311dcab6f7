"""Keeps the map and its file in step, and never overwrites a different map."""

import os
import threading
from collections.abc import Callable, Hashable
from pathlib import Path

from cbknn_slam_core import Slam
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.atomic import make_writable_folder
from cbknn_slam_core.map.storage.zip_log import fingerprint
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
        self.diversion: str | None = None
        """Says where the map is being saved, if another map has taken `map_path`."""
        self._slam, self._map_path, self._changes = slam, map_path, changes
        self._home: Path | None = None
        """The file that this map is meant for."""
        self._own: int | None = None
        """The fingerprint of this map's file, as it was last saved or loaded."""
        self._superseded: int | None = None
        """The fingerprint of the file whose name a reset has given to this map."""
        self._needs_backup = False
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
        with self._lock:
            path = self._path()
            if self._empty():
                raise InputError("the map is empty: no frame has been tracked yet")
            with copies.saving_in(path.parent):
                done = self._write(path)
            self.diversion = None
            return done

    def keep_up(self) -> str | None:
        """Save if the map has changed, or its file has been replaced. Another map's file is left
        alone, since it may be meant for loading."""
        with self._lock:
            if self._empty() or not self._unsaved() or not (wanted := self._wanted()):
                return None
            with copies.saving_in(wanted.parent):
                path = wanted if self._may_write(wanted) else copies.free_name(wanted)
                done = self._write(path)
            if path != wanted:
                self.diversion = (
                    f"{wanted} holds another map, so this one is being saved as {path}: call "
                    "slam/load_map to switch to that map, or slam/save_map to take its name"
                )
            return done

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
            kept = self.keep_up() if self._home and not self._may_write(path) else None
            content = fingerprint(path)
            self._slam.load(path)
            self._begin(path, own=content)
            self._needs_backup = True
            return f"{kept}; loaded {path}" if kept else f"loaded {path}"

    def reset(self) -> str:
        """The running map is saved first, and the new one is meant for the present `map_path`."""
        with self._lock:
            if self._slam.localization_only:
                raise InputError("in localisation mode the map stays: leave that mode first")
            path = self._path() if self._map_path() else None
            kept = self.keep_up() if self._home else None
            self._slam.reset()
            self._begin(path, superseded=fingerprint(path) if path else None)
            return f"{kept}; started a new map" if kept else "started a new map"

    def _begin(
        self, home: Path | None, own: int | None = None, superseded: int | None = None
    ) -> None:
        self.generation += 1
        self._home, self._own, self._superseded = home, own, superseded
        self._saved, self.diversion = self._changes(), None

    def _unsaved(self) -> bool:
        if self._changes() != self._saved:
            return True
        mapping = not self._slam.localization_only
        return mapping and self._home is not None and not self._may_write(self._home)

    def _wanted(self) -> Path | None:
        """A map stays with its file. While another map has that, it follows `map_path`."""
        if self._home and fingerprint(self._home) in (None, self._own):
            return self._home
        return self._path() if self._map_path() else self._home

    def _may_write(self, path: Path) -> bool:
        content = fingerprint(path)
        return content is None or (path == self._home and content in (self._own, self._superseded))

    def _write(self, path: Path) -> str:
        note, content = "", fingerprint(path)
        same_map = path == self._home and content == self._own
        if content is not None and (self._needs_backup or not same_map):
            copy = copies.back_up(path) if same_map else copies.set_aside(path)
            note = f"; the file that was there is kept as {copy}"
            # Once is enough, even if the save now fails and is tried again and again.
            self._home, self._own = path, content
        self._needs_backup = False
        changes = self._changes()
        self._own = self._slam.save(path)
        self._home, self._superseded, self._saved = path, None, changes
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
