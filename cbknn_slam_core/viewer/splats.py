"""The browser's copy of the Gaussians: one scene node for each keyframe's block."""

import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cbknn_slam_core.geometry import quaternion
from cbknn_slam_core.io.exports.ply import as_arrays
from cbknn_slam_core.map.blocks import MapChanges
from cbknn_slam_core.rendering.types import Gaussians

if TYPE_CHECKING:
    from viser import GaussianSplatHandle, SceneApi

_UNITS_PER_METRE = 100
"""viser keeps covariances in half precision, which in square metres would lose the small ones."""
_MAX_SCALE = 2.5
"""In metres: the largest whose square half precision holds in those units."""


@dataclass
class _Node:
    handle: "GaussianSplatHandle"
    checksum: int


class Splats:
    def __init__(self, scene: "SceneApi") -> None:
        self._scene = scene
        self._nodes: dict[int, _Node] = {}
        self._poses: dict[int, np.ndarray] = {}
        self.versions: dict[int, int] = {}

    def apply(self, changes: MapChanges) -> None:
        """A loop closure costs a pose for each block, and none of its Gaussians."""
        for id in self.versions.keys() - changes.poses.keys():
            del self.versions[id]
            self._remove(id)
        for id, (version, parameters) in changes.blocks.items():
            self.versions[id] = version
            checksum = zlib.crc32(np.ascontiguousarray(parameters).data)
            if id not in self._nodes or checksum != self._nodes[id].checksum:
                self._send(id, Gaussians.unpack(parameters), checksum, changes.poses[id])
        for id, node in self._nodes.items():
            if not np.array_equal(self._poses[id], changes.poses[id]):
                self._poses[id] = changes.poses[id]
                node.handle.wxyz, node.handle.position = placement(changes.poses[id])

    def _send(self, id: int, gaussians: Gaussians, checksum: int, pose: np.ndarray) -> None:
        if not len(gaussians):
            self._remove(id)
        elif node := self._nodes.get(id):
            node.handle.buffer = _packed(*_attributes(gaussians))
            node.checksum = checksum
        else:
            wxyz, position = placement(pose)
            handle = self._scene.add_gaussian_splats(
                f"/map/{id}",
                *_attributes(gaussians),
                scale=1 / _UNITS_PER_METRE,
                wxyz=wxyz,
                position=position,
            )
            self._nodes[id], self._poses[id] = _Node(handle, checksum), pose

    def _remove(self, id: int) -> None:
        if id in self._nodes:
            self._nodes.pop(id).handle.remove()
            del self._poses[id]


def placement(T_world_node: np.ndarray) -> tuple[Any, Any]:
    """The quaternion w x y z, and the position."""
    return np.roll(quaternion.of_pose(T_world_node), 1), T_world_node[:3, 3]


def _attributes(gaussians: Gaussians) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Centres, covariances, colours and opacities."""
    means, scales, quats, opacities, colors = as_arrays(gaussians)
    rotations = quaternion.to_matrix(np.roll(quats, -1, axis=1)).astype(np.float32)
    axes = rotations * (_UNITS_PER_METRE * np.minimum(scales, _MAX_SCALE))[:, None]
    return _UNITS_PER_METRE * means, axes @ axes.swapaxes(1, 2).copy(), colors, opacities[:, None]


def _packed(
    centres: np.ndarray, covariances: np.ndarray, colors: np.ndarray, opacities: np.ndarray
) -> np.ndarray:
    """viser's buffer of 32 bytes a Gaussian. Its own `set_gaussians` fails before NumPy 1.23."""
    rows = np.zeros(
        len(centres), [("xyz", "f4", 3), ("", "u4"), ("cov", "f2", 6), ("rgba", "u1", 4)]
    )
    above, beside = np.triu_indices(3)
    rows["xyz"], rows["cov"] = centres, covariances[:, above, beside]
    rows["rgba"] = (255 * np.c_[colors, opacities]).clip(0, 255)
    return rows.view(np.uint32).reshape(-1, 8)
