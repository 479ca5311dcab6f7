"""A bag as a Sequence."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.bag.frames import BagFrames
from cbknn_slam_core.io.bag.realsense import sdk_topics
from cbknn_slam_core.io.bag.realsense.capture_clock import CaptureClock
from cbknn_slam_core.io.bag.sensors import read_sensors
from cbknn_slam_core.io.bag.storage import GROUND_TRUTH_TOPIC, POSE, Bag
from cbknn_slam_core.io.bag.tf_tree import TfTree
from cbknn_slam_core.io.bag.topics import Stream, camera_info, choose_streams
from cbknn_slam_core.io.bag.transforms import depth_offset, read_ground_truth
from cbknn_slam_core.io.files.text_file import located
from cbknn_slam_core.io.images.depth_unit import MILLIMETRES, DepthUnit
from cbknn_slam_core.io.images.image_messages import calibration_from_info, encoding_of
from cbknn_slam_core.io.images.intrinsics import HOW_TO_GIVE
from cbknn_slam_core.io.images.rectify import Calibration, Rectifier, aligned_lens
from cbknn_slam_core.io.recording import InputOptions, Recording


def open_bag(path: Path, options: InputOptions) -> Recording:
    bag = Bag(path)
    color, depth = choose_streams(bag, options)
    notes = [f"colour from {color.topic}, depth from {depth.topic}"]
    recorded_color = None if options.intrinsics else _calibration(bag, color)
    tree = TfTree(bag)
    depth_camera, T_color_depth = _depth_camera(bag, tree, color, depth)
    stated = None
    if depth_camera is None:
        with suppress(InputError):  # drivers publish nonsense there, which aligned depth survives
            stated = _calibration(bag, depth)
    clock = CaptureClock(bag)
    frames = BagFrames(bag, color, depth, _depth_unit(bag, depth, options), clock)

    def calibrate(samples: list[Frame]) -> Rectifier:
        sample = samples[0]
        lens = options.intrinsics.calibration(sample.rgb) if options.intrinsics else recorded_color
        if lens is None:
            raise InputError(
                f"no intrinsics: {path} has no CameraInfo for {color.topic}; {HOW_TO_GIVE}"
            )
        # Some drivers align depth but keep its frame. Two real cameras never share intrinsics.
        if depth_camera is None or depth_camera.camera == lens.camera:
            own = None if options.intrinsics else depth_camera or stated
            return Rectifier(lens, aligned_lens(lens, own, sample.depth))
        offset = "no known offset" if T_color_depth is None else "the recorded offset"
        notes.append(f"depth registered to colour, with {offset} between the cameras")
        return Rectifier(lens, depth_camera, T_color_depth)

    recording = Recording(path.resolve().name.partition(".")[0] or path.name, frames, calibrate)
    recording.notes += notes + bag.notes + frames.notes
    recording.note_unpaired(frames.color_images, len(frames))
    if bag.topics.get(GROUND_TRUTH_TOPIC) == POSE:
        recording.load_ground_truth(lambda: read_ground_truth(bag))
    recording.use_sensors(read_sensors(bag, tree, color, depth, clock))
    recording.notes += bag.damage()
    frames.rewind()
    return recording


def _depth_unit(bag: Bag, depth: Stream, options: InputOptions) -> DepthUnit:
    if scale := options.depth_scale or sdk_topics.depth_scale(bag, depth):
        return DepthUnit(scale)
    # TUM's settings say 5000 for its PNG files, while its bags hold metres.
    if encoding_of(depth.first).endswith("FC1"):
        return DepthUnit(1.0, assumed=True)
    stated = options.intrinsics.depth_unit() if options.intrinsics else None
    return replace(stated or DepthUnit(MILLIMETRES), assumed=True)


def _calibration(bag: Bag, stream: Stream) -> Calibration | None:
    if not (found := camera_info(bag, stream)):
        return sdk_topics.calibration(bag, stream)
    with located(found[0]):
        return calibration_from_info(found[1], stream.rectified)


def _depth_camera(
    bag: Bag, tree: TfTree, color: Stream, depth: Stream
) -> tuple[Calibration | None, np.ndarray | None]:
    """Its calibration and T_color_depth; neither for depth that is already aligned to colour."""
    T_color_depth = depth_offset(bag, tree, color, depth)
    in_color_frame = depth.says_aligned or (color.frame == depth.frame and T_color_depth is None)
    if in_color_frame:
        return None, None
    calibration = _calibration(bag, depth)
    if calibration is None and T_color_depth is not None and se3.distance(T_color_depth) > 1e-3:
        raise InputError(
            f"{depth.topic} is not aligned to {color.topic}, and has no CameraInfo to align it by"
        )
    return calibration, T_color_depth
