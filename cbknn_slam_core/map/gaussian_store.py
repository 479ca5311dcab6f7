"""The map's Gaussians: one block for each kept keyframe, in that keyframe's frame.

So a correction of the pose graph moves them at no cost, and a render skips whole blocks.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from cbknn_slam_core.backend.arrays import CPU, Device, library, on_card, size, to_host, zeros
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import is_card_failure, native
from cbknn_slam_core.backend.transfers import Download, upload
from cbknn_slam_core.geometry import quaternion
from cbknn_slam_core.rendering.frustum import Extent
from cbknn_slam_core.rendering.rasterizer import Block, aligned, padded
from cbknn_slam_core.rendering.types import MEANS, OPACITY, QUATS

_REVISIONS = itertools.count(1)


@dataclass(frozen=True, eq=False)
class FrozenBlock:
    """A block that nobody writes to any more, so that any thread may hold it."""

    slots: np.ndarray
    """(14, N) on the host, as the rasterizer reads them: some are empty."""
    revision: int = field(default_factory=_REVISIONS.__next__)
    """Higher after any edit, training too. No other block, of any map, has the same."""

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.slots[OPACITY] > 0))

    @property
    def parameters(self) -> np.ndarray:
        """(14, count). Not to be written to: it may be a view."""
        if (self.slots[OPACITY, : self.count] > 0).all():
            return self.slots[:, : self.count]
        return _alive(self.slots)

    @cached_property
    def extent(self) -> Extent:
        """Only if it holds a Gaussian."""
        return Extent.of(self.parameters)


class GaussianStore:
    """Blocks in use are on the device, with Adam's state. The others rest, bare, on the host, where
    readers share them: one is copied before it is used again."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._blocks: dict[int, Block] = {}
        self._in_use: set[int] = set()
        self._ends: dict[int, int] = {}  # every slot from here on is empty
        self._counts: dict[int, int] = {}
        self._recounts: dict[int, Download] = {}
        self._leaving: dict[int, Download] = {}  # void once the block is handed out again
        self._frozen: dict[int, FrozenBlock] = {}
        self.bytes = 0

    def __len__(self) -> int:
        """As of each block's last `recount`."""
        while self._recounts:
            id, count = self._recounts.popitem()
            self._counts[id] = int(count.result())
        return sum(self._counts.values())

    def __contains__(self, id: int) -> bool:
        return id in self._blocks

    def ids(self) -> list[int]:
        return list(self._blocks)

    def block(self, id: int, trainable: bool = False) -> Block:
        """On the device; with Adam's state only if `trainable`."""
        block = self._blocks[id]
        self._leaving.pop(id, None)
        if id not in self._in_use:
            if self._device != CPU:
                self._freeze(id)  # to go back to, should the card fail
                block = self._set(id, Block(upload(block.parameters, self._device)))
            elif id in self._frozen:
                block = self._set(id, Block(padded(block.parameters)))
            self._in_use.add(id)
        if not trainable:
            return block if block.state is None else block.stateless
        if block.state is None:
            state = zeros(self._device, native.ADAM_PLANES, block.parameters.shape[1])
            block = self._set(id, Block(block.parameters, state))
        return block

    def copy(self, id: int) -> np.ndarray:
        """(14, N) on the host, without the empty slots."""
        return _alive(self._on_host(id))

    def frozen(self) -> dict[int, FrozenBlock]:
        """Every block as it is now. Only one that is in use, and has changed, is copied."""
        self.request_all_but(())
        for id in self._in_use | (self._blocks.keys() - self._frozen.keys()):
            self._freeze(id)
        self._leaving.clear()
        return dict(self._frozen)

    def put(self, id: int, parameters: np.ndarray) -> None:
        """Replace the block."""
        self._set(id, Block(padded(parameters)))
        self._in_use.discard(id)
        self._frozen.pop(id, None)
        self._ends[id] = parameters.shape[1]
        self.recount([id])

    def append(self, id: int, parameters: np.ndarray) -> None:
        if id not in self._blocks:
            return self.put(id, parameters)
        self.block(id)
        block, end, added = self._blocks[id], self._ends[id], parameters.shape[1]
        if end + added > block.parameters.shape[1]:
            alive = block.parameters[OPACITY] > 0
            kept = library(alive).where(alive)[0] if end else slice(0)
            planes = [rows[:, kept] for rows in (block.parameters, block.state) if rows is not None]
            end = planes[0].shape[1]
            room = aligned((end + added) * 5 // 4)
            block = self._set(id, Block(*(padded(rows, room) for rows in planes)))
        block.parameters[:, end : end + added] = upload(parameters, self._device)
        self._ends[id] = end + added
        self.recount([id])

    def remove(self, id: int) -> None:
        self.bytes -= _bytes(self._blocks.pop(id))
        self._in_use.discard(id)
        self._frozen.pop(id, None)
        for notes in (self._counts, self._recounts, self._leaving, self._ends):
            notes.pop(id, None)

    def request_all_but(self, ids: Iterable[int]) -> None:
        """Start the downloads that `rest_all_but` would wait for."""
        if self._device != CPU:
            for id in self._in_use - set(ids) - self._leaving.keys():
                self._leaving[id] = Download(self._blocks[id].parameters)

    def rest_all_but(self, ids: Iterable[int]) -> None:
        self.request_all_but(ids := set(ids))
        for id in self._in_use - ids:
            self._in_use.discard(id)
            if self._blocks[id].state is not None:
                self.put(id, self.copy(id))
            elif id in self._frozen:
                self._set(id, Block(self._freeze(id).slots))

    def leave_card(self) -> list[int]:
        """Returns the blocks that it would not give back. They are as the host last had them."""
        self._device, stale = CPU, []
        self._leaving.clear()
        for id in [id for id, block in self._blocks.items() if on_card(block.parameters)]:
            try:
                self.put(id, self.copy(id))
            except RuntimeError as error:
                if not is_card_failure(error):
                    raise
                self.put(id, self._frozen[id].parameters)
                stale.append(id)
        self.recount(list(self._recounts))
        return stale

    def recount(self, ids: Iterable[int]) -> None:
        """Take note of Gaussians that kernels have removed."""
        for id in ids:
            opacities = self._blocks[id].parameters[OPACITY]
            if on_card(opacities):
                self._recounts[id] = Download(opacities.count_nonzero())
            else:
                self._recounts.pop(id, None)
                self._counts[id] = int(np.count_nonzero(opacities > 0))

    def _on_host(self, id: int) -> np.ndarray:
        download = self._leaving.get(id)
        return download.result().copy() if download else to_host(self._blocks[id].parameters)

    def _freeze(self, id: int) -> FrozenBlock:
        slots, known = self._on_host(id), self._frozen.get(id)
        if known is None or not np.array_equal(known.slots, slots):
            still_written = id in self._in_use and self._device.type == "cpu"
            known = self._frozen[id] = FrozenBlock(padded(slots) if still_written else slots)
        return known

    def _set(self, id: int, block: Block) -> Block:
        self.bytes += _bytes(block) - (_bytes(self._blocks[id]) if id in self._blocks else 0)
        self._blocks[id] = block
        self._leaving.pop(id, None)
        return block


def moved(parameters: np.ndarray, T_new_old: np.ndarray) -> np.ndarray:
    """Gaussians (14, N) in another frame."""
    x, y, z, w = quaternion.of_pose(T_new_old)
    product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]], np.float32)
    T, result = T_new_old.astype(np.float32), parameters.copy()
    result[MEANS] = T[:3, :3] @ parameters[MEANS] + T[:3, 3:]
    result[QUATS] = product @ parameters[QUATS]
    return result


def _alive(slots: np.ndarray) -> np.ndarray:
    return slots.compress(slots[OPACITY] > 0, axis=1)


def _bytes(block: Block) -> int:
    return 4 * (size(block.parameters) + (0 if block.state is None else size(block.state)))
