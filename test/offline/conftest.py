"""A short, small recording of the synthetic room, and the map that `run` makes of it."""

import numpy as np
import pytest
from recordings import write_tum

from cbknn_slam_core.alignment.pyramid import working_images
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.config import DepthConfig
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.io.files.trajectory_file import write_trajectory
from cbknn_slam_core.io.inputs import open_input


@pytest.fixture(scope="session")
def small_room(tmp_path_factory):
    """20 frames of 160x120, in TUM's layout."""
    demo = open_input("demo-no-noise")
    frames = [demo.read(index) for index in range(0, 40, 2)]
    halved = [Frame(each.stamp, *working_images(each, 2, DepthConfig())) for each in frames]
    folder = write_tum(tmp_path_factory.mktemp("sequences") / "room", halved)
    np.savetxt(folder / "K.txt", demo.camera.binned(2).matrix)
    write_trajectory(folder / "groundtruth.txt", demo.ground_truth)
    return folder


@pytest.fixture(scope="session")
def rough_run(small_room, tmp_path_factory):
    """Mapped at 80x60, so that the full size has something to add."""
    out = tmp_path_factory.mktemp("rough")
    flags = ["--out", str(out), "--device", "cpu", "--set", "working_width=80"]
    assert main(["run", str(small_room), *flags]) == 0
    return out
