"""A colour and a depth image as a map keeps them: JPEG, and 16-bit PNG in millimetres."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.images import image_codec

UNITS_PER_METRE = 1000
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95)


def millimetres(depth: np.ndarray) -> np.ndarray:
    limit = np.iinfo(np.uint16).max / UNITS_PER_METRE
    units = np.fmax(depth, 0)  # which takes NaN for 0, too
    units[units >= limit] = 0
    units *= UNITS_PER_METRE
    units += 0.5
    return units.astype(np.uint16)


@dataclass(frozen=True)
class CompressedPair:
    camera: Camera
    color: bytes
    depth: bytes

    @classmethod
    def of(cls, camera: Camera, rgb: np.ndarray, depth: np.ndarray) -> "CompressedPair":
        color = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG)[1]
        return cls(camera, color.tobytes(), image_codec.encode_png(millimetres(depth)))

    def decoded(self) -> tuple[np.ndarray, np.ndarray]:
        rgb = image_codec.decode_rgb(self.color)
        depth = image_codec.depth_in_metres(
            image_codec.decode_unchanged(self.depth), UNITS_PER_METRE
        )
        if not rgb.shape[:2] == depth.shape == (self.camera.height, self.camera.width):
            raise InputError("a keyframe's images are not the size of its camera")
        return rgb, depth
