"""The map's Gaussians: one block for each kept keyframe, in that keyframe's frame.

So a correction of the pose graph moves them at no cost, and a render skips whole blocks.
"""

import itertools
from collections.abc import Iterable

import torch

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.rendering.rasterizer import Block, aligned
from cbknn_slam_core.rendering.types import OPACITY

_VERSIONS = itertools.count(1)


class GaussianStore:
    """Blocks in use are on the device, with Adam's state. The others rest, bare, on the host."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._blocks: dict[int, Block] = {}
        self._in_use: set[int] = set()
        self._ends: dict[int, int] = {}  # every slot from here on is empty
        self._counts: dict[int, int] = {}
        self.revisions: dict[int, int] = {}
        self.versions: dict[int, int] = {}
        """Higher after any edit, training too. No other block or map ever has the same."""
        self.bytes = 0

    def __len__(self) -> int:
        """As of each block's last `recount`."""
        return sum(self._counts.values())

    def block(self, id: int, trainable: bool = False) -> Block:
        """On the device; with Adam's state only if `trainable`."""
        block = self._blocks[id]
        if id not in self._in_use:
            block = self._set(id, Block(block.parameters.to(self._device)))
            self._in_use.add(id)
        if not trainable:
            return Block(block.parameters)
        self.versions[id] = next(_VERSIONS)
        if block.state is None:
            state = block.parameters.new_zeros(native.ADAM_PLANES, block.parameters.shape[1])
            block = self._set(id, Block(block.parameters, state))
        return block

    def copy(self, id: int) -> torch.Tensor:
        """(14, N) on the host, without the empty slots."""
        parameters = self._blocks[id].parameters.cpu().numpy()
        return torch.from_numpy(parameters.compress(parameters[OPACITY] > 0, axis=1))

    def put(self, id: int, parameters: torch.Tensor) -> None:
        """Replace the block."""
        self._set(id, Block(_padded(parameters.cpu(), aligned(parameters.shape[1]))))
        self._in_use.discard(id)
        self._ends[id], self.versions[id] = parameters.shape[1], next(_VERSIONS)
        self.recount([id])

    def append(self, id: int, parameters: torch.Tensor) -> None:
        block, end, added = self.block(id, trainable=True), self._ends[id], parameters.shape[1]
        if end + added > block.parameters.shape[1] and block.state is not None:
            kept = (block.parameters[OPACITY] > 0).nonzero()[:, 0]
            end, size = len(kept), aligned((len(kept) + added) * 5 // 4)
            rows = (tensor.index_select(1, kept) for tensor in (block.parameters, block.state))
            block = self._set(id, Block(*(_padded(tensor, size) for tensor in rows)))
        block.parameters[:, end : end + added] = parameters.to(self._device)
        self._ends[id] = end + added
        self.recount([id])

    def remove(self, id: int) -> None:
        self.bytes -= _bytes(self._blocks.pop(id))
        self._in_use.discard(id)
        for table in (self._counts, self.revisions, self.versions, self._ends):
            del table[id]

    def rest_all_but(self, ids: Iterable[int]) -> None:
        for id in self._in_use - set(ids):
            if self._blocks[id].state is not None or self._device.type != "cpu":
                self.put(id, self.copy(id))
            self._in_use.discard(id)

    def recount(self, ids: Iterable[int]) -> None:
        """Take note of Gaussians that kernels have removed."""
        for id in ids:
            count = int(self._blocks[id].parameters[OPACITY].count_nonzero())
            if count != self._counts.get(id):
                self._counts[id], self.revisions[id] = count, self.revisions.get(id, 0) + 1
                self.versions[id] = next(_VERSIONS)

    def _set(self, id: int, block: Block) -> Block:
        self.bytes += _bytes(block) - (_bytes(self._blocks[id]) if id in self._blocks else 0)
        self._blocks[id] = block
        return block


def _bytes(block: Block) -> int:
    return 4 * (block.parameters.numel() + (0 if block.state is None else block.state.numel()))


def _padded(rows: torch.Tensor, size: int) -> torch.Tensor:
    padded = rows.new_zeros(len(rows), size)
    padded[:, : rows.shape[1]] = rows
    return padded
