"""RVL, the lossless depth coding of `compressedDepth` (Wilson, 2017).

The stream is numbers of 3 bits a nibble: a count of zero pixels, a count of others, then that
many zigzag-coded differences; and so on until the image is full.
"""

import struct

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import check_image_size
from cbknn_slam_core.io.images.image_codec import Bytes

_DAMAGED = "the RVL depth image is damaged or cut short"
_MAX_NIBBLES = 10


def decode_rvl(data: Bytes) -> np.ndarray:
    """(H, W) uint16, from the width, the height and the stream."""
    if len(data) < 12:
        raise InputError(_DAMAGED)
    width, height = struct.unpack_from("<II", data)
    check_image_size(width, height)
    pixels = width * height
    words = np.frombuffer(data, "<u4", count=min((len(data) - 8) // 4, pixels + 1), offset=8)
    numbers = _numbers(words)
    runs = _run_positions(numbers, pixels)
    counts = np.stack([runs, runs + 1], axis=1).ravel()
    zigzag = np.delete(numbers[: runs[-1] + 2 + numbers[runs[-1] + 1]], counts)
    known = np.repeat(np.tile([False, True], len(runs)), numbers[counts])
    image = np.zeros(pixels, np.uint16)
    image[known] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return image.reshape(height, width)


def _numbers(words: np.ndarray) -> np.ndarray:
    """A word's high nibble comes first; a number's low bits do, and bit 3 says that more follow."""
    octets = words.astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    if len(ends) == 0 or lengths.max() > _MAX_NIBBLES:
        raise InputError(_DAMAGED)
    numbers = nibbles[ends].astype(np.int32)
    longer = np.flatnonzero(lengths > 1)
    for back in range(1, lengths.max()):
        numbers[longer] = (numbers[longer] << 3) | (nibbles[ends[longer] - back] & 7)
        longer = longer[lengths[longer] > back + 1]
    return numbers


def _run_positions(numbers: np.ndarray, pixels: int) -> np.ndarray:
    """Where in the numbers each pair of counts is."""
    values, positions, position = numbers.data, [], 0
    while pixels > 0 and position + 1 < len(values):
        positions.append(position)
        pixels -= values[position] + values[position + 1]
        position += 2 + values[position + 1]
    if pixels != 0 or position > len(values):
        raise InputError(_DAMAGED)
    return np.array(positions)
