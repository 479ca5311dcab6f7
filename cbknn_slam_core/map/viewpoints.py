"""The images that a map is refined on: its keyframes, and the frames of a recording."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from cbknn_slam_core.alignment.pyramid import Image, masked_like, working_images
from cbknn_slam_core.alignment.shutter import ShutterMotion, deskew
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.config import DepthConfig
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.snapshot import MapSnapshot

MAX_VELOCITY_GAP = 0.3
"""Poses that are more seconds apart say nothing about the motion during a frame."""


@dataclass(eq=False)
class Viewpoint:
    """An image is read again for every use, so that a long recording takes no more memory."""

    stamp: float
    camera: Camera
    read: Callable[[], Frame]
    T_world_camera: np.ndarray
    shutter: ShutterMotion
    """How the camera moved while it took the image."""
    trained: bool = True
    scored: bool = False
    keyframe: Keyframe | None = None


def of_keyframes(snapshot: MapSnapshot) -> dict[int, Viewpoint]:
    """A camera's timing is learnt as a run goes on, so its last estimate serves all its images."""
    keyframes = [snapshot.keyframes[id] for id in snapshot.ids()]
    timings = {each.image.camera: each.shutter.timing for each in keyframes}
    viewpoints = {}
    for each in keyframes:
        shutter = (
            replace(each.shutter, timing=timings[each.image.camera])
            if each.original
            else ShutterMotion()
        )
        camera, read = (each.original or each.image).camera, partial(_full_frame, each)
        viewpoints[each.id] = Viewpoint(
            each.stamp, camera, read, snapshot.poses[each.id], shutter, keyframe=each
        )
    return viewpoints


def velocities(trajectory: Trajectory) -> np.ndarray:
    """(N, 6) in the camera's frame, from the poses before and after each."""
    if len(trajectory) < 2:
        return np.zeros((len(trajectory), 6))
    seconds = np.diff(trajectory.stamps)[:, None]
    steps = se3.log(se3.inverse(trajectory.poses[:-1]) @ trajectory.poses[1:])
    usable = (seconds > 0) & (seconds < MAX_VELOCITY_GAP)
    padded = np.pad(np.c_[steps, seconds] * usable, ((1, 1), (0, 0)))
    around = padded[:-1] + padded[1:]
    return around[:, :6] / np.maximum(around[:, 6:], 0.005)


def trajectory_of(viewpoints: list[Viewpoint]) -> Trajectory:
    poses = np.reshape([each.T_world_camera for each in viewpoints], (-1, 4, 4))
    return Trajectory(np.array([each.stamp for each in viewpoints]), poses)


def deskewed_images(
    backend: Backend, viewpoints: list[Viewpoint], limits: DepthConfig, binning: int = 1
) -> Iterator[tuple[Viewpoint, Image]]:
    """With the shutter undone, and a keyframe's mask. The next is decoded meanwhile."""

    def decode(viewpoint: Viewpoint) -> tuple[np.ndarray, np.ndarray]:
        return working_images(viewpoint.read(), binning, limits)

    with ThreadPoolExecutor(1, "decoder") as decoder:
        requests = (decoder.submit(decode, each) for each in viewpoints)
        coming = next(requests, None)
        for viewpoint in viewpoints:
            assert coming is not None
            images, coming = coming.result(), next(requests, None)
            image = Image.of(viewpoint.camera.binned(binning), *images, backend.device)
            image, keyframe = deskew(backend, image, viewpoint.shutter), viewpoint.keyframe
            yield viewpoint, masked_like(image, keyframe.image) if keyframe else image


def _full_frame(keyframe: Keyframe) -> Frame:
    """Without the depth that has since been seen through, which would train the past back in."""
    known = keyframe.image.depth
    if keyframe.original is None:
        return Frame(keyframe.stamp, keyframe.image.rgb, known)
    rgb, depth = keyframe.original.read().decoded()
    # Binning and the shutter's correction fray the edges of the depth, too.
    mended = cv2.dilate(known, np.ones((3, 3), np.uint8))
    kept = cv2.resize(mended, depth.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    return Frame(keyframe.stamp, rgb, depth * kept)
