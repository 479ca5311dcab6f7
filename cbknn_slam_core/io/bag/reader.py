"""A bag as a Sequence."""

import re
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.bag.frames import BagFrames
from cbknn_slam_core.io.bag.sensors import read_sensors
from cbknn_slam_core.io.bag.storage import GROUND_TRUTH_TOPIC, POSE, Bag
from cbknn_slam_core.io.bag.tf_tree import TfTree
from cbknn_slam_core.io.bag.topics import Stream, camera_info, choose_streams
from cbknn_slam_core.io.bag.transforms import depth_offset, read_ground_truth
from cbknn_slam_core.io.files.text_file import located
from cbknn_slam_core.io.images.image_messages import calibration_from_info
from cbknn_slam_core.io.images.intrinsics import HOW_TO_GIVE
from cbknn_slam_core.io.images.rectify import Calibration, Rectifier
from cbknn_slam_core.io.recording import InputOptions, Recording


def open_bag(path: Path, options: InputOptions) -> Recording:
    bag = Bag(path)
    color, depth = choose_streams(bag, options)
    notes = [f"colour from {color.topic}, depth from {depth.topic}"]
    recorded_color = None if options.intrinsics else _calibration(bag, color)
    tree = TfTree(bag)
    depth_camera, T_color_depth = _depth_camera(bag, tree, color, depth)
    frames = BagFrames(bag, color, depth, options.depth_scale or _sdk_depth_scale(bag, depth))

    def calibrate(sample: Frame) -> Rectifier:
        lens = options.intrinsics.calibration(sample.rgb) if options.intrinsics else recorded_color
        if lens is None:
            raise InputError(
                f"no intrinsics: {path} has no CameraInfo for {color.topic}; {HOW_TO_GIVE}"
            )
        # Some drivers align depth but keep its frame. Two real cameras never share intrinsics.
        if depth_camera is None or depth_camera.camera == lens.camera:
            return Rectifier(lens)
        offset = "no known offset" if T_color_depth is None else "the recorded offset"
        notes.append(f"depth registered to colour, with {offset} between the cameras")
        return Rectifier(lens, depth_camera, T_color_depth)

    recording = Recording(path.resolve().stem, frames, calibrate)
    recording.notes += notes + frames.notes
    recording.note_unpaired(frames.color_images, len(frames))
    if bag.topics.get(GROUND_TRUTH_TOPIC) == POSE:
        recording.load_ground_truth(lambda: read_ground_truth(bag))
    recording.use_sensors(read_sensors(bag, tree, color))
    frames.rewind()
    return recording


def _calibration(bag: Bag, stream: Stream) -> Calibration | None:
    if not (found := camera_info(bag, stream)):
        return None
    with located(found[0]):
        return calibration_from_info(found[1], stream.rectified)


def _depth_camera(
    bag: Bag, tree: TfTree, color: Stream, depth: Stream
) -> tuple[Calibration | None, np.ndarray | None]:
    """Its calibration and T_color_depth; neither for depth that is already aligned to colour."""
    T_color_depth = depth_offset(bag, tree, color, depth)
    in_color_frame = depth.says_aligned or (color.frame == depth.frame and T_color_depth is None)
    if in_color_frame and color.size == depth.size:
        return None, None
    calibration = _calibration(bag, depth)
    if in_color_frame:
        return calibration, np.eye(4)
    if calibration is None and T_color_depth is not None and se3.distance(T_color_depth) > 1e-3:
        raise InputError(
            f"{depth.topic} is not aligned to {color.topic}, and has no CameraInfo to align it by"
        )
    return calibration, T_color_depth


def _sdk_depth_scale(bag: Bag, depth: Stream) -> float | None:
    """The RealSense SDK records metres per unit, which is not 0.001 on every model."""
    sensor = re.escape(depth.topic.partition("/Depth_")[0])
    for topic in bag.topics_of("std_msgs/msg/Float32"):
        if re.fullmatch(f"{sensor}/option/Depth.Units/value", topic):
            units = [message.data for message in bag.messages(topic) if 1e-6 <= message.data <= 1]
            return round(1 / units[0], 2) if units else None
    return None
