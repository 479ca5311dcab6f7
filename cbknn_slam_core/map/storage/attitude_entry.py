"""attitudes.f64: the graph's gravity and floor factors, one row a node that has them."""

from collections.abc import Mapping

import numpy as np

from cbknn_slam_core.estimation.attitude import Attitude

ATTITUDES, COLUMNS = "attitudes.f64", 17
_NONE = -1


def packed(attitudes: Mapping[int, Attitude]) -> bytes:
    rows = np.zeros((len(attitudes), COLUMNS), "<f8")
    for row, (node, each) in zip(rows, attitudes.items(), strict=True):
        row[0], row[1], row[2:5], row[5:14] = node, _NONE, each.up, each.covariance.flat
        if each.floor is not None:
            row[1], row[14:] = each.floor, each.foot
    return rows.tobytes()


def unpacked(rows: np.ndarray, nodes: int) -> dict[int, Attitude]:
    ids, floors, covariances = *rows[:, :2].astype(int).T, rows[:, 5:14].reshape(-1, 3, 3)
    level = floors != _NONE
    if not (((ids >= 0) & (ids < nodes)).all() and np.isin(floors[level], ids[level]).all()):
        raise ValueError(f"{ATTITUDES} refers to a keyframe or a floor that it does not have")
    if (
        len(set(ids)) < len(ids)
        or np.abs(rows[:, 2:]).max(initial=0) > 1e3
        or (np.linalg.eigvalsh(covariances) < -1e-6).any()
    ):
        raise ValueError(f"{ATTITUDES} holds an impossible value")
    return {
        int(id): Attitude(row[2:5], covariance, *((row[14:], int(floor)) if floor != _NONE else ()))
        for id, floor, row, covariance in zip(ids, floors, rows, covariances, strict=True)
    }
