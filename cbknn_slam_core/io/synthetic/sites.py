"""Places that are hard on a robot's camera, and routes through them."""

from itertools import product

from cbknn_slam_core.io.synthetic import furniture, paint
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.furniture import (
    CEILING_HEIGHT,
    DOOR_WIDTH,
    EAST,
    NORTH,
    WALL_THICKNESS,
    WEST,
    placed,
    seeded,
)
from cbknn_slam_core.io.synthetic.rooms import ROOM_PITCH, furnished
from cbknn_slam_core.io.synthetic.scene import Scene

CORRIDOR_Y = 3.4
"""The corridor's middle. It is 1.6 m wide."""
AISLE_PITCH = 2.4

_WHITE = paint.plain((232, 230, 224))
_GREY = paint.plain((150, 148, 144))
_BAY = 2.0


def corridor_building(rooms: int = 2) -> Scene:
    """A row of furnished rooms along +x. A bare corridor to their north joins the two end rooms."""
    last, jamb = ROOM_PITCH[0] * (rooms - 1), DOOR_WIDTH / 2
    south, north = ROOM_PITCH[1] / 2, CORRIDOR_Y + 0.8
    boxes = _bare((-1.5, south), (last + 1.5, north), south_wall=False)
    boxes += [
        Box((west, south, 0), (east, south + WALL_THICKNESS, CEILING_HEIGHT), _WHITE)
        for west, east in ((-1.5, -jamb), (jamb, last - jamb), (last + jamb, last + 1.5))
    ]
    for index in range(rooms):
        doors = [WEST if index else NORTH, EAST if index < rooms - 1 else NORTH]
        boxes += placed(furnished(index, doors), ROOM_PITCH[0] * index, 0)
    return Scene(boxes)


def corridor_loop(rooms: int = 2) -> list[tuple[float, float]]:
    """From the origin along +x, back by the corridor, and a metre past the start: 20 m for two."""
    last = ROOM_PITCH[0] * (rooms - 1)
    return [(0, 0), (last, 0), (last, CORRIDOR_Y), (0, CORRIDOR_Y), (0, 0), (1, 0)]


def aisles(count: int = 3, bays: int = 3) -> Scene:
    """Identical aisles of shelves in a bare hall. Aisle n runs along y = 2.4 n, from x = 1."""
    half = AISLE_PITCH / 2
    boxes = _bare((-1.5, -half), (_BAY * bays + 3.5, AISLE_PITCH * count - half))
    for aisle, bay, side in product(range(count), range(bays), (0, 1)):
        shelves = seeded(furniture.bookcase(_BAY - 0.08, 5), 200 + 2 * bay + side)
        y = AISLE_PITCH * aisle + (half if side else -half)
        boxes += placed(shelves, 1 + _BAY * (bay + 0.5), y, 2 * side)
    return Scene(boxes)


def aisle_route(count: int = 3, bays: int = 3) -> list[tuple[float, float]]:
    """From the origin along the first aisle, back along the second, and so on."""
    ends = (0.0, _BAY * bays + 2)
    return [(x, AISLE_PITCH * n) for n in range(count) for x in (ends[::-1] if n % 2 else ends)]


def _bare(
    low: tuple[float, float], high: tuple[float, float], south_wall: bool = True
) -> list[Box]:
    """Floor, ceiling and walls without any texture, about the area between two corners."""
    (west, south), (east, north), thick, top = low, high, WALL_THICKNESS, CEILING_HEIGHT
    return [
        Box((west, south, -0.1), (east, north, 0), _GREY),
        Box((west, south, top), (east, north, top + 0.1), _WHITE),
        Box((west - thick, south, 0), (west, north, top), _WHITE),
        Box((east, south, 0), (east + thick, north, top), _WHITE),
        Box((west, north, 0), (east, north + thick, top), _WHITE),
        *[Box((west, south - thick, 0), (east, south, top), _WHITE)] * south_wall,
    ]
