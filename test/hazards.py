"""A bare hall with things in it that a robot must not drive into, and drives through it."""

from functools import cache

import numpy as np
from surveys import SMALL, base_at, depth_of

from cbknn_slam_core import Config
from cbknn_slam_core.io.synthetic import paint
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.navigation.scan import Scanner

CAMERA_AHEAD = 0.15
_GREY = paint.plain((128, 128, 128))


def block(x0, x1, y0, y1, z0, z1):
    return Box((x0, y0, z0), (x1, y1, z1), _GREY)


@cache
def hall(half_width=2.0, floor_ends=7.0, ends=7.0):
    """From x = -2. The walls go on below the floor, as in a stairwell."""
    y = half_width
    return Scene(
        [
            block(-2, floor_ends, -y, y, -3, 0),
            block(-2, ends, -y, y, 2.6, 2.7),
            block(-2.1, -2, -y, y, -3, 2.6),
            block(ends, ends + 0.1, -y, y, -3, 2.6),
            block(-2, ends, -y - 0.1, -y, -3, 2.6),
            block(-2, ends, y, y + 0.1, -3, 2.6),
        ]
    )


def stairs_down(riser, count, half_width=1.2):
    """From x = 3."""
    ends = [*(3 + 0.28 * np.arange(1, count)), 7]
    steps = [block(3, x, -half_width, half_width, -3, -riser * n) for n, x in enumerate(ends, 1)]
    return hall(half_width, 3).with_boxes(*steps)


def trench(width, deep=0.3, length=12):
    """An open floor, with a trench that has its near side at x = 3 and its middle at y = 0."""
    y = length / 2
    floors = (-4, 3, -7, 7), (3 + width, 10, -7, 7), (3, 4, -7, -y), (3, 4, y, 7)
    return Scene([*(block(*each, -3, 0) for each in floors), block(3, 4, -y, y, -3, -deep)])


def toward(x, distances, yaw, mount):
    """Camera poses on a straight way to (x, 0), with the base at these distances from it."""
    cos, sin = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
    return [base_at(x - d * cos, -d * sin, yaw=yaw) @ mount for d in distances]


def mount_at(height, pitch):
    return pose((CAMERA_AHEAD, 0, height), pitch=pitch)


def straight(start, end, mount, y=0.0):
    """Camera poses, a keyframe apart."""
    yaw, count = 0 if end > start else 180, round(abs(end - start) / 0.1) + 1
    return [base_at(x, y, yaw=yaw) @ mount for x in np.linspace(start, end, count)]


def spin(x, y, mount):
    return [base_at(x, y, yaw=yaw) @ mount for yaw in range(0, 360, 10)]


def seeded(depth):
    """Makes `depth(T, seed)` a function of the pose alone, with new noise at each call."""
    seeds = iter(range(10**6))
    return lambda T: depth(T, next(seeds))


def without_depth(scene, thing):
    """The thing hides what is behind it, and returns nothing."""
    both = scene.with_boxes(thing)

    def depth(T, seed):
        behind, nearest = (each.view(SMALL, T).depth for each in (scene, both))
        return np.where(nearest == behind, depth_of(scene, T, seed), 0)

    return seeded(depth)


def scan_from(x, mount, depth):
    """The ranges within 4 degrees of ahead, from the base at x."""
    ranges = Scanner(mount).ranges(depth(base_at(x) @ mount), SMALL, mount, Config())
    return ranges[176:185] + CAMERA_AHEAD
