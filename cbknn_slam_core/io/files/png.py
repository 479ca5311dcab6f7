"""Writing PNG, and reading the kind that depth is kept in: one 16-bit channel, not interlaced.

Such files are nearly all deflate stream and checksums. libdeflate unpacks them five times as fast
as the zlib under OpenCV's and Pillow's codecs, and packs them two to four times as fast.
"""

import struct
from collections.abc import Iterator

import deflate
import numpy as np
from PIL import Image

from cbknn_slam_core.geometry.camera import check_image_size

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">II5s")
_GREY_16, _RGB_8 = bytes([16, 0, 0, 0, 0]), bytes([8, 2, 0, 0, 0])
"""The header's bit depth, colour type, compression, filter method and interlacing."""
_FILTER_UP = 2
_UINT32 = struct.Struct(">I")


def is_depth_png(data: bytes | memoryview) -> bool:
    return data[:8] == _SIGNATURE and data[12:16] == b"IHDR" and data[24:29] == _GREY_16


def encode_png(image: np.ndarray, smooth: bool = False) -> bytes:
    """From depth (H, W) uint16, or RGB (H, W, 3) uint8.

    A `smooth` image is stored as each row's difference from the one above. That suits colour and
    renders; measured depth is no smaller for it, and slower to read.
    """
    (height, width), grey = image.shape[:2], image.ndim == 2
    samples = np.ascontiguousarray(image, ">u2" if grey else "u1").reshape(height, -1).view("u1")
    rows = np.empty((height, 1 + samples.shape[1]), np.uint8)
    rows[:, 0], rows[:, 1:] = _FILTER_UP if smooth else 0, samples
    if smooth:
        rows[1:, 1:] -= samples[:-1]
    chunks = (
        b"IHDR" + _HEADER.pack(width, height, _GREY_16 if grey else _RGB_8),
        b"IDAT" + deflate.zlib_compress(rows.data, 1),
        b"IEND",
    )
    return _SIGNATURE + b"".join(
        _UINT32.pack(len(chunk) - 4) + chunk + _UINT32.pack(deflate.crc32(chunk))
        for chunk in chunks
    )


def decode_depth_png(data: bytes | memoryview) -> np.ndarray:
    """(H, W) uint16. Damage raises whatever the step that meets it raises."""
    width, height, _ = _HEADER.unpack_from(data, 16)
    check_image_size(width, height)
    stream = b"".join(chunk[4:] for chunk in _chunks(memoryview(data)) if chunk[:4] == b"IDAT")
    row = np.dtype([("filter", "u1"), ("pixels", ">u2", (width,))])
    unpacked = deflate.zlib_decompress(stream, height * row.itemsize)
    rows = np.frombuffer(unpacked, row, height)
    if not rows["filter"].any():
        return rows["pixels"].astype(np.uint16)
    # Pillow undoes the filters, but only of a zlib stream; level 0 is a plain copy.
    stored = deflate.zlib_compress(unpacked, 0)
    return np.asarray(Image.frombytes("I;16B", (width, height), stored, "zip", "I;16B"), np.uint16)


def _chunks(data: memoryview) -> Iterator[memoryview]:
    """Each one's type and content, up to the closing one."""
    start = len(_SIGNATURE)
    while data[start + 4 : start + 8] != b"IEND":
        end = start + 8 + _UINT32.unpack_from(data, start)[0]
        chunk = data[start + 4 : end]
        if _UINT32.unpack_from(data, end)[0] != deflate.crc32(chunk):
            raise ValueError("a PNG chunk fails its checksum")
        yield chunk
        start = end + 4
