"""Encoded images to RGB and to metres, and back. Sizes are checked before anything is allocated."""

import io
import warnings

import cv2
import numpy as np
from PIL import Image

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import MAX_IMAGE_SIDE, check_image_size

MAX_IMAGE_BYTES = 512 * 2**20
Bytes = bytes | memoryview
# Pillow warns of damage and great size before it, or we, refuse the image in one line.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|\w+ImagePlugin)$")


def decode_rgb(data: Bytes) -> np.ndarray:
    """(H, W, 3) uint8. A rotation tag is ignored: depth and intrinsics do not turn with it."""
    bgr = _decode(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    pixels = in_eight_bits(bgr)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def encode_png(image: np.ndarray) -> bytes:
    """From depth (H, W) uint16, or RGB (H, W, 3) uint8."""
    pixels = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", pixels)[1].tobytes()


def in_eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Exposed by its mean, since sensors fill 10, 12 or all of 16 bits, and do not say which."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind != "u" or pixels.dtype.itemsize != 2:
        raise InputError(f"a colour image must have 8 or 16 bits a sample, not {pixels.dtype}")
    white = np.clip(3 * pixels[::4, ::4].mean(), 255, 65535)
    return cv2.convertScaleAbs(np.asarray(pixels, np.uint16), alpha=255 / white)


def decode_unchanged(data: Bytes) -> np.ndarray:
    return _decode(data, cv2.IMREAD_UNCHANGED)


def default_depth_scale(raw: np.ndarray) -> float:
    """Units per metre: integers are millimetres and floats metres, as in REP 118."""
    return 1.0 if raw.dtype.kind == "f" else 1000.0


def depth_in_metres(raw: np.ndarray, units_per_metre: float | None = None) -> np.ndarray:
    """(H, W) float32, zero where unknown."""
    if raw.ndim != 2:
        raise InputError(
            "the depth image is colourised, which loses the distances; record 16-bit or float depth"
        )
    if raw.dtype.itemsize == 1:
        raise InputError(
            "the depth image has 8 bits, too coarse to hold distances; record 16-bit or float depth"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        depth = np.divide(raw, units_per_metre or default_depth_scale(raw), dtype=np.float32)
        if raw.dtype == np.uint16:
            if raw.max(initial=0) == 65535:  # a Kinect's mark for no reading, others' for too far
                depth[raw == 65535] = 0
        else:
            depth[~((depth > 0) & (depth < np.inf))] = 0
    return depth


def _decode(data: Bytes, flags: int) -> np.ndarray:
    # OpenCV decodes faster, but only Pillow can tell the size first.
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "BMP", "PPM")) as header:
            check_image_size(*header.size)
            header.verify()
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"an image is over the limit of {MAX_IMAGE_SIDE} pixels a side") from None
    except Exception:  # the decoders raise many unrelated types on damaged data
        image = None
    if image is None:
        raise InputError("the image is damaged, or is not PNG, JPEG, TIFF, BMP or PNM")
    return image
