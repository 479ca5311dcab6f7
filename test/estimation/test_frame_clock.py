import numpy as np
import pytest

from cbknn_slam_core import Frame
from cbknn_slam_core.estimation.frame_clock import FrameClock


@pytest.mark.parametrize("gaps", [[6], [9], [8, 12, 7]])
def test_frames_that_were_skipped_at_the_start_shift_no_later_stamp(gaps):
    stamps, clock = (1000 + np.cumsum([0, *gaps, *[1] * 10]) / 30).tolist(), FrameClock()
    rgb, depth = np.zeros((2, 2, 3), np.uint8), np.ones((2, 2), np.float32)
    assert [clock.timed(Frame(stamp, rgb, depth)).stamp for stamp in stamps] == stamps
