"""A Sequence made from stored image pairs and their calibration."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.images import projector
from cbknn_slam_core.io.images.depth_unit import DepthUnit
from cbknn_slam_core.io.images.intrinsics import Intrinsics
from cbknn_slam_core.io.images.rectify import Rectifier
from cbknn_slam_core.io.sensors.streams import Sensors

_SAMPLES = 5
_MAX_TRIES = 100


@dataclass(frozen=True)
class InputOptions:
    """What the user says about an input. Each overrides what the input says of itself."""

    intrinsics: Intrinsics | None = None
    depth_scale: float | None = None
    """Depth units per metre."""
    color_topic: str | None = None
    depth_topic: str | None = None
    every_depth: bool = False
    """Repeat a colour image rather than leave out a depth image: for copying a TUM folder."""


class RawFrames(Protocol):
    """Image pairs as they were stored: perhaps distorted, perhaps from two cameras."""

    def __len__(self) -> int: ...

    def read(self, index: int) -> Frame: ...

    def sample(self, index: int) -> Frame:
        """The frame's depth, with colour of the right size."""
        ...

    def depth_unit(self) -> DepthUnit: ...


class Recording:
    def __init__(
        self, name: str, frames: RawFrames, calibrate: Callable[[list[Frame]], Rectifier]
    ) -> None:
        """`calibrate` gets a few typical raw frames, since intrinsics often come without a size."""
        samples = _typical_frames(frames)
        self._frames, self._rectify = frames, calibrate(samples)
        self._rectify(samples[0].rgb, samples[0].depth)  # refuses sizes that do not fit
        self.name, self.camera = name, self._rectify.camera
        self.ground_truth: Trajectory | None = None
        self.synthetic = False
        self.sensors = Sensors()
        self._stamps = [sample.stamp for sample in samples]
        distances = np.concatenate([frame.depth[::4, ::4].ravel() for frame in samples])
        self.notes = [frames.depth_unit().vouch_for(distances)]
        self._dotted = sum(projector.shows_dots(s.rgb) for s in samples) >= len(samples) / 3
        self.notes += [projector.NOTE] * self._dotted

    def __len__(self) -> int:
        return len(self._frames)

    def read(self, index: int) -> Frame:
        frame = self._frames.read(index)
        rgb = projector.without_dots(frame.rgb) if self._dotted else frame.rgb
        rgb, depth = self._rectify(rgb, frame.depth)
        return self.sensors.attach(replace(frame, rgb=rgb, depth=depth))

    def use_sensors(self, sensors: Sensors) -> None:
        sensors.check_against(min(self._stamps), max(self._stamps))
        self.sensors = sensors

    def load_sensors(self, read: Callable[[], Sensors]) -> None:
        """Those that came with a capture unasked: it is of use without them."""
        try:
            self.use_sensors(read())
        except InputError as error:
            self.sensors.faults.append(f"odometry and IMU are not used: {error}")

    def load_ground_truth(self, read: Callable[[], Trajectory]) -> None:
        """Truth is for scoring only, so a run goes on without it."""
        try:
            self.ground_truth = read()
        except InputError as error:
            self.notes.append(f"ground truth ignored: {error}")

    def note_unpaired(self, color_images: int, paired: int) -> None:
        if color_images > paired:
            self.notes.append(
                f"{color_images - paired} of {color_images} colour images have no depth image"
            )


def _typical_frames(frames: RawFrames) -> list[Frame]:
    """A few frames of the commonest size, so that one bad image does not decide for all."""
    count = len(frames)
    indices = [round(x) for n in (_SAMPLES, _MAX_TRIES) for x in np.linspace(0, count - 1, n)]
    samples, errors = [], []
    for index in dict.fromkeys(indices):
        try:
            samples.append(frames.sample(index))
        except InputError as error:
            errors.append(str(error))
        if len(samples) == _SAMPLES:
            break
    if not samples:
        raise InputError(f"no usable frame: {errors[0]}")
    sizes = Counter((frame.rgb.shape, frame.depth.shape) for frame in samples).most_common(1)[0][0]
    return [frame for frame in samples if (frame.rgb.shape, frame.depth.shape) == sizes]
