"""Unpacking within a limit, since a few bytes can stand for gigabytes."""

import bz2
import io
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from cbknn_slam_core.errors import InputError

MAX_BLOCK_BYTES = 512 * 2**20
"""Of a message, or of a chunk of messages."""
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_PIECE = 2**20


def inflate(data: bytes | memoryview, method: str, limit: int = MAX_BLOCK_BYTES) -> bytes:
    """`method` is zstd, lz4, bz2 or zlib, which includes gzip."""
    try:
        if method == "zlib":
            unpacked = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, limit + 1)
        else:
            reader, pieces, size = _reader(io.BytesIO(data), method), [], 0
            while size <= limit and (piece := reader.read(_PIECE)):
                pieces.append(piece)
                size += len(piece)
            unpacked = b"".join(pieces)
    except Exception:  # each library has its own
        raise InputError(f"the {method[:20]!r} data is damaged") from None
    if len(unpacked) > limit:
        raise InputError(f"the data unpacks to more than the limit of {limit} bytes")
    return unpacked


def unpack_zstd(source: Path, target: Path) -> None:
    """As far as the source is whole."""
    import zstandard

    with source.open("rb") as packed, target.open("wb") as file, suppress(zstandard.ZstdError):
        zstandard.ZstdDecompressor().copy_stream(packed, file)


def read_exactly(file: BinaryIO, size: int) -> bytes:
    if size > MAX_BLOCK_BYTES or len(data := file.read(size)) < size:
        raise InputError("a record is cut short, or over the limit")
    return data


def _reader(file: BinaryIO, method: str) -> Any:
    import lz4.frame
    import zstandard

    return {"zstd": zstandard.open, "lz4": lz4.frame.open, "bz2": bz2.open}[method](file, "rb")
