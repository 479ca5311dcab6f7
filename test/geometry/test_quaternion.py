import numpy as np
from scipy.spatial.transform import Rotation

from cbknn_slam_core.geometry import quaternion, se3


def test_both_ways_agree_with_scipy():
    awkward = np.vstack([np.zeros(3), [1e-9, 0, 0], np.pi * np.eye(3), [0, 0, np.pi - 1e-9]])
    turns = Rotation.from_rotvec(
        np.vstack([awkward, np.random.default_rng(0).normal(0, 2, (99, 3))])
    )
    matrices, expected = turns.as_matrix(), turns.as_quat()
    np.testing.assert_allclose(quaternion.to_matrix(-1.05 * expected), matrices, atol=1e-12)
    found = quaternion.of_pose(se3.compose(matrices, np.ones(3)))
    signs = np.sign((found * expected).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(found, signs * expected, atol=1e-12)
    assert (found[:, 3] >= 0).all()
