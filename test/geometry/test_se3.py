import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.linalg import expm

from cbknn_slam_core.geometry import se3

twists = arrays(float, 6, elements=st.floats(-1.8, 1.8))
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@seeded
@given(twists)
def test_exp_is_the_matrix_exponential_and_log_undoes_it(twist):
    matrix = np.zeros((4, 4))
    matrix[:3, :3], matrix[:3, 3] = np.cross(np.eye(3), twist[3:]), twist[:3]
    np.testing.assert_allclose(se3.exp(twist), expm(matrix), atol=1e-9)
    np.testing.assert_allclose(se3.log(se3.exp(twist)), twist, atol=1e-9)
    assert se3.angle(se3.exp(twist)) == pytest.approx(np.linalg.norm(twist[3:]), abs=1e-7)


@seeded
@given(twists, twists)
def test_inverse_adjoint_and_fit(a, b):
    T, points = se3.exp(a), np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_allclose(T @ se3.inverse(T), np.eye(4), atol=1e-9)
    np.testing.assert_allclose(T @ se3.exp(b), se3.exp(se3.adjoint(T) @ b) @ T, atol=1e-8)
    np.testing.assert_allclose(se3.fit(points, se3.transform(T, points)), T, atol=1e-8)


@pytest.mark.parametrize("angle", [0, 1e-9, 1e-4, 2e-3, 2.2, np.pi - 1e-7])
def test_log_is_exact_from_no_turn_to_half_a_turn_about_any_axis(angle):
    axes = np.array([*np.eye(3), *-np.eye(3), [0.6, -0.8, 0], [0, 0.6, 0.8]])
    twists = np.c_[np.full((8, 3), 0.7), angle * axes].reshape(2, 4, 6)
    np.testing.assert_allclose(se3.log(se3.exp(twists)), twists, atol=1e-9)


def test_other_shapes_are_refused():
    assert se3.inverse(np.zeros((0, 4, 4))).shape == (0, 4, 4)
    with pytest.raises(ValueError, match="4x4"):
        se3.log(np.eye(3))
