import numpy as np

from cbknn_slam_core.estimation import pose_graph
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3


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
