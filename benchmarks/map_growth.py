"""What the map's readers cost as it grows from 100 to 1,000 keyframes, in processor time.

A robot's keyframes are placed at their true poses along the synthetic building, so no time goes to
tracking and training. Each has two later views, five edges and 5,000 Gaussians.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from cbknn_slam_core import Config, Frame, Slam, State
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.backend.arrays import CPU
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.backend.resources import ThreadBudget
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.sequence import CAMERA, with_noise
from cbknn_slam_core.map.archive import Archive
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.storage.map_writer import MapWriter
from cbknn_slam_core.mapping.surveying import Surveyor
from cbknn_slam_core.navigation.occupancy import OccupancyMapper

SPACING, GAUSSIANS, LINKS, TRAINED, REPEATS = 0.3, 5000, 5, 15, 9
MOUNT = pose((0.1, 0, 0.5), pitch=12)


class GrowingMap:
    def __init__(self, keyframes: int) -> None:
        count = 2 * int(keyframes * SPACING / 12 + 2)
        self._scene, self._path = rooms.building(count), rooms.building_loop(count, 1, 0.5)[0]
        self.map = Map(Backend(CPU), Archive(0))
        self.map.levelled = True
        self._surveyor, self._rng = Surveyor(self.map), np.random.default_rng(0)

    def grow(self) -> None:
        map, graph = self.map, self.map.graph
        T = self._path(np.array([SPACING * len(graph.poses)]))[0]
        rgb, depth, _ = with_noise(self._scene.view(CAMERA, T), self._rng)
        image, id = Image.of(CAMERA, rgb, depth.astype(np.float32), CPU), graph.add_node(T, 0)
        features = Features.of(Pyramid.of_image(map.backend, image))
        map.keyframes[id] = Keyframe(id, id, image, ShutterMotion(), features)
        map.store.put(
            id, np.random.default_rng(id).uniform(0.01, 0.91, (native.PARAMETERS, GAUSSIANS))
        )
        for other in range(max(id - LINKS, 0), id):
            T_other_new = se3.inverse(graph.poses[other]) @ T
            graph.add_edge(Edge(other, id, T_other_new, 1e4 * np.eye(6), SPACING * (id - other)))
        for aside in (0, 0.06, 0.12):
            self.look(id, aside)

    def look(self, id: int, aside: float = 0.0) -> None:
        """The keyframe's own depth serves as a later view's, from a little to the side."""
        view = SimpleNamespace(
            image=self.map.keyframes[id].image, stamp=id, T_odom_camera=np.eye(4)
        )
        job: Any = SimpleNamespace(deskewed=view, T_ground_camera=MOUNT, passed=())
        T = self.map.graph.poses[id] @ se3.exp(np.r_[aside, np.zeros(5)])
        self._surveyor.note(job, id, T)

    def revisit(self, id: int) -> None:
        """As one job of the mapper does: a view, and a training step on the blocks around it."""
        self.look(id)
        for other in range(id - TRAINED, id):
            self.map.store.block(other, trainable=True).parameters[0] += 1e-4

    def close_a_loop(self) -> None:
        """Every pose moves."""
        turns = np.outer(np.linspace(0.02, 0.05, len(self.map.graph.poses)), np.eye(6)[5])
        self.map.graph.poses = se3.exp(turns) @ self.map.graph.poses


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def lost_frame(path: Path) -> float:
    elsewhere = rooms.demo_sequence()
    with Slam(CAMERA, Config(device="cpu", threads=1)) as slam:
        slam.load(path)
        slam.localization_only = True

        def search(frame: Frame) -> None:
            assert slam.process(frame).state is State.LOST

        frames = map(elsewhere.read, range(0, len(elsewhere), 12))
        return float(np.mean([milliseconds(partial(search, frame)) for frame in frames]))


def measure(growing: GrowingMap, path: Path) -> dict[str, float]:
    map, grid, writer = growing.map, OccupancyMapper(Config().grid), MapWriter()
    steps: dict[str, Callable[[], object]] = {
        "the mapper's hand-over": map.blocks,
        "grid": lambda: grid.update(map.snapshot),
        "save": lambda: writer.write(path, map.blocks()),
    }
    first = {name: milliseconds(step) for name, step in steps.items()}
    times = defaultdict(list)
    for n in range(REPEATS):
        growing.revisit(40 + n)
        for name, step in steps.items():
            times[f"After a small change: {name}"].append(milliseconds(step))
    row = {name: float(np.median(each)) for name, each in times.items()}
    row["A lost frame"], poses = lost_frame(path), map.graph.poses
    growing.close_a_loop()
    row["The grid after a loop"] = milliseconds(steps["grid"])
    map.graph.poses = poses
    return row | {"The first grid": first["grid"], "The first save": first["save"]}


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("--keyframes", type=int, nargs="+", default=[100, 1000])
    sizes = sorted(parser.parse_args().keyframes)
    ThreadBudget(1)
    growing, columns = GrowingMap(sizes[-1]), []
    with tempfile.TemporaryDirectory() as folder:
        for size in sizes:
            while len(growing.map.keyframes) < size:
                growing.grow()
            columns.append(measure(growing, Path(folder) / "map.cbknn"))
    print("| Milliseconds |", *(f"{size:,} keyframes |" for size in sizes), "Ratio |")
    print("|---" * (len(sizes) + 2) + "|")
    for name in columns[0]:
        ratio = columns[-1][name] / columns[0][name]
        print(f"| {name} |", *(f"{column[name]:,.1f} |" for column in columns), f"{ratio:.2f} |")


if __name__ == "__main__":
    main()
