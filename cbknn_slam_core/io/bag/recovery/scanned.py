"""A bag file without its index, which one pass through it makes again."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

Message = tuple[int, int, bytes]
"""The connection's id, the time of recording in nanoseconds, and the serialised message."""


class Connection(NamedTuple):
    id: int
    topic: str
    msgtype: str
    msgcount: int


class ScannedFile(ABC):
    """Offers what rosbags' readers do. A block is one message, or one compressed chunk of them."""

    def __init__(self, path: Path) -> None:
        self.size = path.stat().st_size
        self.whole = 0
        """The bytes that were read before the damage."""
        self._topics: dict[int, tuple[str, str]] = {}
        self._index: list[tuple[int, int, int, int]] = []
        with suppress(Exception):  # whatever the libraries raise where the damage begins
            for block, messages in self._scan():
                self._index += [(time, block, n, id) for n, (id, time, _) in enumerate(messages)]
        self._index.sort()
        counts = Counter(entry[3] for entry in self._index)
        self.connections = [Connection(id, *each, counts[id]) for id, each in self._topics.items()]
        self.start_time = self._index[0][0] if self._index else 0
        self.end_time = self._index[-1][0] if self._index else 0

    def messages(
        self, connections: Collection[Connection], start: int | None = None
    ) -> Iterator[tuple[Connection, int, bytes]]:
        wanted, read = {each.id: each for each in connections}, lru_cache(2)(self._read)
        for time, block, position, id in self._index:
            if id in wanted and time >= (start or 0):
                yield wanted[id], time, read(block)[position][2]

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _scan(self) -> Iterator[tuple[int, list[Message]]]:
        """Each block's address and messages. Keeps `_topics` and `whole` up to date."""

    @abstractmethod
    def _read(self, block: int) -> list[Message]: ...


class ScannedRecords(ScannedFile):
    """A file that is a row of records, each with its length."""

    MAGIC: bytes

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        super().__init__(path)

    def close(self) -> None:
        self._file.close()

    def _scan(self) -> Iterator[tuple[int, list[Message]]]:
        if self._file.read(len(self.MAGIC)) == self.MAGIC:
            while (start := self._file.tell()) < self.size:
                messages = self._next_record()
                if self._ends_in_blank():
                    return
                yield start, messages
                self.whole = self._file.tell()

    def _read(self, block: int) -> list[Message]:
        self._file.seek(block)
        return self._next_record()

    def _ends_in_blank(self) -> bool:
        """A file system may have made room for data that it never wrote. No record begins so."""
        end = self._file.tell()
        self._file.seek(end - 1)
        around = self._file.read(5)
        self._file.seek(end)
        return around == bytes(5)

    @abstractmethod
    def _next_record(self) -> list[Message]:
        """Steps into a chunk that is not compressed, so that its whole messages are kept."""
