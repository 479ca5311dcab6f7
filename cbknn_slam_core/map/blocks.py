"""The whole map at one moment, for any thread. Unchanged blocks are shared between moments."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.backend.transfers import upload
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.gaussian_store import FrozenBlock, moved
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.map.submap import Submap
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer
from cbknn_slam_core.rendering.types import Gaussians, View


@dataclass(frozen=True)
class MapChanges:
    """What brings a reader's copy of the Gaussians nearer to the map."""

    poses: dict[int, np.ndarray]
    """T_world_keyframe of every block in the map frame, oldest first."""
    blocks: dict[int, tuple[int, np.ndarray]]
    """The revision and Gaussians (14, N) of blocks that changed, in their keyframes' frames."""
    gaussians: int
    levelled: bool


@dataclass(frozen=True)
class MapBlocks:
    snapshot: MapSnapshot = field(default_factory=MapSnapshot)
    blocks: Mapping[int, FrozenBlock] = field(default_factory=dict)
    """Each kept keyframe's Gaussians, in its frame: a loop changes the poses, and no block."""
    guesses: Mapping[int, FrozenBlock] = field(default_factory=dict)
    """Some keyframes' Gaussians of guessed depth, which are only for the eye."""

    def of(self, id: int, guesses: bool = True) -> list[FrozenBlock]:
        return [self.blocks[id], *([self.guesses[id]] if guesses and id in self.guesses else [])]

    def revision(self, id: int) -> int:
        return max(block.revision for block in self.of(id))

    def gaussians(self, limit: int | None = None, guesses: bool = True) -> Gaussians:
        """A copy in the map frame, thinned evenly to `limit`."""
        blocks = [(id, block) for id in self.snapshot.ids() for block in self.of(id, guesses)]
        total = sum(block.count for _, block in blocks)
        stride = 1 if limit is None else max(1, -(-total // max(limit, 1)))
        parts, seen = [np.zeros((native.PARAMETERS, 0), np.float32)], 0
        for id, block in blocks:
            chosen = block.parameters[:, -seen % stride :: stride]
            parts.append(moved(chosen, self.snapshot.poses[id]))
            seen += block.count
        return Gaussians.unpack(np.hstack(parts)[:, :limit])

    def changes(self, known: Mapping[int, int], limit: int) -> MapChanges:
        """About `limit` Gaussians of the blocks whose `known` revision is stale, stalest first."""
        ids, blocks = self.snapshot.ids(), {}
        stale = (id for id in ids if known.get(id) != self.revision(id))
        for id in sorted(stale, key=lambda id: known.get(id, 0)):
            if limit <= 0:
                break
            blocks[id] = (
                self.revision(id),
                np.hstack([block.parameters for block in self.of(id)]),
            )
            limit -= blocks[id][1].shape[1]
        poses = dict(zip(ids, self.snapshot.poses[ids], strict=True))
        total = sum(block.count for id in self.blocks for block in self.of(id))
        return MapChanges(poses, blocks, total, self.snapshot.levelled)

    def submaps(self) -> list[Submap]:
        keyframes, poses = self.snapshot.keyframes, self.snapshot.poses
        return [Submap(keyframes[id], poses[id], self.blocks[id]) for id in self.snapshot.ids()]


class BlockRenderer:
    """Draws on the caller's thread, with kernels of its own. A card is sent only new blocks."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._rasterizer = backend, Rasterizer(backend)
        self._on_device: dict[FrozenBlock, Block] = {}

    def render(self, map: MapBlocks, T_world_camera: np.ndarray, camera: Camera) -> View:
        owners = {block: id for id in map.snapshot.ids() for block in map.of(id)}
        poses = se3.inverse(T_world_camera) @ map.snapshot.poses[list(owners.values())]
        with self._backend.running():
            self._on_device = {
                block: self._on_device.get(block)
                or Block(upload(block.slots, self._backend.device))
                for block in owners
            }
            blocks = list(self._on_device.values())
            return View.of(to_host(self._rasterizer.forward(blocks, poses, camera)))
