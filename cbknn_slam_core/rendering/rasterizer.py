"""The native rasterizer, on blocks of Gaussians that each have a frame of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cbknn_slam_core.backend.arrays import CPU, Array, Device, device_of, empty, size
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import Backend, native, native_camera
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.rendering.types import Smoothing

CHANNELS = 5
T = TypeVar("T")


class Draft(NamedTuple):
    """A quicker render than the definition's: see docs/native.md."""

    min_alpha: float
    min_transmittance: float
    stride: int = 1
    """The camera has every so-manyth pixel of another, and splats are drawn as for that one."""


@dataclass(frozen=True)
class Block:
    parameters: Array
    """(14, N), with N aligned. A zero quaternion marks an empty slot."""
    state: Array | None = None
    """What the backward pass writes: gradients (14, N), or Adam's (29, N). None freezes them."""
    _rows: dict[tuple[Device, int], tuple[int, int, int]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def stateless(self) -> "Block":
        return Block(self.parameters)

    def row(self, backend: Backend, state_rows: int) -> tuple[int, int, int]:
        """Its checked addresses and size. They are kept: a large map has thousands of blocks."""
        if (key := (backend.device, state_rows)) not in self._rows:
            slots, state = self.parameters.shape[1], 0
            if state_rows and self.state is not None:
                state = backend.address(self.state, state_rows * slots)
            parameters = backend.address(self.parameters, native.PARAMETERS * slots)
            self._rows[key] = parameters, state, slots
        return self._rows[key]


def aligned(size: int) -> int:
    return size + -size % native.BLOCK_ALIGNMENT


def padded(rows: Array, slots: int | None = None) -> Array:
    """A copy of (R, N), with empty slots up to so many, or until it is aligned."""
    count = rows.shape[1]
    result = empty(device_of(rows), len(rows), aligned(count) if slots is None else slots)
    result[:, :count], result[:, count:] = rows, 0
    return result


def block_table(
    backend: Backend, blocks: Sequence[Block], state_rows: int = 0
) -> list[tuple[int, int, int]]:
    return [block.row(backend, state_rows) for block in blocks]


class Rasterizer:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._native = backend.kernels.make_rasterizer()
        self._blocks: Sequence[Block] = ()  # native code points into them until the backward pass
        self._adam: Any = None
        self._size = 0

    def forward(
        self,
        blocks: Sequence[Block],
        T_camera_blocks: np.ndarray,
        camera: Camera,
        smoothing: Smoothing | None = None,
        for_backward: bool = False,
        adam: Any = None,
        draft: Draft | None = None,
    ) -> Array:
        """(5, H, W): colour, depth, silhouette. With `adam`, the backward pass takes a step."""
        state_rows = native.PARAMETERS if adam is None else native.ADAM_PLANES
        render = self.backend.empty(CHANNELS, camera.height, camera.width)
        self._blocks, self._adam, self._size = blocks if for_backward else (), adam, size(render)
        lens = native_camera(camera, self.backend.near)
        stride = draft.stride if draft else 1
        lens.dilation /= stride**2
        self._native.forward(
            block_table(self.backend, blocks, state_rows if for_backward else 0),
            T_camera_blocks,
            lens,
            _native_smoothing(smoothing, stride),
            for_backward,
            self.backend.address(render, self._size),
            native.Cutoffs(draft.min_alpha, draft.min_transmittance) if draft else None,
        )
        return render

    def with_one_wait(self, work: Callable[[], T]) -> T:
        """`work` renders once and requests what the host needs of it. A card then waits after all
        that, not in mid-render: it guesses the room needed, and if that was short, starts again."""
        if self.backend.device == CPU:
            return work()
        self._native.set_guessing(True)
        try:
            result = work()
        finally:
            self._native.set_guessing(False)
        return result if self._native.guessed_enough() else work()

    def backward(self, render: Array, gradient: Array, for_pose: bool = False) -> np.ndarray:
        """Writes the blocks' state. With `for_pose`, returns dL/dE (3, 4) at E = identity, where E
        moves every point in the camera's frame."""
        addresses = [self.backend.address(image, self._size) for image in (render, gradient)]
        return np.reshape(self._native.backward(*addresses, self._adam, for_pose), (3, 4))


def camera_twist_gradient(d_motion: np.ndarray) -> np.ndarray:
    """From `backward`'s result to dL/dx (6,), for the pose T_world_camera exp(x)."""
    turn = d_motion[:, :3] - d_motion[:, :3].T
    return -np.array([*d_motion[:, 3], turn[2, 1], turn[0, 2], turn[1, 0]])


def _native_smoothing(s: Smoothing | None, stride: int) -> Any:
    if s is None or not (s.position or s.color):
        return native.Smoothing(0, 0, 0, 0, False, False)
    alpha, beta = s.alpha / stride, s.beta * stride**2
    return native.Smoothing(s.k0, alpha, beta, s.motion, s.position, s.color)
