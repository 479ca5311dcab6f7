"""The rules of the grid, on keyframes of the synthetic room with exact poses."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.sequence import CAMERA, with_noise
from cbknn_slam_core.navigation import occupancy
from cbknn_slam_core.navigation.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMapper
from cbknn_slam_core.navigation.patch import GridConfig

ROOM = rooms.demo_room()
SMALL = CAMERA.binned(2)
BOX = np.mgrid[1.225:1.5:0.05, -1.075:-0.8:0.05].reshape(2, -1).T
CRATE = Box((0.9, -0.2, 0), (1.3, 0.2, 0.5))
CRATE_FRONT = np.mgrid[0.85:1:0.05, -0.15:0.16:0.05].reshape(2, -1).T


def cells_at(grid, points):
    x, y = np.floor((np.asarray(points)[:, :2] - grid.origin[:2]) / grid.resolution).astype(int).T
    return grid.cells[y, x]


def keyframe(number, T_world_camera, scene=ROOM, means=()):
    depth = with_noise(scene.view(SMALL, T_world_camera), np.random.default_rng(number)).depth
    gaussians = SimpleNamespace(means=np.reshape(means, (-1, 3)), opacities=np.ones(len(means)))
    return SimpleNamespace(
        id=number,
        T_world_keyframe=T_world_camera,
        camera=SMALL,
        depth=depth,
        revision=0,
        gaussians=gaussians,
    )


def grid_of(*submaps):
    return OccupancyMapper(GridConfig()).update(list(submaps))


def test_rays_over_the_box_do_not_clear_it():
    far = keyframe(0, pose((0, -0.95, 0.5), pitch=15))
    near = [keyframe(n, pose((0.6 + 0.1 * n, -0.95, 0.5))) for n in range(1, 6)]
    before = cells_at(grid_of(far), BOX) == OCCUPIED
    assert before.mean() > 0.5
    assert (cells_at(grid_of(far, *near), BOX)[before] == OCCUPIED).all()


def test_what_has_gone_is_cleared_and_what_has_come_is_marked():
    here, crowded = pose((-1, 0, 0.8), pitch=15), ROOM.with_boxes(CRATE)
    assert OCCUPIED in cells_at(grid_of(keyframe(0, here), keyframe(1, here, crowded)), CRATE_FRONT)
    gone = grid_of(keyframe(0, here, crowded), keyframe(1, here))
    assert (cells_at(gone, CRATE_FRONT) == FREE).all()


def test_a_gaussian_marks_where_depth_has_a_hole_and_a_floater_does_not():
    submap = keyframe(0, pose((-1, 0, 0.8)), means=[(0, 0, 2.02)])
    assert cells_at(grid_of(submap), [(1.02, 0.001), (1.02, -0.001)]).max() == FREE
    submap.depth[50:70, 70:90] = 0
    assert cells_at(grid_of(submap), [(1.02, 0.001), (1.02, -0.001)]).max() == OCCUPIED


def test_gaussians_added_later_outweigh_keyframes_from_before():
    here, front = pose((-1, 0, 0.8)), [(1.02, 0.001), (1.02, -0.001)]
    means = [(0, 0.005 * n, 2.02) for n in range(12)]
    grid = grid_of(keyframe(0, here, means=means), keyframe(1, here))
    assert cells_at(grid, front).max() == OCCUPIED


def test_a_correction_moves_the_cells_and_only_its_keyframe_is_redone(monkeypatch):
    still = keyframe(0, pose((-1, 0, 0.8), yaw=180, pitch=15))
    moved = keyframe(1, pose((-1, 0, 0.8), pitch=15), ROOM.with_boxes(CRATE))
    mapper, calls, observe = OccupancyMapper(GridConfig()), [], occupancy.observe
    before = mapper.update([still, moved])
    monkeypatch.setattr(occupancy, "observe", lambda *args: calls.append(1) or observe(*args))
    moved.T_world_keyframe = pose((-0.6, 0, 0.8), pitch=15)
    after = mapper.update([still, moved])
    assert len(calls) == 1
    assert OCCUPIED in cells_at(before, CRATE_FRONT)
    assert OCCUPIED not in cells_at(after, CRATE_FRONT)
    assert OCCUPIED in cells_at(after, CRATE_FRONT + np.array([0.4, 0]))
    assert all(side % occupancy.BLOCK == 0 for side in after.cells.shape)
    assert mapper.update([still]).cells.shape == after.cells.shape


def test_drift_in_height_and_pitch_does_not_raise_the_floor():
    submaps = [keyframe(n, pose((-2, 0, 0.6), pitch=15)) for n in range(3)]
    submaps[2].T_world_keyframe = pose((-2, 0, 0.64), pitch=13.5)
    strip = np.mgrid[-1:1.5:0.05, -0.3:0.3:0.05].reshape(2, -1).T
    assert (cells_at(grid_of(*submaps), strip) == FREE).all()


def test_a_table_is_not_the_floor_of_a_robot():
    top = replace(CRATE, low=(-0.5, -2, 0), high=(2.4, 2, 0.7))
    submap = keyframe(0, pose((-0.6, 0, 1.2), pitch=40), ROOM.with_boxes(top))
    grid = OccupancyMapper(GridConfig()).update([submap], base_height=0.0)
    assert cells_at(grid, [(0.2, 0)]) == OCCUPIED


def test_an_empty_map_is_unknown():
    assert (grid_of().cells == UNKNOWN).all()
