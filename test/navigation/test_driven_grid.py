"""The grid of a whole run: a wheeled robot drives through the room, partly in darkness."""

from small_runs import SMALL, config
from surveys import area, cells_at, room

from cbknn_slam_core import Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.drive import Drive
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED
from cbknn_slam_core.navigation.occupancy import OccupancyMapper
from cbknn_slam_core.runner import Run

START = (-0.5, -0.3)


def test_all_the_way_is_free_also_round_a_corner_in_darkness():
    route = [START, (0.4, -0.3), (0.4, -1.0), (-0.6, -1.0)]
    drive = Drive(room(), route, dark=[(3, 10)], camera=SMALL)
    with Slam(SMALL, config()) as slam:
        Run(slam, drive).track()
        grid = OccupancyMapper(slam.config.grid).update(slam.snapshot())
        driven = slam.trajectories()[0].poses
    assert len(driven) == len(drive)
    assert (cells_at(grid, driven[:, :2, 3]) == FREE).all()
    assert (
        cells_at(grid, (driven @ se3.inverse(drive.read(0).T_base_camera))[:, :2, 3]) == FREE
    ).all()
    assert OCCUPIED in cells_at(grid, area(1.125, 1.3, -0.925, -0.92) - START)
