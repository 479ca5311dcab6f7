import cv2
import numpy as np

from cbknn_slam_core.backend.kernels import native


def test_descriptors_are_matched_as_opencv_matches_them():
    ours, theirs = np.random.default_rng(0).integers(0, 256, (2, 50, 32), np.uint8)
    theirs[7] = theirs[30] = ours[3]
    distances, nearest = cv2.batchDistance(ours, theirs, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2)
    assert np.array_equal(native.two_nearest(ours, theirs), np.c_[nearest[:, 0], distances])
