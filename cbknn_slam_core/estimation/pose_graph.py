"""Keyframe poses that best agree with the motions between them, with gravity and with the floor."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.estimation.attitude import Attitude, heights, tilt_errors
from cbknn_slam_core.estimation.thresholds import FLOOR_HEIGHT
from cbknn_slam_core.geometry import se3

# Errors are in standard deviations. Past this many, a factor's pull fades (Cauchy).
OUTLIER_SCALE = 5.0
CONVERGED = 1e-4
_GAUGE = 1e12
_MOST_DENSE_POSES = 64


@dataclass(frozen=True)
class Edge:
    a: int
    b: int
    T_a_b: np.ndarray
    information: np.ndarray
    """(6, 6) of x, where the true motion is T_a_b exp(x)."""
    travel: float = 0.0
    """Metres of ordinary tracking that would leave as much drift."""
    loop: int | None = None
    """The loop that must be true for this edge to be, by its young node."""


@dataclass(frozen=True)
class _Factors:
    """N linearised factors, each on K poses and with M residuals."""

    nodes: np.ndarray
    """(N, K)."""
    residuals: np.ndarray
    """(N, M)."""
    jacobians: np.ndarray
    """(N, M, 6 K)."""
    information: np.ndarray
    """(N, M, M)."""

    @property
    def deviations(self) -> np.ndarray:
        return np.sqrt(np.einsum("ei,eij,ej->e", self.residuals, self.information, self.residuals))


def optimize(
    poses: np.ndarray,
    edges: Sequence[Edge],
    free: Collection[int],
    iterations: int,
    robust: bool,
    attitudes: Mapping[int, Attitude] | None = None,
    roots: Collection[int] = (),
) -> np.ndarray:
    """Gauss-Newton on `poses` (N, 4, 4), which are indexed by the edges' ends. Only `free` move,
    and those of them that are `roots` only tilt."""
    moving, poses = np.array(sorted(free), dtype=int), poses.copy()
    if not (edges and len(moving)):
        return poses
    slots = np.full(len(poses), -1)
    slots[moving] = np.arange(len(moving))
    motions, held = _Motions(edges), moving[np.isin(moving, list(roots))]
    for _ in range(iterations):
        factors = [
            motions.at(poses),
            *_levelling(poses, moving, attitudes or {}),
            _gauge(poses, held),
        ]
        step = _solve(factors, slots, len(moving), robust)
        poses[moving] = se3.orthonormalized(poses[moving] @ se3.exp(step))
        if np.abs(step).max() < CONVERGED:
            break
    return poses


def strains(poses: np.ndarray, edges: Sequence[Edge], slack: np.ndarray) -> np.ndarray:
    """Each edge's error in deviations, with the covariance `slack` added to its own."""
    motions = _Motions(edges)
    motions.information = np.linalg.inv(np.linalg.inv(motions.information) + slack)
    return motions.at(poses).deviations


class _Motions:
    def __init__(self, edges: Sequence[Edge]) -> None:
        self.ends = np.array([(edge.a, edge.b) for edge in edges], dtype=int)
        self.T_b_a = se3.inverse(np.array([edge.T_a_b for edge in edges]))
        self.information = np.array([edge.information for edge in edges])

    def at(self, poses: np.ndarray) -> _Factors:
        motions = se3.inverse(poses[self.ends[:, 0]]) @ poses[self.ends[:, 1]]
        d_a = -se3.adjoint(se3.inverse(motions))
        jacobians = np.concatenate([d_a, np.broadcast_to(np.eye(6), d_a.shape)], axis=2)
        return _Factors(self.ends, se3.log(self.T_b_a @ motions), jacobians, self.information)


def _levelling(
    poses: np.ndarray, nodes: np.ndarray, attitudes: Mapping[int, Attitude]
) -> Iterator[_Factors]:
    known = {node: attitudes[node] for node in nodes.tolist() if node in attitudes}
    if not known:
        return
    ids, ups = np.array(list(known)), np.array([each.up for each in known.values()])
    information = np.linalg.inv([each.noise for each in known.values()])
    yield _Factors(ids[:, None], *tilt_errors(poses[ids], ups), information)
    pairs = [(each.floor, node) for node, each in known.items() if each.floor not in (None, node)]
    if pairs:
        ends = np.array(pairs)
        feet = np.array([[attitudes[node].foot for node in pair] for pair in ends.tolist()])
        height, slope = heights(poses[ends], feet)
        jacobians = np.concatenate([-slope[:, 0], slope[:, 1]], axis=2)
        information = np.full((len(ends), 1, 1), FLOOR_HEIGHT**-2)
        yield _Factors(ends, height[:, 1] - height[:, 0], jacobians, information)


def _gauge(poses: np.ndarray, roots: np.ndarray) -> _Factors:
    """Holds their positions and headings."""
    jacobians = np.zeros((len(roots), 4, 6))
    jacobians[:, :3, :3], jacobians[:, 3, 3:] = np.eye(3), poses[roots, 2, :3]
    information = np.broadcast_to(_GAUGE * np.eye(4), (len(roots), 4, 4))
    return _Factors(roots[:, None], np.zeros((len(roots), 4)), jacobians, information)


def _solve(kinds: list[_Factors], slots: np.ndarray, size: int, robust: bool) -> np.ndarray:
    side = 6 * size
    entries, gradient = [(np.full(side, 1e-6), np.arange(side), np.arange(side))], np.zeros(side)
    for factors in (each for each in kinds if len(each.nodes)):
        weights = 1 / (1 + robust * (factors.deviations / OUTLIER_SCALE) ** 2)
        weighted = factors.jacobians.swapaxes(1, 2) @ (weights[:, None, None] * factors.information)
        blocks, pulls = (
            weighted @ factors.jacobians,
            (weighted @ factors.residuals[..., None])[..., 0],
        )
        # Fixed poses get negative indices.
        index = (6 * slots[factors.nodes][..., None] + np.arange(6)).reshape(len(blocks), -1)
        rows, columns = np.broadcast_arrays(index[:, :, None], index[:, None, :])
        used = (rows >= 0) & (columns >= 0)
        entries.append((blocks[used], rows[used], columns[used]))
        gradient += np.bincount(index[index >= 0], pulls[index >= 0], side)
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    if size <= _MOST_DENSE_POSES:
        hessian = np.bincount(rows * side + columns, values).reshape(side, side)
        return -np.linalg.solve(hessian, gradient).reshape(size, 6)
    from scipy.sparse import csc_matrix, linalg  # slow to import, and a room does without

    hessian = csc_matrix((values, (rows, columns)))
    factorised = linalg.splu(hessian, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    return -factorised.solve(gradient).reshape(size, 6)
