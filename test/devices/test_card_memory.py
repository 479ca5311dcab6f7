"""A card holds only the Gaussians that are in use."""

import numpy as np
import pytest
from small_runs import SMALL, config, demo_frames
from surveys import Surveyed

from cbknn_slam_core import Slam
from cbknn_slam_core.backend.arrays import CARD, CPU
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.blocks import BlockRenderer
from cbknn_slam_core.map.storage.map_writer import MapWriter
from cbknn_slam_core.rendering.types import MEANS, QUATS, SCALES, View

KEYFRAMES, GAUSSIANS = 30, 1600
BLOCK_BYTES = 14 * 4 * GAUSSIANS


def facing_the_wall(metres):
    return se3.exp(np.array([metres, 0, 0, 0, 0, 0.0]))


@pytest.fixture
def wall():
    """A map of a long wall. Each keyframe has a metre of it, and sees two neighbours' too."""
    surveyed, random = Surveyed(), np.random.default_rng(0)
    for id in range(KEYFRAMES):
        surveyed.look(facing_the_wall(id), depth=np.full((SMALL.height, SMALL.width), 2.0))
        gaussians = random.uniform(0.3, 1, (14, GAUSSIANS)).astype(np.float32)
        gaussians[MEANS] = random.uniform([-0.5, -1, 1.99], [0.5, 1, 2.01], (GAUSSIANS, 3)).T
        gaussians[SCALES], gaussians[QUATS] = 0.03, np.eye(4, 1)
        surveyed.map.store.put(id, gaussians)
    return surveyed.map


def test_a_reader_sends_and_keeps_only_the_blocks_in_view(wall, card):
    renderer, blocks = BlockRenderer(Backend(CARD)), wall.blocks()
    for metres, new in [(5, 3), (5, 0), (6, 1), (20, 3)]:
        before = card.uploaded_bytes
        renderer.render(blocks, facing_the_wall(metres), SMALL)
        assert card.uploaded_bytes - before == new * BLOCK_BYTES
        assert card.held_bytes == 3 * BLOCK_BYTES
    assert not renderer.render(blocks, facing_the_wall(-9), SMALL).silhouette.any()
    assert card.held_bytes == 0


@pytest.mark.parametrize("device", [CPU, CARD], ids=str)
def test_it_draws_what_the_whole_map_shows(wall, card, device):
    renderer, blocks = BlockRenderer(Backend(device)), wall.blocks()
    for turn in np.linspace(-1.5, 1.5, 7):
        pose = facing_the_wall(12.3) @ se3.exp(np.array([0, 0, 0, 0.1, turn, 0.4]))
        whole = View.of(wall.render(blocks.snapshot.ids(), pose, SMALL))
        assert whole.silhouette.any()
        np.testing.assert_equal(vars(renderer.render(blocks, pose, SMALL)), vars(whole))


def test_loading_reading_and_saving_a_map_send_none_of_it(wall, card, tmp_path):
    MapWriter().write(tmp_path / "wall.cbknn", wall.blocks())
    with Slam(SMALL, config(device="cuda")) as slam:
        slam.load(tmp_path / "wall.cbknn")
        assert len(slam.gaussians()) == KEYFRAMES * GAUSSIANS
        assert len(slam.changes({}, 10**9).blocks) == len(slam.submaps()) == KEYFRAMES
        slam.save(tmp_path / "again.cbknn")
    words = "export", tmp_path / "wall.cbknn", "--out", tmp_path / "out", "--voxel", 0.2
    assert main([*map(str, words)]) == 0
    assert card.uploaded_bytes == 0


def test_the_render_command_sends_only_what_its_views_show(wall, card, tmp_path):
    saved, poses = tmp_path / "wall.cbknn", tmp_path / "poses.txt"
    MapWriter().write(saved, wall.blocks())
    poses.write_text("1 5 0 0 0 0 0 1\n2 6 0 0 0 0 0 1\n")
    words = "render", saved, "--trajectory", poses, "--device", "cuda", "--out", tmp_path / "out"
    assert main([*map(str, words)]) == 0
    assert card.uploaded_bytes == 4 * BLOCK_BYTES


def test_a_map_that_was_drawn_and_then_dropped_leaves_the_card(wall, card, tmp_path):
    MapWriter().write(tmp_path / "wall.cbknn", wall.blocks())
    with Slam(SMALL, config(device="cuda")) as slam:
        slam.load(tmp_path / "wall.cbknn")
        slam.draw(facing_the_wall(5))
        assert card.held_bytes == 3 * BLOCK_BYTES
        slam.reset()
        assert card.held_bytes == 0


def test_mapping_beside_a_saved_map_leaves_that_on_the_host(wall, card, tmp_path):
    MapWriter().write(tmp_path / "wall.cbknn", wall.blocks())
    with Slam(SMALL, config(device="cuda")) as slam:
        slam.load(tmp_path / "wall.cbknn")
        for frame in demo_frames()[:40:2]:
            slam.process(frame)
        assert len(slam.blocks().blocks) > KEYFRAMES
        sizes = [memory.bytes for memory in card.memories]
    assert BLOCK_BYTES not in sizes
