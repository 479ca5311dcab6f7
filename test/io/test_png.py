import struct
import zlib

import cv2
import numpy as np
import pytest

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.png import encode_png
from cbknn_slam_core.io.images.image_codec import decode_unchanged
from cbknn_slam_core.map.compressed_pair import millimetres

HEIGHT, WIDTH = 9, 13


def png(rows, size=(WIDTH, HEIGHT), interlaced=False):
    """With the stream in several chunks, and another kind of chunk before them."""
    stream = zlib.compress(rows)
    chunks = [b"IHDR" + struct.pack(">II5B", *size, 16, 0, 0, 0, interlaced), b"tEXtTitle\0depth"]
    chunks += [b"IDAT" + stream[n : n + 50] for n in range(0, len(stream), 50)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in (*chunks, b"IEND")
    )


def random_rows(filters):
    rows = np.random.default_rng(0).integers(0, 256, (HEIGHT, 1 + 2 * WIDTH), np.uint8)
    rows[:, 0] = np.resize(filters, HEIGHT)
    return rows.tobytes()


def by_opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize("filters", [[0], [1], [2], [3], [4], [0, 4, 3, 2, 1]])
def test_every_filter_decodes_as_in_opencv(filters):
    data = png(random_rows(filters))
    decoded = decode_unchanged(memoryview(data))
    assert decoded.dtype == np.uint16 and decoded.flags.writeable
    np.testing.assert_array_equal(decoded, by_opencv(data))


def test_an_interlaced_image_decodes():
    passes = b"\0\1\2" + b"\0\3\4" + b"\0\5\6\7\0"
    decoded = decode_unchanged(png(passes, (2, 2), interlaced=True))
    assert decoded.tolist() == [[0x102, 0x304], [0x506, 0x700]]


@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (48, 65)])
@pytest.mark.parametrize("smooth", [False, True])
def test_other_programs_read_what_is_written(shape, smooth):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    np.testing.assert_array_equal(by_opencv(encode_png(rgb[..., ::-1], smooth)), rgb)
    depth = np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)[::-1]
    data = encode_png(depth, smooth)
    np.testing.assert_array_equal(by_opencv(data), depth)
    np.testing.assert_array_equal(decode_unchanged(data), depth)


def test_damage_is_refused():
    rows = random_rows([0, 4])
    whole = png(rows)
    damaged = [png(rows[:-1]), png(rows * 100), png(random_rows([5]))]
    for n in range(len(whole) - 12):
        damaged += [whole[:n], whole[:n] + bytes([whole[n] ^ 0x10]) + whole[n + 1 :]]
    for data in damaged:
        with pytest.raises(InputError):
            decode_unchanged(data)


def test_a_huge_image_is_refused_by_its_header():
    with pytest.raises(InputError, match="60000"):
        decode_unchanged(png(b"", (60000, 60000)))


def test_depth_that_sixteen_bits_cannot_hold_is_unknown():
    depth = np.array([[np.nan, np.inf, -np.inf, -1, 65.6, 1e38, 0.0014, 65.53]], np.float32)
    assert millimetres(depth).tolist() == [[0, 0, 0, 0, 0, 0, 1, 65530]]
