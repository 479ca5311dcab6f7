"""A day as a sequence: a building, a robot, its route, and what befalls it."""

import numpy as np

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.synthetic.scene import Image, Scene
from cbknn_slam_core.io.synthetic.sequence import FIRST_STAMP, as_stereo_camera
from random_days import events
from random_days.building import Building, Room, beyond
from random_days.machine import Machine
from random_days.script import HZ, Script, poses_of

SECONDS = 30
"""A day ends in the first room that it reaches after this long."""
_ANYWHERE = (events.passers_by, events.passers_by, events.leader, events.darkness)
_ON_THE_GROUND = (events.slip, events.bump, events.carried)


class Day:
    synthetic = True

    def __init__(self, scene: Scene, machine: Machine, script: Script, seed: int) -> None:
        self.name, self.notes = f"day {seed}", []
        self.scene, self.machine, self.script, self._seed = scene, machine, script, seed
        self.camera, bases = machine.camera, machine.bases(script)
        self.sensors = machine.sensors(script, bases)
        taken = np.arange(HZ // 4, len(bases) - HZ // 4, HZ // machine.rate)
        cameras = bases[taken] @ machine.T_base_camera
        self.ground_truth = Trajectory(FIRST_STAMP + taken / HZ, cameras)
        self.T_world_map = bases[taken[0]]
        """A map that begins with this day has its origin at the first pose of the base."""

    def __len__(self) -> int:
        return len(self.ground_truth)

    def read(self, index: int) -> Frame:
        stamp = float(self.ground_truth.stamps[index])
        image = self.view(self.ground_truth.poses[index], stamp - FIRST_STAMP)
        rgb, depth, _ = as_stereo_camera(image, np.random.default_rng([self._seed, index]))
        depth *= self.machine.depth_scale * (depth > self.machine.least_depth)
        for start, end, covered in self.script.dark:
            if start <= stamp - FIRST_STAMP < end:
                rgb, depth = rgb // 50, depth * (not covered)
        return self.sensors.attach(Frame(stamp, rgb, depth))

    def view(self, T_world_camera: np.ndarray, time: float) -> Image:
        image = self.scene.view(self.camera, T_world_camera)
        for thing in self.script.things:
            if (place := thing.place(time)) is not None:
                other = thing.scene.view(self.camera, se3.inverse(poses_of(place)) @ T_world_camera)
                nearer = (other.depth > 0) & ((other.depth < image.depth) | (image.depth == 0))
                for layer, values in zip(image, other, strict=True):
                    layer[nearer] = values[nearer]
        return image


def draw(seed: int) -> list[Day]:
    """One day. One seed in five gives two: the robot maps the quiet building, and wakes elsewhere
    in that map after furniture has moved."""
    rng = np.random.default_rng(seed)
    building, machine = Building(rng), Machine(rng)
    start, scripts = building.rooms[rng.integers(len(building.rooms))], []
    if rng.random() < 0.2:
        script, visited = _written(building, machine, start, rng, eventful=False)
        start, scripts = visited[rng.integers(len(visited))], [script]
    scripts.append(_written(building, machine, start, rng, eventful=True)[0])
    days = []
    for number, script in enumerate(scripts):
        storeys = enumerate(script.storeys)
        boxes = [box for n, height in storeys for box in building.boxes(n, height, 0.4 * number)]
        days.append(Day(Scene(boxes), machine, script, seed))
    return days


def _written(
    building: Building, machine: Machine, room: Room, rng: np.random.Generator, eventful: bool
) -> tuple[Script, list[Room]]:
    """A walk from room to room, which makes the doorways that it needs; and those rooms."""
    start = *building.free_place(room, rng), rng.uniform(-np.pi, np.pi)
    script = Script(start, rng.uniform(0.3, 1), rng.uniform(0.6, 1.5), rng.uniform(0.4, 0.9))
    kinds = _ANYWHERE + _ON_THE_GROUND * (machine.body != "drone")
    visited = [room]

    def go(goal: np.ndarray, weave: float = 0.0) -> None:
        length = np.linalg.norm(goal - script.here[:2])
        if eventful and length > 1.5 and rng.random() < 0.5:
            script.face(goal)
            kinds[rng.integers(len(kinds))](script, goal, rng)
        elif machine.body in ("omni", "drone") and rng.random() < 0.4:
            script.move(goal)
        else:
            script.face(goal)
            script.move(goal, weave * length)

    script.wait(1)
    while script.now < SECONDS:
        if rng.random() < 0.3:
            script.turn(rng.uniform(-2 * np.pi, 2 * np.pi))
        if rng.random() < 0.4:
            go(building.free_place(room, rng), rng.uniform(-0.05, 0.05))
        go(building.centre(room))
        side = int(rng.integers(4))
        doorway, new = building.doorway(room, side), (room, side) not in building.doors
        if beyond(room, side) in building.rooms:
            building.open(room, side)
            if eventful and new and rng.random() < 0.25:
                script.face(doorway)
                events.door(script, doorway, rng)
            visited.append(room := beyond(room, side))
            go(building.centre(room), rng.uniform(-0.015, 0.015))
        elif eventful and machine.wheeled and len(script.storeys) == 1 and rng.random() < 0.1:
            building.open(room, side)
            script.face(doorway)
            events.lift(script, doorway, rng)
            go(building.centre(room))
    script.wait(1)
    return script, visited
