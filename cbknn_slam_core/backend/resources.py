"""The threads and the resolution that a run works with."""

import math
import os

import cv2

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import Camera

MIN_WORKING_SIDE = 24
MAX_DEFAULT_THREADS = 8


def binning_for(camera: Camera, width: int) -> int:
    """The whole factor that brings the image nearest to a 4:3 one of this width."""
    side = min(camera.width, camera.height)
    if side < MIN_WORKING_SIDE:
        raise InputError(
            f"an image of {camera.width}x{camera.height} is too small to track: "
            f"it needs {MIN_WORKING_SIDE} pixels a side"
        )
    pixels = 0.75 * width**2
    factor = math.floor(math.sqrt(camera.width * camera.height / pixels) + 0.6)
    return max(1, min(factor, side // MIN_WORKING_SIDE))


class ThreadBudget:
    """Our kernels get the threads. OpenCV, whose share of the work is small arrays, gets one
    until `release`: its idle threads spin, on the cores that we need."""

    _holders = 0
    _before = 1

    def __init__(self, threads: int, live: bool = False) -> None:
        threads = threads or min(len(os.sched_getaffinity(0)), MAX_DEFAULT_THREADS)
        self.tracker = max(1, threads // 3)
        # In lockstep the tracker's cores are idle while it waits; live, it must find them free.
        self.mapper = max(1, threads - self.tracker) if live else threads
        self.reader = 1 if live else threads
        self._held = True
        if not ThreadBudget._holders:
            ThreadBudget._before = cv2.getNumThreads()
            cv2.setNumThreads(1)
        ThreadBudget._holders += 1

    def release(self) -> None:
        if self._held:
            self._held = False
            ThreadBudget._holders -= 1
            if not ThreadBudget._holders:
                cv2.setNumThreads(ThreadBudget._before)
