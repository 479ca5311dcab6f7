"""A ZIP file that is brought up to date by appending, and is whole whenever that is cut short.

An update writes its entries and a new directory after the old one. Only then does it change the
file's length as noted in the first entry's header, which is as far as a reader looks. `zipfile`
overwrites the old directory when it appends, and packs every record of the new one again.
"""

import fcntl
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cbknn_slam_core.io.files.atomic import atomic_write

Entries = Iterable[tuple[str, bytes | None]]
"""Names and contents; None removes an entry."""

_LOCAL = struct.Struct("<4s5H3L2H")
_CENTRAL = struct.Struct("<4s6H3L5H2L")
_FIELD = struct.Struct("<2HQ")
"""An extra field that holds one number."""
_LENGTH_FIELD, _ZIP64_FIELD = 0x4243, 1
_ZIP64_VERSION, _FIRST_DAY, _SEE_ZIP64 = 45, 33, 0xFFFFFFFF
_END, _END_BYTES = b"PK\5\6", 22


class ZipLog:
    def __init__(self, path: Path, entries: Entries) -> None:
        """Atomically replaces the file."""
        self.path = path
        self._records: dict[str, bytes] = {}
        self._sizes: dict[str, int] = {}
        self._checksums: dict[str, int] = {}
        self._length = self._length_at = self._live_bytes = 0
        self._identity: tuple[int, ...] = ()
        with atomic_write(path) as file:
            self._commit(file, self._write(file, entries))

    def append(self, entries: Entries) -> bool:
        """False, with nothing read or written, if the file must be made anew: it is no longer as
        we left it, it has a second name, or half of it is outdated. After an error, too."""
        if not os.access(self.path, os.W_OK):
            return False
        with self.path.open("r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if _identity(file) != self._identity or self._length > 2 * self._live_bytes + 2**20:
                return False
            self._identity = ()
            try:
                with os.fdopen(file.fileno(), "r+b", closefd=False) as buffered:
                    buffered.seek(self._length)
                    length = self._write(buffered, entries)
                os.fsync(file.fileno())
            except BaseException:
                os.ftruncate(file.fileno(), self._length)
                raise
            self._commit(file, length)
            os.fsync(file.fileno())
        return True

    @property
    def fingerprint(self) -> int:
        """Of what was written, as `fingerprint` would find it in the file."""
        return hash(tuple(self._checksums.items()))

    @property
    def intact(self) -> bool:
        """Whether the file still holds what we last wrote."""
        try:
            with self.path.open("rb") as file:
                return _identity(file) == self._identity
        except OSError:
            return False

    def _write(self, file: BinaryIO, entries: Entries) -> int:
        for name, data in entries:
            self._live_bytes -= self._sizes.pop(name, 0)
            self._records.pop(name, None)
            self._checksums.pop(name, None)
            if data is not None:
                self._write_entry(file, name, data)
        start, count = file.tell(), len(self._records)
        size = file.write(b"".join(self._records.values()))
        versions = _ZIP64_VERSION, _ZIP64_VERSION
        file.write(
            struct.pack("<4sQ2H2L4Q", b"PK\6\6", 44, *versions, 0, 0, count, count, size, start)
        )
        file.write(struct.pack("<4sLQL", b"PK\6\7", 0, start + size, 1))
        file.write(struct.pack("<4s4H2LH", _END, 0, 0, 0xFFFF, 0xFFFF, _SEE_ZIP64, _SEE_ZIP64, 0))
        return file.tell()

    def _write_entry(self, file: BinaryIO, name: str, data: bytes) -> None:
        start, text, extra = file.tell(), name.encode(), b""
        if start == 0:
            extra, self._length_at = _FIELD.pack(_LENGTH_FIELD, 8, 0), _LOCAL.size + len(text)
        checksum = self._checksums[name] = zlib.crc32(data)
        facts = (
            _ZIP64_VERSION,
            0,
            0,
            0,
            _FIRST_DAY,
            checksum,
            len(data),
            len(data),
            len(text),
        )
        file.write(_LOCAL.pack(b"PK\3\4", *facts, len(extra)) + text + extra)
        file.write(data)
        record = _CENTRAL.pack(
            b"PK\1\2", _ZIP64_VERSION, *facts, _FIELD.size, 0, 0, 0, 0, _SEE_ZIP64
        )
        self._records[name] = record + text + _FIELD.pack(_ZIP64_FIELD, 8, start)
        self._sizes[name] = file.tell() - start
        self._live_bytes += self._sizes[name]

    def _commit(self, file: BinaryIO, length: int) -> None:
        file.flush()
        os.pwrite(file.fileno(), _FIELD.pack(_LENGTH_FIELD, 8, length), self._length_at)
        self._length, self._identity = length, _identity(file)


@contextmanager
def committed(path: Path | str) -> Iterator[tuple[zipfile.ZipFile, int]]:
    """Any ZIP file, without what an unfinished update left after it; and its length."""
    with _Prefix(path) as file, zipfile.ZipFile(file) as archive:
        yield archive, file.length


def fingerprint(path: Path) -> int | None:
    """Changes with a file's entries, and not when it is touched or restored from a copy. None if
    there is no file. It is valid within this process."""
    if not path.exists():
        return None
    try:
        with committed(path) as (archive, _):
            return hash(tuple((entry.filename, entry.CRC) for entry in archive.infolist()))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):  # such as a copy under way
        status = path.stat()
        return hash((status.st_size, status.st_mtime_ns))


class _Prefix(io.FileIO):
    def __init__(self, path: Path | str) -> None:
        super().__init__(path)
        noted = self._noted_length()
        self.length = os.fstat(self.fileno()).st_size
        if noted > self.length:
            self.close()
            raise zipfile.BadZipFile(f"it has {self.length} of its {noted} bytes")
        if noted > _END_BYTES and os.pread(self.fileno(), 4, noted - _END_BYTES) == _END:
            self.length = noted

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            return super().seek(self.length + offset)
        return super().seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        left = max(self.length - self.tell(), 0)
        return super().read(left if size is None or size < 0 else min(size, left))

    def _noted_length(self) -> int:
        def unpacked(layout: struct.Struct, offset: int) -> tuple:
            return layout.unpack(os.pread(self.fileno(), layout.size, offset).ljust(layout.size))

        *_, name_size, extra_size = unpacked(_LOCAL, 0)
        field, _, length = unpacked(_FIELD, _LOCAL.size + name_size)
        return length if (field, extra_size) == (_LENGTH_FIELD, _FIELD.size) else 0


def _identity(file: BinaryIO) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_dev, status.st_ino, status.st_nlink, status.st_size, status.st_mtime_ns
