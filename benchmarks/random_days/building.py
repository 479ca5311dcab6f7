"""A random building: a grid of rooms and corridors, with doorways in the middles of their walls."""

from dataclasses import replace
from itertools import product

import numpy as np

from cbknn_slam_core.io.synthetic import furniture, paint
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.furniture import WALL_THICKNESS, placed, seeded

Room = tuple[int, int]
"""Its column and row."""
STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))
"""To the next room on the sides EAST, NORTH, WEST and SOUTH."""

_FURNITURE_DEPTH = 0.9
_LANE = 0.8
"""Metres on each side of a room's two axes that stay free."""
_ELBOW_ROOM = 0.5
_BARE_SHARE = 0.15


class Building:
    def __init__(self, rng: np.random.Generator) -> None:
        self._spans = [np.array([_span(rng) for _ in range(rng.integers(2, 4))]) for _ in "xy"]
        self.rooms: list[Room] = list(product(*(range(len(each)) for each in self._spans)))
        self.doors: set[tuple[Room, int]] = set()
        """Each room and side that has a doorway."""
        self._seed = int(rng.integers(1000))

    def centre(self, room: Room) -> np.ndarray:
        return np.array([s[:n].sum() + s[n] / 2 for s, n in zip(self._spans, room, strict=True)])

    def half_size(self, room: Room) -> np.ndarray:
        """To the middles of its walls."""
        return np.array([s[n] / 2 for s, n in zip(self._spans, room, strict=True)])

    def free_place(self, room: Room, rng: np.random.Generator) -> np.ndarray:
        """Straight lines between such places meet no furniture."""
        reach = np.maximum(self.half_size(room) - _FURNITURE_DEPTH - _ELBOW_ROOM, 0)
        return self.centre(room) + rng.uniform(-reach, reach)

    def doorway(self, room: Room, side: int) -> np.ndarray:
        return self.centre(room) + STEPS[side] * self.half_size(room)

    def open(self, room: Room, side: int) -> None:
        self.doors |= {(room, side), (beyond(room, side), (side + 2) % 4)}

    def boxes(self, storey: int = 0, height: float = 0.0, moved: float = 0.0) -> list[Box]:
        """Every storey has the same walls, and furniture of its own. `moved` is the share of that
        which stands elsewhere along its wall."""
        boxes = []
        for number, room in enumerate(self.rooms):
            seeds = ([self._seed, number], [self._seed, number, 1 + storey])
            walls, pieces = (np.random.default_rng(seed) for seed in seeds)
            inside = 2 * (self.half_size(room) - WALL_THICKNESS)
            doors = [side for side in range(4) if (room, side) in self.doors]
            color = tuple(walls.integers(170, 235, 3).tolist())
            own = furniture.shell(*inside, color, doors)
            if walls.random() < _BARE_SHARE:
                own = [replace(box, paint=paint.plain(color)) for box in own]
            else:
                own += _furnishing(inside / 2, pieces, moved)
            boxes += placed(seeded(own, 100 * self._seed + number), *self.centre(room))
        return [raised(box, height) for box in boxes]


def beyond(room: Room, side: int) -> Room:
    return room[0] + STEPS[side][0], room[1] + STEPS[side][1]


def raised(box: Box, metres: float) -> Box:
    low, high = ((x, y, z + metres) for x, y, z in (box.low, box.high))
    return replace(box, low=low, high=high)


def _span(rng: np.random.Generator) -> float:
    """Of a corridor, a room or a hall."""
    return float(rng.uniform(*rng.choice([(1.9, 2.4), (3.5, 6), (6, 9)], p=[0.2, 0.6, 0.2])))


def _furnishing(half: np.ndarray, rng: np.random.Generator, moved: float) -> list[Box]:
    boxes = []
    for side, sign in product(range(4), (-1, 1)):
        distance, reach = half[side % 2], half[1 - side % 2]
        width, piece = _piece(rng, deep=distance > _LANE + _FURNITURE_DEPTH)
        low, high = _LANE + width / 2, reach - width / 2
        usual, other, moves, present = rng.random(4)
        if low < high and present < 0.8:
            along = sign * (low + (high - low) * (other if moves < moved else usual))
            boxes += placed(placed(piece, distance, along, 1), 0, 0, side)
    return boxes


def _piece(rng: np.random.Generator, deep: bool) -> tuple[float, list[Box]]:
    """Its width, and its boxes. Only a picture fits beside a corridor's lane."""
    width = rng.uniform(0.6, 1.6)
    picture = furniture.picture(width, rng.uniform(0.5, 0.9), rng.uniform(0.6, 1.3))
    crate = furniture.block((width, 0.8, rng.uniform(0.3, 1.5)), paint.patchwork, (0, 0.4, 0))
    choices = [
        (width, picture),
        (width, furniture.bookcase(width, int(rng.integers(2, 6)))),
        (width, [crate]),
        (width, placed(furniture.table(width, 0.6, 0.74), 0, 0.3) + picture),
        (1.3, furniture.sideboard()),
        (2.0, furniture.sofa(tuple(rng.integers(40, 200, 3).tolist()))),
    ]
    return choices[rng.integers(len(choices)) * deep]
