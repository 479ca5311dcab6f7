"""The dots that a depth camera's projector puts into its infrared images.

They move with the camera, so to a tracker they say that it stands still.
"""

import cv2
import numpy as np

NOTE = "the infrared images show the projector's dots, which were removed"
_WIDTH = 320
"""The sizes below are in pixels of an image about this wide."""
_RING = 1 - np.pad(np.ones((3, 3), np.uint8), 1)
_CONTRAST = 10
"""Grey levels by which a dot stands above the whole ring around it."""
_LEAST_DOTS = 400
_BRIGHT_TO_DARK = 4
"""Texture and noise have about as many dark specks as bright ones."""
_DOT_CLUSTER = 6


def shows_dots(rgb: np.ndarray) -> bool:
    sample = rgb[::16, ::16]
    if (sample != sample[..., :1]).any():
        return False
    shrink = min(1.0, _WIDTH / rgb.shape[1])
    size = [max(1, round(side * shrink)) for side in rgb.shape[1::-1]]
    grey = cv2.resize(cv2.extractChannel(rgb, 0), size, interpolation=cv2.INTER_AREA)
    bright, dark = (
        np.count_nonzero(cv2.subtract(image, cv2.dilate(image, _RING)) > _CONTRAST)
        for image in (grey, 255 - grey)
    )
    return bool(bright > _LEAST_DOTS and bright > _BRIGHT_TO_DARK * dark)


def without_dots(rgb: np.ndarray) -> np.ndarray:
    """An opening takes away all that is bright and small, and leaves edges where they are."""
    side = round(_DOT_CLUSTER * max(1, rgb.shape[1] / _WIDTH)) | 1
    opened = cv2.morphologyEx(
        cv2.extractChannel(rgb, 0), cv2.MORPH_OPEN, np.ones((side, side), np.uint8)
    )
    return cv2.cvtColor(cv2.GaussianBlur(opened, (0, 0), side / 8), cv2.COLOR_GRAY2RGB)
