"""Ready-made scenes, and the sequences that visit them."""

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.synthetic import furniture, paint
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.furniture import EAST, NORTH, SOUTH, WEST, placed, seeded
from cbknn_slam_core.io.synthetic.path import Path, circuit, handheld, through
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.io.synthetic.sequence import CAMERA, RATE, SyntheticSequence

FLOOR_BOX = Box((1.2, -1.1, 0), (1.5, -0.8, 0.15), seed=7)
"""The demo room's low obstacle."""
ROOM_PITCH = (6.0, 5.0)
"""From one room's centre to the next in the building, along x and y."""

_DEMO_WAYPOINTS = (
    (0.0, -0.2, -0.6, 1.35, 90, 20),
    (2.0, 0.4, -0.4, 1.4, 128, 14),
    (4.0, 0.3, 0.1, 1.45, 186, 8),
    (6.0, -0.3, 0.3, 1.4, 250, 16),
    (8.0, -0.7, 0.0, 1.35, 316, 19),
    (10.0, -0.7, -0.5, 1.4, 382, 12),
    (12.0, -0.2, -0.7, 1.35, 448, 18),
)


def demo_room() -> Scene:
    """5 m by 4 m about the origin, with a doorway at x = 2.5 into a 3 m hall."""
    room = [
        *furniture.shell(5, 4, (226, 220, 206), doors=[EAST]),
        furniture.block((2.4, 1.5, 0.01), paint.patchwork, (-0.2, 0.5, 0)),
        *placed(furniture.sofa((70, 118, 138)), -0.2, 2, 2),
        *placed(furniture.table(1.0, 0.5, 0.4), -0.2, 0.7),
        *placed(furniture.picture(1.0, 0.7, 1.05), -0.65, 2, 2),
        *placed(furniture.picture(0.55, 0.7, 1.05), 0.35, 2, 2),
        *placed(furniture.bookcase(0.8, 3), 1.6, 2, 2),
        *placed(furniture.bookcase(1.5, 5), -2.5, 0.5, 3),
        *placed(furniture.picture(0.8, 1.0, 0.9), -2.5, -1.1, 3),
        *placed(furniture.sideboard(), -1.2, -2),
        *placed(furniture.picture(1.1, 0.6, 1.25), -1.2, -2),
        *placed(furniture.table(1.2, 0.6, 0.74), 0.5, -1.68),
        *placed(furniture.picture(0.7, 0.8, 1.05), 0.6, -2),
        *placed(furniture.picture(0.7, 0.9, 0.9), 2.5, -1.3, 1),
        *placed(furniture.picture(0.7, 0.6, 1.1), 2.5, 1.2, 1),
    ]
    hall = furniture.shell(3, 4, (196, 212, 200), doors=[WEST])
    hall += placed(furniture.picture(1.4, 1.0, 0.8), 1.5, 0, 1)
    return Scene([*seeded(room + placed(hall, 4.2, 0), 1), FLOOR_BOX])


def demo_sequence(noise: bool = True, camera: Camera = CAMERA) -> SyntheticSequence:
    """One hand-held turn round the demo room, ending on the view that it began with."""
    path, frames = handheld(through(_DEMO_WAYPOINTS)), round(_DEMO_WAYPOINTS[-1][0] * RATE)
    name = "demo" if noise else "demo-no-noise"
    return SyntheticSequence(demo_room(), path, frames, camera=camera, noise=noise, name=name)


def blank_wall() -> Scene:
    """One colour, at x = 2, from y = -10 to 10 and from z = -3 to 5."""
    return Scene([Box((2, -10, -3), (2.1, 10, 5), paint.plain((200, 196, 188)))])


def building(rooms: int = 4, look_alike: bool = False) -> Scene:
    """A ring of rooms in two rows. With `look_alike` the second is a copy of the first.

    The copy differs only in its doorways and in what shows through them.
    """
    centres = room_centres(rooms)
    sides = {(1, 0): EAST, (0, 1): NORTH, (-1, 0): WEST, (0, -1): SOUTH}
    boxes = []
    for index, centre in enumerate(centres):
        neighbours = centres[[index - 1, (index + 1) % rooms]]
        doors = [sides[tuple(step)] for step in np.sign(neighbours - centre).tolist()]
        boxes += placed(furnished(0 if look_alike and index == 1 else index, doors), *centre)
    return Scene(boxes)


def room_centres(rooms: int = 4) -> np.ndarray:
    """(rooms, 2), anticlockwise from the origin."""
    if rooms < 4 or rooms % 2:
        raise InputError(f"a building has an even number of rooms, 4 or more, not {rooms}")
    row = range(rooms // 2)
    return np.array([(x, 0) for x in row] + [(x, 1) for x in reversed(row)]) * ROOM_PITCH


def building_loop(rooms: int = 4, speed: float = 0.6, height: float = 1.3) -> tuple[Path, float]:
    """Laps through every room, and the seconds that one takes. Four rooms make about 21 m."""
    centres = room_centres(rooms)
    seconds = 2 * float(centres.max(axis=0).sum()) / speed
    return circuit(np.c_[centres, np.full(rooms, height)], seconds, pitch=12), seconds


def furnished(seed: int, doors: list[int]) -> list[Box]:
    """A room with furniture and pictures on both sides of the middle of each wall."""
    rng = np.random.default_rng(seed)
    length, width = np.subtract(ROOM_PITCH, 2 * furniture.WALL_THICKNESS)
    pastel = 170 + paint.PALETTE[(4 * seed + 2) % len(paint.PALETTE)] // 4
    boxes = furniture.shell(length, width, tuple(pastel), doors)
    for side in (EAST, NORTH, WEST, SOUTH):
        distance = (length if side in (EAST, WEST) else width) / 2
        for offset in (-1.45, 1.45):
            piece = placed(_any_piece(rng), distance, offset + rng.uniform(-0.1, 0.1), 1)
            boxes += placed(piece, 0, 0, side)
    return seeded(boxes, 100 + seed)


def _any_piece(rng: np.random.Generator) -> list[Box]:
    picture = furniture.picture(
        rng.uniform(0.7, 1.3), rng.uniform(0.5, 0.9), rng.uniform(1.15, 1.4)
    )
    crate = furniture.block(tuple(rng.uniform(0.4, 0.8, 3)), paint.patchwork, (0, 0.4, 0))
    choices = (
        furniture.bookcase(rng.uniform(0.7, 1.2), int(rng.integers(3, 6))),
        furniture.sideboard() + picture,
        [crate, *picture],
        placed(furniture.table(1.1, 0.55, 0.74), 0, 0.3) + picture,
    )
    return choices[rng.integers(len(choices))]
