"""The events of a day. Each takes the robot along one straight leg, which it already faces."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cbknn_slam_core.io.synthetic import furniture, paint
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.furniture import DOOR_HEIGHT, DOOR_WIDTH
from cbknn_slam_core.io.synthetic.scene import Scene
from random_days.script import HZ, PITCH, ROLL, YAW, Script, Thing, Z, eased

Generator = np.random.Generator
CABIN_DEPTH = 1.8
NOSE = 0.25
"""Metres ahead of the base that no camera's mount exceeds."""
_AFAR = 6.0
"""Metres to the side at which things come and go."""


def passers_by(script: Script, goal: np.ndarray, rng: Generator) -> None:
    """People and carts cross the way or come along it. They step round the robot."""
    start, begin = script.here, script.now
    script.wait(rng.choice([0, rng.uniform(1, 4)]))
    script.move(goal)
    for _ in range(rng.choice([1, 1, 2, 4, 8])):
        scene, radius = _person(rng) if rng.random() < 0.7 else _cart(rng)
        when, speed = rng.uniform(begin, script.now), rng.uniform(0.3, 1.5)
        meeting = script.place_at(when + rng.uniform(0, 2) / script.speed) + 0.8 * _along(
            start[YAW]
        )
        meeting[YAW] = rng.uniform(-np.pi, np.pi)
        script.things.append(Thing(scene, partial(_passing, script, meeting, when, speed, radius)))
        script.note("passers-by", when - _AFAR / 2 / speed, when + _AFAR / 2 / speed)


def leader(script: Script, goal: np.ndarray, rng: Generator) -> None:
    """Something pulls in ahead, and goes the robot's way at about its speed."""
    scene, radius = _person(rng) if rng.random() < 0.3 else _cart(rng)
    begin, gap, drawing_away = script.now, radius + rng.uniform(0.6, 1.5), rng.choice([0, 0.1])
    script.wait(rng.uniform(2, 4))
    leaves = script.now
    script.move(goal)
    arrives = script.now
    script.wait(2)

    def place(time):
        here = script.place_at(np.clip(time, leaves, arrives))
        return here + (gap + drawing_away * np.clip(time - leaves, 0, None)) * _along(here[YAW])

    _visit(script, scene, place, begin, script.now, rng)
    script.note("leader", begin)


def slip(script: Script, goal: np.ndarray, rng: Generator) -> None:
    begin = script.now
    script.move(goal)
    start = rng.uniform(begin, script.now)
    end = min(start + rng.uniform(0.3, 3), script.now)
    script.spin_wheels(start, end, rng.uniform(-0.5, 1) * script.speed, rng.normal(0, 0.15))
    script.note("slip", start, end)


def bump(script: Script, goal: np.ndarray, rng: Generator) -> None:
    """The robot runs into something, of any height, and spins its wheels until that is gone."""
    start, begin = script.here, script.now
    script.wait(2)
    script.move(start[:2] + rng.uniform(0.4, 0.8) * (goal - start[:2]), braking=0.06)
    hit, stuck = script.here, script.now
    script.wait(rng.uniform(0.5, 3))
    script.spin_wheels(stuck, script.now, script.speed)
    script.wait(2)
    size = 0.4, rng.uniform(0.4, 1.5), rng.uniform(0.05, 1.8)
    scene = Scene([furniture.block(size, _any_paint(rng), (NOSE + 0.25, 0, 0))])
    _visit(script, scene, lambda _: hit.copy(), begin, script.now, rng)
    script.note("bump", begin)
    script.move(goal)


def carried(script: Script, goal: np.ndarray, rng: Generator) -> None:
    """It is pushed, or lifted and carried, up to 2 m along its way. The wheels report nothing."""
    start, begin, way = script.here, script.now, goal - script.here[:2]
    way *= min(rng.uniform(0.2, 2) / np.linalg.norm(way), 1)
    seconds = 2 + np.linalg.norm(way) / rng.uniform(0.4, 1)
    time = np.arange(1, round(seconds * HZ) + 1) / HZ
    aloft = (eased(time, 0, 1) - eased(time, time[-1] - 1, time[-1])) * (rng.random() < 0.6)
    places = start + np.outer(eased(time, 0.5, time[-1] - 0.5), [*way, rng.normal(0, 0.5), 0, 0, 0])
    places[:, [Z, PITCH, ROLL]] += np.outer(aloft, [rng.uniform(0.1, 0.8), *rng.normal(0, 0.15, 2)])
    script.follow(places, rolling=False)
    script.note("carried", begin)
    script.wait(1)
    script.face(goal)
    script.move(goal)


def darkness(script: Script, goal: np.ndarray, rng: Generator) -> None:
    """The lights go out, or the lens is covered."""
    begin = script.now
    script.move(goal)
    start = rng.uniform(begin, script.now)
    script.dark.append((start, end := start + rng.uniform(0.5, 5), rng.random() < 0.5))
    script.note("darkness", start, end)


def door(script: Script, doorway: np.ndarray, rng: Generator) -> None:
    """The robot waits before a shut door, which swings or slides open for good."""
    heading, way = script.here[YAW], doorway - script.here[:2]
    script.move(doorway - way * min(rng.uniform(0.7, 2) / np.linalg.norm(way), 1))
    hinge = script.here
    hinge[:2] = doorway + DOOR_WIDTH / 2 * _along(heading + np.pi / 2)[:2]
    start = script.now + rng.uniform(0.3, 1.5)
    end = start + rng.uniform(1, 6)
    swings = np.pi / 2 * np.eye(6)[YAW]
    travel = swings if rng.random() < 0.6 else DOOR_WIDTH * _along(heading + np.pi / 2)
    leaf = Scene([Box((0, -DOOR_WIDTH, 0), (0.04, 0, DOOR_HEIGHT), _any_paint(rng))])
    script.things.append(Thing(leaf, lambda time: hinge + eased(time, start, end) * travel))
    script.wait(end - script.now)
    script.note("door", start)


def lift(script: Script, doorway: np.ndarray, rng: Generator) -> None:
    """Into a cabin behind the doorway, and up or down one storey. It ends facing the way out."""
    landing, steel = script.here, _any_paint(rng)
    landing[:2] = doorway
    script.move(doorway + CABIN_DEPTH / 2 * _along(landing[YAW])[:2])
    script.turn(np.pi)
    shuts, rise = script.now, rng.choice([-1, 1]) * rng.uniform(2.9, 4)
    script.wait(2)
    time = np.arange(1, round(rng.uniform(4, 7) * HZ)) / HZ
    script.follow(script.here + np.outer(rise * eased(time, 0, time[-1]), np.eye(6)[Z]))
    opens = script.now
    script.wait(2)
    script.storeys.append(script.here[Z])
    script.note("lift", shuts)

    def cabin(time):
        return np.where(np.arange(6) == Z, script.place_at(np.clip(time, shuts, opens)), landing)

    def sliding(time):
        ajar = 1 - eased(time, shuts, shuts + 2) + eased(time, opens, opens + 2)
        return cabin(time) + 1.5 * ajar * _along(landing[YAW] + np.pi / 2)

    x = CABIN_DEPTH
    corners = [
        ((0, -0.8, -0.1), (x, 0.8, 0)),
        ((0, -0.8, 2.3), (x, 0.8, 2.4)),
        ((x, -0.8, 0), (x + 0.1, 0.8, 2.3)),
        ((0, -0.9, 0), (x, -0.8, 2.3)),
        ((0, 0.8, 0), (x, 0.9, 2.3)),
    ]
    walls = Scene(Box(low, high, steel, seed) for seed, (low, high) in enumerate(corners))
    leaf = Scene([Box((0.02, -0.8, 0), (0.06, 0.8, 2.3), steel, 9)])
    script.things += [Thing(walls, cabin), Thing(leaf, sliding)]


def _passing(
    script: Script, meeting: np.ndarray, when: float, speed: float, radius: float, time: float
) -> np.ndarray | None:
    if abs(walked := speed * (time - when)) > _AFAR:
        return None
    robot, here = script.place_at(time), meeting + walked * _along(meeting[YAW])
    away = here[:2] - robot[:2]
    here[:2] = robot[:2] + away * max(1, (radius + 2 * NOSE) / np.linalg.norm(away))
    return here


def _visit(
    script: Script,
    scene: Scene,
    place: Callable[[float], np.ndarray],
    start: float,
    end: float,
    rng: Generator,
) -> None:
    """It comes from one side in the first 2 s, and leaves to the other in the last."""
    side = rng.choice([-1, 1]) * _AFAR / 2

    def visiting(time):
        if not start <= time <= end:
            return None
        aside = eased(time, start, start + 2) + eased(time, end - 2, end) - 1
        here = place(time)
        return here + side * aside * _along(here[YAW] + np.pi / 2)

    script.things.append(Thing(scene, visiting))


def _along(yaw: float) -> np.ndarray:
    """A metre in that direction, as a change of place."""
    return np.array([np.cos(yaw), np.sin(yaw), 0, 0, 0, 0])


def _person(rng: Generator) -> tuple[Scene, float]:
    """The shape, and its radius."""
    height, width = rng.uniform(1.0, 1.95), rng.uniform(0.35, 0.65)
    trunk = furniture.block((0.3, width, height / 2), _any_paint(rng), (0, 0, height / 2))
    trousers = _any_paint(rng)
    legs = [furniture.block((0.2, 0.16, height / 2), trousers, (0, y, 0)) for y in (-0.12, 0.12)]
    return Scene(furniture.seeded([trunk, *legs], int(rng.integers(1000)))), width / 2


def _cart(rng: Generator) -> tuple[Scene, float]:
    size = rng.uniform((0.3, 0.3, 0.3), (1.2, 2.0, 2.2))
    boxes = furniture.seeded([furniture.block(tuple(size), _any_paint(rng))], int(rng.integers(99)))
    return Scene(boxes), float(np.hypot(*size[:2]) / 2)


def _any_paint(rng: Generator) -> paint.Paint:
    color = tuple(rng.integers(30, 230, 3).tolist())
    paints = paint.plain(color), paint.mottled(color, (7, 7)), paint.wood(color), paint.patchwork
    return paints[rng.integers(len(paints))]
