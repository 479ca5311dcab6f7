"""An sqlite3 bag that is shorter than its header says, or whose end is still in its log."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from cbknn_slam_core.io.bag.recovery.scanned import Message, ScannedFile

_MESSAGES = "SELECT topic_id, timestamp, data FROM messages WHERE id = ?"
_MAX_BAD_ROWS = 100


def write_ahead_log(path: Path) -> Path | None:
    log = path.with_name(f"{path.name}-wal")
    return log if log.is_file() and log.stat().st_size else None


class SqliteFile(ScannedFile):
    def __init__(self, path: Path) -> None:
        # Without locks and shared memory, a log is read with nothing written beside the bag.
        manner = "mode=ro&vfs=unix-none" if write_ahead_log(path) else "immutable=1"
        address = f"{path.absolute().as_uri()}?{manner}"
        self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
        super().__init__(path)

    def close(self) -> None:
        self._database.close()

    def _scan(self) -> Iterator[tuple[int, list[Message]]]:
        run = self._database.execute
        run("PRAGMA writable_schema = ON")  # which also makes it accept a file that ends early
        run("PRAGMA locking_mode = EXCLUSIVE")
        for id, name, kind in run("SELECT id, name, type FROM topics"):
            self._topics[int(id)] = str(name), str(kind)
        # Row by row, since a query for all would end at the first lost page.
        row = last = 0
        while (row := row + 1) - last <= _MAX_BAD_ROWS:
            try:
                messages = self._read(row)
            except (sqlite3.DatabaseError, TypeError, ValueError):
                continue
            if messages:
                last, self.whole = row, min(self.whole + len(messages[0][2]), self.size)
                yield row, messages

    def _read(self, block: int) -> list[Message]:
        rows = self._database.execute(_MESSAGES, (block,))
        return [(int(id), int(time), bytes(memoryview(data))) for id, time, data in rows]
