"""A pair of image messages to an undistorted frame, or the reason why not."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from cbknn_slam_core import Camera, Frame
from cbknn_slam_core.config import DepthConfig
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.images import projector
from cbknn_slam_core.io.images.image_codec import decode_rgb
from cbknn_slam_core.io.images.image_messages import (
    calibration_from_info,
    decode_color,
    decode_depth,
    stamp_seconds,
)
from cbknn_slam_core.io.images.rectify import Calibration, Rectifier, aligned_lens
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.camera_input import Pair
from cbknn_slam_ros.inputs.transforms import Transforms
from cbknn_slam_ros.messages import frame_of

_LEAST_USABLE_DEPTH = 0.05
_PLAUSIBLE_DEPTH = (0.03, 30.0)
"""Metres that some depth camera can measure."""
HOW_TO_ALIGN = (
    "turn on the driver's alignment and use that topic "
    "(RealSense: align_depth.enable:=true; Orbbec: depth_registration:=true)"
)
_DOTTED_FRAMES = 150
"""For which the dots' removal goes on after they were seen, so that the images stay alike."""


class Decoder:
    def __init__(self, settings: NodeSettings, transforms: Transforms) -> None:
        self._settings, self._transforms = settings, transforms
        self._mask = _read_mask(settings.mask_path) if settings.mask_path else None
        self._sources: tuple[object, ...] | None = None
        self._lenses: tuple[Calibration, Calibration | None]
        self._dotted_frames = 0

    def decode(self, pair: Pair) -> tuple[Frame, Camera]:
        rgb = decode_color(pair.color)
        depth = decode_depth(pair.depth, self._settings.depth_scale or None)
        if (sources := (pair.info, pair.depth_info, depth.shape)) != self._sources:
            self._calibrate(pair, depth)
            self._sources = sources
        calibration, depth_lens = self._lenses
        self._check_alignment(pair, rgb, depth, fits=depth_lens is not None)
        rgb, depth = self._rectifier(self._without_dots(rgb), self._masked(depth))
        stamp, depth_stamp = (stamp_seconds(each.header.stamp) for each in (pair.color, pair.depth))
        return Frame(stamp, rgb, depth, depth_stamp), calibration.camera

    def _calibrate(self, pair: Pair, depth: np.ndarray) -> None:
        calibration = calibration_from_info(pair.info, self._settings.rectified)
        lenses = calibration, aligned_lens(calibration, self._stated_lens(pair), depth)
        if self._sources is None or lenses != self._lenses:
            self._rectifier, self._lenses = Rectifier(*lenses), lenses

    def _stated_lens(self, pair: Pair) -> Calibration | None:
        """Drivers publish nonsense beside depth, which aligned depth can do without."""
        if pair.depth_info is not None and not self._settings.assume_aligned:
            with suppress(InputError):
                return calibration_from_info(pair.depth_info, self._settings.rectified)
        return None

    def _without_dots(self, rgb: np.ndarray) -> np.ndarray:
        found = projector.shows_dots(rgb)
        self._dotted_frames = _DOTTED_FRAMES if found else max(0, self._dotted_frames - 1)
        return projector.without_dots(rgb) if self._dotted_frames else rgb

    def _check_alignment(self, pair: Pair, rgb: np.ndarray, depth: np.ndarray, fits: bool) -> None:
        color_frame, depth_frame = frame_of(pair.color), frame_of(pair.depth)
        if rgb.shape[:2] != depth.shape and not fits:
            raise InputError(
                f"depth is not aligned: it is {depth.shape[1]}x{depth.shape[0]} and colour is "
                f"{rgb.shape[1]}x{rgb.shape[0]}, in the frames {depth_frame!r} and "
                f"{color_frame!r}; {HOW_TO_ALIGN}"
            )
        named = color_frame and depth_frame
        if self._settings.assume_aligned or not named or color_frame == depth_frame:
            return
        offset = self._transforms.latest(color_frame, depth_frame)
        if offset is None or se3.distance(offset[0]) > 1e-3 or se3.angle(offset[0]) > 1e-3:
            raise InputError(
                f"depth is not aligned: it is in {depth_frame!r} and colour in {color_frame!r}; "
                f"{HOW_TO_ALIGN}, or set assume_aligned:=true if only the name is wrong"
            )

    def _masked(self, depth: np.ndarray) -> np.ndarray:
        if self._mask is None:
            return depth
        (height, width), (mask_height, mask_width) = depth.shape, self._mask.shape
        if abs(mask_width * height / (mask_height * width) - 1) > 0.01:
            raise InputError(
                f"the mask is {mask_width}x{mask_height}, another shape than the {width}x{height} "
                "images: paint mask_path over a picture from this camera"
            )
        return depth * cv2.resize(self._mask, (width, height), interpolation=cv2.INTER_NEAREST)


def depth_fault(depth: np.ndarray, limits: DepthConfig) -> str | None:
    """Why next to none of the distances can be used, if so."""
    sample = depth[::8, ::8].ravel()
    measured = sample[sample > 0]
    if len(measured) == 0:
        return "the depth image is empty: uncover the camera, or move it back from the surface"
    if np.mean((measured >= limits.min) & (measured <= limits.max)) >= _LEAST_USABLE_DEPTH:
        return None
    median, span = np.median(measured), f"{limits.min:g} to {limits.max:g} m"
    units = "set depth_scale to the units per metre (1000 for millimetres, 5000 for TUM's images)"
    if _PLAUSIBLE_DEPTH[0] < median < _PLAUSIBLE_DEPTH[1]:
        return (
            f"nothing in view is within {span}; the median distance is {median:.3g} m: turn the "
            f"camera, or change depth.min and depth.max; if that distance is wrong, {units}"
        )
    return f"implausible depth: its median is {median:.4g} m, outside {span}; {units}"


def _read_mask(path: str) -> np.ndarray:
    try:
        return (decode_rgb(Path(path).expanduser().read_bytes()).max(axis=2) > 127).astype(np.uint8)
    except (OSError, InputError) as error:
        raise InputError(f"cannot read mask_path {path!r}: {error}") from None
