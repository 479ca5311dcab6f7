"""sensor_msgs images and CameraInfo, decoded without ROS.

A message is any object with the standard fields, from rclpy or from a bag.
"""

import re
import struct
from typing import Any

import cv2
import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import Camera, check_image_size, has_real_lens
from cbknn_slam_core.io.images.image_codec import (
    decode_rgb,
    decode_unchanged,
    depth_in_metres,
    in_eight_bits,
)
from cbknn_slam_core.io.images.rectify import Calibration
from cbknn_slam_core.io.images.rvl import decode_rvl
from cbknn_slam_core.io.images.transports import packed_layout, unpacked

# Encoding: sample type, channels, and the conversion to RGB. OpenCV names a Bayer pattern by its
# second row, ROS by its first.
COLOR_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    "rgb8": ("u1", 3, None),
    "bgr8": ("u1", 3, cv2.COLOR_BGR2RGB),
    "8UC3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2RGB),
    "bgra8": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "8UC4": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "mono8": ("u1", 1, cv2.COLOR_GRAY2RGB),
    "8UC1": ("u1", 1, cv2.COLOR_GRAY2RGB),
    "mono16": ("u2", 1, cv2.COLOR_GRAY2RGB),
    "16UC1": ("u2", 1, cv2.COLOR_GRAY2RGB),
    "rgb16": ("u2", 3, None),
    "bgr16": ("u2", 3, cv2.COLOR_BGR2RGB),
    "YUYV": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": ("u1", 1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": ("u1", 1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": ("u1", 1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": ("u1", 1, cv2.COLOR_BayerGB2RGB),
}
DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
INFRARED = re.compile(r"(?i)infra|(?<![a-z])ir(?![a-z])")
NO_VIEW = re.compile(r"(?i)confidence|disparity|slam/render/")
"""Topics whose images are neither a camera's picture nor its depth, whatever their encoding."""
_DEPTH_HEADER = struct.Struct("<iff")


def stamp_seconds(stamp: Any) -> float:
    return (stamp.sec * 10**9 + stamp.nanosec) / 10**9


def encoding_of(message: Any) -> str:
    """An Image's encoding, or the one that a CompressedImage had before it was compressed."""
    if not _is_compressed(message):
        return str(message.encoding)
    inside = packed_layout(message)
    return str(inside.encoding if inside else message.format.partition(";")[0].strip())


def holds_depth(topic: str, encoding: str) -> bool:
    """By its name too, so that 8-bit depth is refused for what it is."""
    if INFRARED.search(topic) and not re.search("(?i)depth_to_", topic):
        return False
    named = re.search(r"(?i)depth(?!ai|_?cam)", topic) and not re.search(
        r"(?i)depth.*/(colou?r|rgb)|(rgb|colou?r)_to_depth", topic
    )
    return encoding in DEPTH_ENCODINGS or bool(named)


def decode_color(message: Any) -> np.ndarray:
    """(H, W, 3) uint8 RGB from an Image or a CompressedImage."""
    encoding, message = encoding_of(message), unpacked(message)
    if _is_compressed(message):
        if not encoding.startswith("bayer"):
            return decode_rgb(memoryview(message.data))
        return _to_rgb(decode_unchanged(memoryview(message.data)), encoding)
    sample, channels, _ = _color_encoding(encoding)
    return _to_rgb(_pixels(message, sample, channels), encoding)


def decode_depth(message: Any, units_per_metre: float | None = None) -> np.ndarray:
    """(H, W) float32 metres, zero where unknown, from an Image or a CompressedImage.

    Unless `units_per_metre` says otherwise, integers are millimetres and floats metres (REP 118).
    """
    encoding, message = encoding_of(message), unpacked(message)
    if _is_compressed(message):
        raw = _decompress_depth(message)
    elif encoding in DEPTH_ENCODINGS:
        raw = _pixels(message, DEPTH_ENCODINGS[encoding], 1)
    elif encoding in COLOR_ENCODINGS:
        raw = _pixels(message, *COLOR_ENCODINGS[encoding][:2])  # refused below, with the reason
    else:
        known = ", ".join(DEPTH_ENCODINGS)
        raise InputError(f"unknown depth encoding {encoding[:40]!r}; use one of {known}")
    return depth_in_metres(raw, units_per_metre)


def calibration_from_info(info: Any, rectified: bool = False) -> Calibration:
    """The camera of the published images, after region of interest and binning.

    K and D describe a raw image; P describes a `rectified` one.
    """
    K, D, P = (
        np.asarray(getattr(info, name if hasattr(info, name) else name.upper()), float).tolist()
        for name in "kdp"  # ROS 1 has them in capitals
    )
    if K[0] == 0:
        raise InputError("the CameraInfo is all zeros: the camera is not calibrated")
    if rectified and P[0] != 0:
        fx, fy, cx, cy, skew, D = P[0], P[5], P[2], P[6], P[1], []
    else:
        fx, fy, cx, cy, skew = K[0], K[4], K[2], K[5], K[1]
    roi, bin_x, bin_y = info.roi, info.binning_x or 1, info.binning_y or 1
    camera = Camera(
        fx / bin_x,
        fy / bin_y,
        (cx - roi.x_offset + 0.5) / bin_x - 0.5,
        (cy - roi.y_offset + 0.5) / bin_y - 0.5,
        (roi.width or info.width) // bin_x,
        (roi.height or info.height) // bin_y,
    )
    if not has_real_lens(camera.fx, camera.fy, camera.width):
        raise InputError(
            f"the CameraInfo's fx={fx:g}, fy={fy:g} do not fit images of "
            f"{info.width}x{info.height}: they must be in pixels"
        )
    # In ROS, terms that are all zero mean a pinhole, whatever the model is called.
    return Calibration(camera, tuple(D), info.distortion_model if any(D) else "", skew / fx)


def _is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def _color_encoding(encoding: str) -> tuple[str, int, int | None]:
    if encoding not in COLOR_ENCODINGS:
        raise InputError(
            f"unknown colour encoding {encoding[:40]!r}; use rgb8, bgr8, rgba8, bgra8, mono8, "
            "mono16, YUV 4:2:2 or 8-bit Bayer"
        )
    return COLOR_ENCODINGS[encoding]


def _to_rgb(pixels: np.ndarray, encoding: str) -> np.ndarray:
    conversion, pixels = _color_encoding(encoding)[2], in_eight_bits(pixels)
    try:
        return (
            np.ascontiguousarray(pixels) if conversion is None else cv2.cvtColor(pixels, conversion)
        )
    except cv2.error:
        raise InputError(f"an image of shape {pixels.shape} cannot be {encoding}") from None


def _pixels(message: Any, sample: str, channels: int) -> np.ndarray:
    """A view of an Image's buffer that honours its row step and byte order."""
    width, height, step = message.width, message.height, message.step
    check_image_size(width, height)
    dtype = np.dtype((">" if message.is_bigendian else "<") + sample)
    row = width * channels * dtype.itemsize
    if step < row or len(message.data) < step * height:
        raise InputError(
            f"short buffer: {len(message.data)} bytes with a step of {step} "
            f"cannot hold {width}x{height} {message.encoding}"
        )
    strides = (step, channels * dtype.itemsize, dtype.itemsize)
    pixels: np.ndarray = np.ndarray((height, width, channels), dtype, message.data, 0, strides)
    return pixels[..., 0] if channels == 1 else pixels


def _decompress_depth(message: Any) -> np.ndarray:
    data = memoryview(message.data)
    if "compressedDepth" not in message.format:
        return decode_unchanged(data)
    if len(data) <= _DEPTH_HEADER.size:
        raise InputError(f"short buffer: a compressedDepth image of {len(data)} bytes")
    decode = decode_rvl if "rvl" in message.format else decode_unchanged
    values = decode(data[_DEPTH_HEADER.size :])
    if encoding_of(message) != "32FC1":
        return values
    _, a, b = _DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(values > 0, a / (values.astype(np.float32) - b), 0)
