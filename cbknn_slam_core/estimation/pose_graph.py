"""Keyframe poses that best agree with the measured motions between them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from cbknn_slam_core.geometry import se3

# Errors are in standard deviations. Past this many, an edge's pull fades (Cauchy).
OUTLIER_SCALE = 5.0
CONVERGED = 1e-4


@dataclass(frozen=True)
class Edge:
    a: int
    b: int
    T_a_b: np.ndarray
    information: np.ndarray
    """(6, 6) of x, where the true motion is T_a_b exp(x)."""
    travel: float = 0.0
    """Metres of ordinary tracking that would leave as much drift."""


def optimize(
    poses: np.ndarray, edges: Sequence[Edge], free: Collection[int], iterations: int, robust: bool
) -> np.ndarray:
    """Gauss-Newton on `poses` (N, 4, 4), which are indexed by the edges' ends. Only `free` move."""
    problem, moving, poses = _Problem(edges), np.array(sorted(free), dtype=int), poses.copy()
    if not (edges and len(moving)):
        return poses
    slots = np.full(len(poses), -1)
    slots[moving] = np.arange(len(moving))
    for _ in range(iterations):
        step = problem.step(poses, slots, len(moving), robust)
        poses[moving] = se3.orthonormalized(poses[moving] @ se3.exp(step))
        if np.abs(step).max() < CONVERGED:
            break
    return poses


class _Problem:
    def __init__(self, edges: Sequence[Edge]) -> None:
        self.ends = np.array([(edge.a, edge.b) for edge in edges], dtype=int).reshape(-1, 2)
        self.T_b_a = se3.inverse(np.array([edge.T_a_b for edge in edges]).reshape(-1, 4, 4))
        self.information = np.array([edge.information for edge in edges]).reshape(-1, 6, 6)

    def errors(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        twists = se3.log(self.T_b_a @ self._motions(poses))
        return twists, np.sqrt(np.einsum("ei,eij,ej->e", twists, self.information, twists))

    def step(self, poses: np.ndarray, slots: np.ndarray, size: int, robust: bool) -> np.ndarray:
        twists, deviations = self.errors(poses)
        weights = 1 / (1 + robust * (deviations / OUTLIER_SCALE) ** 2)
        d_a = -se3.adjoint(se3.inverse(self._motions(poses)))
        jacobians = np.concatenate([d_a, np.broadcast_to(np.eye(6), d_a.shape)], axis=2)
        weighted = jacobians.swapaxes(1, 2) @ (weights[:, None, None] * self.information)
        blocks, gradients = weighted @ jacobians, (weighted @ twists[..., None])[..., 0]

        index = (6 * slots[self.ends][..., None] + np.arange(6)).reshape(-1, 12)  # fixed: negative
        rows, columns = np.broadcast_arrays(index[:, :, None], index[:, None, :])
        used = (rows >= 0) & (columns >= 0)
        hessian = sparse.csc_matrix((blocks[used], (rows[used], columns[used])), (6 * size,) * 2)
        hessian += 1e-6 * sparse.identity(6 * size, format="csc")
        gradient = np.bincount(index[index >= 0], gradients[index >= 0], 6 * size)
        factors = splu(hessian, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        return -factors.solve(gradient).reshape(size, 6)

    def _motions(self, poses: np.ndarray) -> np.ndarray:
        return se3.inverse(poses[self.ends[:, 0]]) @ poses[self.ends[:, 1]]
