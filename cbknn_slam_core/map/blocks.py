"""The whole map at one moment, for any thread. Unchanged blocks are shared between moments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from weakref import WeakKeyDictionary

import numpy as np

from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.backend.transfers import upload
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.gaussian_store import FrozenBlock, moved
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.map.submap import Submap
from cbknn_slam_core.rendering.frustum import in_view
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
    """Draws on the caller's thread, with kernels of its own. A card is sent the blocks in view that
    it lacks, and holds each until it is out of view or no map has it any more."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._rasterizer = backend, Rasterizer(backend)
        self._on_device: WeakKeyDictionary[FrozenBlock, Block] = WeakKeyDictionary()

    def render(self, map: MapBlocks, T_world_camera: np.ndarray, camera: Camera) -> View:
        owners = {block: id for id in map.snapshot.ids() for block in map.of(id) if block.count}
        poses = se3.inverse(T_world_camera) @ map.snapshot.poses[list(owners.values())]
        seen = in_view([block.extent for block in owners], poses, camera)
        with self._backend.running():
            blocks = self._hold_only(list(compress(owners, seen)))
            return View.of(to_host(self._rasterizer.forward(blocks, poses[seen], camera)))

    def _hold_only(self, blocks: list[FrozenBlock]) -> list[Block]:
        """The others go first, so that the new ones can have their memory."""
        held = self._on_device
        for block in set(held).difference(blocks):
            del held[block]
        for block in blocks:
            if block not in held:
                held[block] = Block(upload(block.slots, self._backend.device))
        return [held[block] for block in blocks]
