"""The rules of the grid: what marks, what clears, and how it follows the map."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from surveys import Surveyed, area, base_at, cells_at, depth_of, room

from cbknn_slam_core import Config
from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.map.storage.map_writer import MapWriter
from cbknn_slam_core.map.storage.saved_map import opened
from cbknn_slam_core.navigation import evidence
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED, UNKNOWN, write_grid
from cbknn_slam_core.navigation.occupancy import OccupancyMapper
from cbknn_slam_core.navigation.thresholds import BLOCK

BOX = area(1.225, 1.5, -1.075, -0.8)
CRATE = Box((0.9, -0.2, 0), (1.3, 0.2, 0.5))
CRATE_FRONT = area(0.825, 1, -0.125, 0.15)
HERE = pose((-1, 0, 0.8), pitch=15)
MOUNT = pose((0.15, 0, 0.4), pitch=10)


def lane(start, end):
    return [base_at(x, -0.2) @ MOUNT for x in np.arange(start, end, 0.1)]


def test_rays_over_the_box_do_not_clear_it():
    map = Surveyed().stare(pose((0, -0.95, 0.5), pitch=15))
    before = cells_at(map.grid(), BOX) == OCCUPIED
    assert before.mean() > 0.5
    map.drive([pose((0.6 + 0.1 * n, -0.95, 0.5)) for n in range(1, 6)])
    assert (cells_at(map.grid(), BOX)[before] == OCCUPIED).all()


@pytest.mark.parametrize("kept", [True, False])
def test_what_has_come_is_marked_and_what_has_gone_is_cleared(kept):
    map = Surveyed().look(HERE).look(HERE).stare(HERE, room().with_boxes(CRATE), kept=kept)
    assert OCCUPIED in cells_at(map.grid(), CRATE_FRONT)
    assert (cells_at(map.stare(HERE, kept=kept).grid(), CRATE_FRONT) == FREE).all()


def test_one_view_neither_makes_an_obstacle_nor_clears_one():
    crowded = room().with_boxes(CRATE)
    glimpsed = cells_at(Surveyed().stare(HERE).look(HERE, crowded).grid(), CRATE_FRONT)
    assert UNKNOWN in glimpsed and OCCUPIED not in glimpsed
    map = Surveyed().stare(HERE, crowded).stare(HERE, crowded)
    marked = cells_at(map.grid(), CRATE_FRONT) == OCCUPIED
    assert marked.any() and FREE not in cells_at(map.look(HERE).grid(), CRATE_FRONT)[marked]


def test_masked_depth_neither_marks_nor_clears():
    crowded = depth_of(room().with_boxes(CRATE), HERE)
    masked = np.where(np.abs(crowded - depth_of(room(), HERE)) > 0.1, -crowded, crowded)
    for kept in (True, False):
        empty = Surveyed().stare(HERE).stare(HERE, depth=masked, kept=kept)
        assert OCCUPIED not in cells_at(empty.grid(), CRATE_FRONT)
        full = Surveyed().look(HERE, depth=crowded).look(HERE, depth=crowded)
        full.stare(HERE, depth=-crowded, kept=kept)
        assert OCCUPIED in cells_at(full.grid(), CRATE_FRONT)


def test_where_the_robot_has_been_is_free_until_something_stands_there():
    map = Surveyed(MOUNT).drive(lane(-2, 1.3), depth=lambda _: np.zeros((120, 160)))
    assert (cells_at(map.grid(), area(-2, 1.3, -0.225, -0.15)) == FREE).all()
    assert cells_at(map.grid(), [(0, 0.1)]) == UNKNOWN
    map.stare(lane(-1, 0)[0], room().with_boxes(Box((0.9, -0.4, 0), (1.3, 0, 0.5))))
    assert OCCUPIED in cells_at(map.grid(), area(0.875, 1, -0.175, -0.17))


def test_a_way_driven_blind_is_free_but_clears_no_obstacle():
    map = Surveyed(MOUNT).stare(
        lane(-1, 0)[0], room().with_boxes(Box((0.9, -0.6, 0), (1.3, 0.2, 2)))
    )
    grid = map.look(lane(2, 3)[0], depth=np.zeros((120, 160)), passed=lane(-1, 2)).grid()
    assert (cells_at(grid, area(1.125, 2, -0.175, -0.17)) == FREE).all()
    assert OCCUPIED in cells_at(grid, area(0.875, 1, -0.175, -0.17))


def test_a_person_who_walked_ahead_leaves_no_marks():
    def behind_a_person(T):
        x = T[0, 3] + 0.5
        return depth_of(room().with_boxes(Box((x, -0.42, 0), (x + 0.3, 0.02, 1.7))), T)

    map = Surveyed(MOUNT).drive(lane(-2, -0.5), depth=behind_a_person).drive(lane(-0.5, 0.5))
    assert OCCUPIED not in cells_at(map.grid(), area(-1.5, 0.4, -0.5, 0.1))


def test_a_correction_moves_the_cells_without_reading_any_depth_again(monkeypatch):
    map = Surveyed().look(pose((-1, 0, 0.8), yaw=180, pitch=15))
    map.stare(HERE, room().with_boxes(CRATE))
    mapper = OccupancyMapper(GridConfig())
    before = mapper.update(map.map.snapshot)
    monkeypatch.setattr(evidence, "observe", None)
    map.map.graph.poses = np.array([map.map.graph.poses[0], pose((-0.6, 0, 0.8), pitch=15)])
    after = mapper.update(map.map.snapshot)
    assert OCCUPIED in cells_at(before, CRATE_FRONT)
    assert OCCUPIED not in cells_at(after, CRATE_FRONT)
    assert OCCUPIED in cells_at(after, CRATE_FRONT + np.array([0.4, 0]))
    assert all(side % BLOCK == 0 for side in after.cells.shape)
    map.map.forget(1)
    forgotten = mapper.update(map.map.snapshot)
    assert forgotten.cells.shape == after.cells.shape
    assert (cells_at(forgotten, CRATE_FRONT) == UNKNOWN).all()


def test_a_grid_kept_up_step_by_step_is_the_one_made_at_once_and_from_the_file(tmp_path):
    map, mapper = Surveyed(MOUNT), OccupancyMapper(GridConfig())
    turn = [base_at(0.5, -0.2, yaw=yaw) @ MOUNT for yaw in range(0, 360, 20)]
    for n, T in enumerate([*lane(-1, 0.5), *turn]):
        grid = mapper.update(map.look(T, kept=n % 4 == 0).map.snapshot)
    np.testing.assert_array_equal(grid.cells, map.grid().cells)
    MapWriter().write(tmp_path / "map", map.map.blocks())
    with opened(tmp_path / "map", Config(device="cpu")) as loaded:
        again = OccupancyMapper(GridConfig()).update(loaded.snapshot)
    assert np.mean(again.cells != grid.cells) < 0.001  # the file rounds depth to millimetres


@pytest.mark.parametrize("x", [0, 0.9, 2.3, -3.1])
def test_a_metre_of_unknown_cells_lies_around_all_that_is_known(x):
    map = Surveyed(MOUNT).look(base_at(x, x) @ MOUNT, depth=np.full((120, 160), 0.8))
    assert (map.grid().cells[20:-20, 20:-20] != UNKNOWN).sum() == (map.grid().cells >= 0).sum() > 0


def test_an_empty_map_is_unknown_around_its_origin():
    assert (cells_at(Surveyed().grid(), area(-1, 1, -1, 1)) == UNKNOWN).all()


def test_a_version_1_map_has_a_grid():
    with opened(Path(__file__).parents[1] / "map/version_1.cbknn", Config(device="cpu")) as map:
        grid = OccupancyMapper(GridConfig()).update(map.snapshot)
    assert grid.origin[2] == pytest.approx(0, abs=0.05)
    assert np.mean(cells_at(grid, area(-0.6, 0.2, 0.55, 0.85)) == OCCUPIED) > 0.8  # the table
    assert (grid.cells == FREE).sum() > 300


def test_the_files_read_back_by_the_rules_of_the_map_server(tmp_path):
    write_grid(tmp_path / "grid.yaml", grid := Surveyed().stare(HERE).grid())
    header = yaml.safe_load((tmp_path / "grid.yaml").read_text())
    darkness = 1 - cv2.imread(str(tmp_path / header["image"]), cv2.IMREAD_UNCHANGED)[::-1] / 255
    rules = [darkness >= header["occupied_thresh"], darkness <= header["free_thresh"]]
    np.testing.assert_array_equal(np.select(rules, [OCCUPIED, FREE], UNKNOWN), grid.cells)
    assert header["origin"] == pytest.approx([*grid.origin[:2], 0])
    assert (header["resolution"], header["negate"], header["mode"]) == (0.05, 0, "trinary")
