"""CompressedImages that hold an Image's own buffer, packed by a general compressor."""

import re
import struct
from types import SimpleNamespace
from typing import Any

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import check_image_size
from cbknn_slam_core.io.files.compression import MAX_BLOCK_BYTES, ZSTD_MAGIC, inflate

_HEADER = struct.Struct("<IIBII")
"""Of the `zstd` transport: height, width, is_bigendian, step, and the encoding's length."""
_SDK_FORMAT = re.compile(r"(\w+); zstd; (\d{1,9})x(\d{1,9}) step=(\d{1,9})")
"""The RealSense SDK's, for pixels that PNG cannot hold."""


def without_transport(topic: str) -> str:
    return re.sub(r"/(compressed|compressedDepth|zstd)$", "", topic)


def packed_layout(message: Any) -> Any:
    """The fields of the Image inside, with its data still packed; None for other formats."""
    data = memoryview(message.data)
    if match := _SDK_FORMAT.fullmatch(message.format):
        encoding, (width, height, step), big = match[1].lower(), map(int, match.groups()[1:]), 0
    elif message.format == "zstd" and len(data) > _HEADER.size:
        height, width, big, step, length = _HEADER.unpack_from(data)
        encoding = bytes(data[_HEADER.size :][: min(length, 64)]).decode("ascii", "replace")
        data = data[_HEADER.size + length :]
    else:
        return None
    return SimpleNamespace(
        height=height, width=width, is_bigendian=big, step=step, encoding=encoding, data=data
    )


def unpacked(message: Any) -> Any:
    """The Image inside, or else the message itself."""
    if not hasattr(message, "format") or not (image := packed_layout(message)):
        return message
    check_image_size(image.width, image.height)
    if (size := image.step * image.height) > MAX_BLOCK_BYTES:
        raise InputError(f"an image's step of {image.step} bytes is over the limit")
    # Despite its name, the transport has long written gzip.
    image.data = inflate(image.data, "zstd" if image.data[:4] == ZSTD_MAGIC else "zlib", size)
    return image
