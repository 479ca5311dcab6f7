import struct
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from recordings import CAMERA, BagBuilder, encode_rvl, encoded, make_frames, units

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.bag.storage import Bag
from cbknn_slam_core.io.images.image_messages import (
    calibration_from_info,
    decode_color,
    decode_depth,
)
from cbknn_slam_core.io.images.rectify import Calibration, Rectifier
from cbknn_slam_core.io.images.rvl import decode_rvl

MAKE = BagBuilder()
FRAME = make_frames(1)[0]
RGB, DEPTH = FRAME.rgb, FRAME.depth


def png_claiming(width, height):
    data = bytearray(encoded(units(DEPTH)))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("rgba8", [0, 1, 2, 0]), ("bgra8", [2, 1, 0, 0])],
)
def test_colour_orders(encoding, order):
    np.testing.assert_array_equal(decode_color(MAKE.image(RGB[..., order], encoding)), RGB)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_are_named_by_their_first_row(pattern):
    levels = {"r": 200, "g": 100, "b": 20}
    mosaic = np.tile(np.array([levels[c] for c in pattern], np.uint8).reshape(2, 2), (4, 4))
    assert decode_color(MAKE.image(mosaic, f"bayer_{pattern}8"))[4, 4].tolist() == [200, 100, 20]


def test_row_padding_and_byte_order():
    padded = np.pad(units(DEPTH), [(0, 0), (0, 3)]).astype(">u2")
    message = replace(MAKE.image(padded, "mono16"), width=CAMERA.width)
    np.testing.assert_array_equal(decode_depth(message), DEPTH)


def test_invalid_float_depth_becomes_zero():
    message = MAKE.image(np.array([[np.nan, np.inf, -np.inf, -1, 1.5]], np.float32), "32FC1")
    assert decode_depth(message).tolist() == [[0, 0, 0, 0, 1.5]]
    assert decode_depth(message, units_per_metre=3)[0, 4] == 0.5


@pytest.mark.parametrize(
    ("form", "encode"), [("", encoded), (" png", encoded), (" rvl", encode_rvl)]
)
def test_compressed_depth(form, encode):
    data = bytes(12) + encode(units(DEPTH))
    np.testing.assert_array_equal(
        decode_depth(MAKE.compressed(data, f"16UC1; compressedDepth{form}")), DEPTH
    )

    a, b = 10100.0, -1009.0
    inverse = np.where(DEPTH > 0, a / np.maximum(DEPTH, 1) + b, 0).astype(np.uint16)
    data = struct.pack("<iff", 0, a, b) + encode(inverse)
    depth = decode_depth(MAKE.compressed(data, f"32FC1; compressedDepth{form}"))
    np.testing.assert_allclose(depth, DEPTH, atol=5e-4)


@settings(derandomize=True, deadline=None, database=None)
@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.just(0)))
def test_rvl_round_trip(image):
    np.testing.assert_array_equal(decode_rvl(encode_rvl(image)), image)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (replace(MAKE.image(units(DEPTH), "16UC1"), height=49), "short buffer"),
        (replace(MAKE.image(units(DEPTH), "16UC1"), step=64), "short buffer"),
        (replace(MAKE.image(units(DEPTH), "16UC1"), width=2**31), "limit"),
        (MAKE.image(units(DEPTH), "16XC1"), "unknown depth encoding '16XC1'"),
        (MAKE.image(RGB, "rgb8"), "colourised"),
        (MAKE.compressed(encoded(RGB[..., 0], ".jpg"), "16UC1; jpeg compressed mono8"), "8 bits"),
        (MAKE.compressed(bytes(5), "16UC1; compressedDepth"), "short buffer"),
        (MAKE.compressed(encoded(units(DEPTH))[:-99], "png"), "damaged"),
        (MAKE.compressed(png_claiming(9000, 9000), "png"), "limit"),
        (MAKE.compressed(png_claiming(10**6, 10**6), "png"), "limit"),
        (MAKE.compressed(bytes(12) + b"\xff" * 40, "16UC1; compressedDepth rvl"), "limit"),
        (
            MAKE.compressed(bytes(12) + encode_rvl(units(DEPTH))[:99], "; compressedDepth rvl"),
            "short",
        ),
    ],
)
def test_bad_depth_is_refused_with_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        decode_depth(message)


def test_real_compressed_messages_match_their_originals(data_dir):
    def first(name, topic):
        return next(Bag(data_dir / f"spot_compressed_depth/{name}.bag").messages(topic))

    topic = "/spot/depth/frontleft/image"
    raw = decode_depth(first("raw", topic))
    assert raw.any()
    for name in ("compressed", "compressedDepth"):
        np.testing.assert_array_equal(decode_depth(first(name, f"{topic}/{name}")), raw)
    for topic in ("/spot/camera/hand_color/image", "/spot/camera/frontleft/image"):
        raw, jpeg = first("raw", topic), first("compressed", f"{topic}/compressed")
        assert cv2.PSNR(decode_color(raw), decode_color(jpeg)) > 30


def test_camera_info_with_binning_and_a_region():
    roi = MAKE.new("sensor_msgs/RegionOfInterest", 10, 4, 40, 48, False)
    info = replace(MAKE.info(), binning_x=2, binning_y=2, roi=roi)
    assert calibration_from_info(info).camera == Camera(50, 51, 21.5, 19.25, 48, 40).binned(2)


def test_rectified_images_take_the_projection_matrix():
    info = replace(MAKE.info(distortion=(0.1, 0, 0, 0, 0)), p=MAKE.info(replace(CAMERA, fx=45)).p)
    assert calibration_from_info(info) == Calibration(CAMERA, (0.1, 0, 0, 0, 0))
    assert calibration_from_info(info, rectified=True) == Calibration(replace(CAMERA, fx=45))
    with pytest.raises(InputError, match="not calibrated"):
        calibration_from_info(replace(info, k=np.zeros(9)))
    with pytest.raises(InputError, match="must be in pixels"):
        calibration_from_info(replace(info, k=np.array([0.8, 0, 0.5, 0, 1.1, 0.5, 0, 0, 1])))


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (0.2, -0.1, 0.01, 0.02, 0.0)),
        ("rational_polynomial", (0.5, -2.0, 0, 0, 1.5, 0.2, -1.8, 1.4)),
        ("equidistant", (-0.1, 0.01, 0, 0)),
    ],
)
def test_undistortion_puts_a_point_where_the_pinhole_sees_it(model, distortion):
    camera = Camera(250, 250, 160, 120, 320, 240)
    point = camera.backproject(np.array([280.0]), np.array([200.0]), np.ones(1))
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    seen = project(point[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(distortion))[0]
    rgb = cv2.circle(
        np.zeros((240, 320, 3), np.uint8),
        seen.round().astype(int).ravel().tolist(),
        2,
        (255,) * 3,
        -1,
    )
    rgb, depth = Rectifier(Calibration(camera, distortion, model))(
        rgb, rgb[..., 0] / np.float32(255)
    )
    assert set(np.unique(depth)) == {0, 1}
    for image in (rgb[..., 0], depth):
        np.testing.assert_allclose(np.argwhere(image).mean(axis=0), [200, 280], atol=1)


def test_registration_shifts_by_parallax_and_keeps_the_nearer_surface():
    color, infrared = Camera(200, 200, 79.5, 59.5, 160, 120), Camera(100, 100, 59.5, 44.5, 120, 90)
    depth = np.full((90, 120), 4, np.float32)
    depth[35:55, 50:70] = 1
    T_color_depth = se3.exp(np.array([0.1, 0, 0, 0, 0, 0]))
    rectify = Rectifier(Calibration(color), Calibration(infrared), T_color_depth)
    depth = rectify(np.zeros((120, 160, 3), np.uint8), depth)[1]
    assert (depth[42:78, 82:118] == 1).all()
    assert (depth[42:78, 67:77] == 0).all()
    assert (depth[:36] == 4).all() and (depth[:, 123:] == 4).all()
