import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.linalg import expm

from cbknn_slam_core import Camera, Config, InputError
from cbknn_slam_core.estimation import pose_graph
from cbknn_slam_core.estimation.pose_graph import Edge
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


def test_binning_keeps_rays_in_place():
    camera = Camera(500, 510, 321.5, 238.2, 640, 480)
    centre_of_block = camera.backproject(np.array(31.0), np.array(61.0), np.array(2.0))
    np.testing.assert_allclose(camera.binned(3).project(centre_of_block)[:2], (10, 20))


def test_the_pose_graph_closes_a_ring_and_ignores_a_false_edge():
    step, weight = se3.exp(np.array([0.5, 0, 0, 0, 0, 2 * np.pi / 12])), 1e4 * np.eye(6)
    truth = np.array([np.linalg.matrix_power(step, k) for k in range(12)])
    edges = [Edge(k, (k + n) % 12, truth[n], weight) for k in range(12) for n in (1, 2)]
    drifted = np.array(
        [np.linalg.matrix_power(step @ se3.exp(np.full(6, 0.01)), k) for k in range(12)]
    )
    closed = pose_graph.optimize(drifted, edges, range(1, 12), 10, robust=False)
    np.testing.assert_allclose(closed, truth, atol=1e-6)
    misled = pose_graph.optimize(
        closed, [*edges, Edge(2, 8, np.eye(4), weight)], range(1, 12), 10, True
    )
    np.testing.assert_allclose(misled, truth, atol=0.005)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"smoothing.colour": False}, "nearest is 'smoothing.color'"),
        ({"smoothing": {"k0": 99}}, "smoothing.k0=99"),
        ({"depth.min": 7}, "less than depth.max"),
        ({"depth.max": "nan"}, "depth.max"),
    ],
)
def test_a_bad_setting_is_refused_by_name(changes, cause):
    with pytest.raises(InputError, match=cause):
        Config().updated(changes)
