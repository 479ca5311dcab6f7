"""A card that fails or fills up during a run costs a frame, and the map is kept."""

import numpy as np
import pytest
from small_runs import SMALL, config, demo, demo_frames, error_cm

from cbknn_slam_core import Camera, Slam
from cbknn_slam_core.backend.arrays import CARD, CPU
from cbknn_slam_core.frame import State

BEFORE, AFTER = slice(0, 30, 2), slice(30, 50, 2)


def started(device="auto", **settings):
    slam = Slam(SMALL, config(device=device, **settings))
    assert slam.device == CARD
    slam.start_at(demo().ground_truth.poses[0], levelled=True)
    return slam


def assert_shows_the_room(slam, index):
    view = slam.render(demo().ground_truth.poses[index], SMALL)
    error = np.abs(
        (view.depth / view.silhouette.clamp(min=0.1)).numpy() - demo_frames()[index].depth
    )
    assert (view.silhouette > 0.5).float().mean() > 0.9 and np.median(error) < 0.02


@pytest.mark.parametrize("fault", ["broken", "full"])
@pytest.mark.parametrize("works_left", [0, 9, 40, 150])
def test_the_cpu_takes_over_wherever_the_card_fails(card, tmp_path, caplog, fault, works_left):
    with started() as slam:
        for frame in demo_frames()[BEFORE]:
            slam.process(frame)
        kept = set(slam.blocks().snapshot.keyframes)
        card.fault, card.works_left = fault, works_left
        results = [slam.process(frame) for frame in demo_frames()[AFTER]]
        assert slam.device == CPU and slam.config.mapping.steps == 1
        assert caplog.text.count("the card failed, so the CPU took over: CUDA") == 1
        assert [result.state for result in results].count(State.LOST) <= 1
        assert results[-1].state is State.TRACKING and error_cm(results).max() < 3
        slam.finish()
        assert kept <= set(slam.snapshot().keyframes) and list(slam.trajectories()) == [0]
        slam.save(tmp_path / "map.cbknn")
    with Slam(SMALL, config()) as again:
        again.load(tmp_path / "map.cbknn")
        assert_shows_the_room(again, 0)


def test_a_card_that_fails_before_there_is_a_map_keeps_the_start(card):
    with started() as slam:
        card.works_left = 0
        results = [slam.process(frame) for frame in demo_frames()[:4]]
    assert results[0].state is State.LOST and results[-1].state is State.TRACKING
    assert error_cm(results).max() < 5


def test_the_cpu_works_at_its_own_size(card):
    with Slam(Camera(520.0, 520.0, 319.5, 239.5, 640, 480), config(device="auto")) as slam:
        assert slam.working_camera.width == 640
        card.works_left = 0
        slam.blocks()
        assert slam.working_camera.width == 320


def test_a_reader_that_meets_the_failure_gets_its_answer(card):
    with started() as slam:
        for frame in demo_frames()[BEFORE]:
            slam.process(frame)
        card.works_left = 0
        assert_shows_the_room(slam, 10)
        assert slam.device == CPU and "launch failure" in slam.card_fault


def test_a_full_card_gives_back_its_training(card):
    with started() as slam:
        for frame in demo_frames()[BEFORE]:
            slam.process(frame)
        before = slam.gaussians()
        card.fault, card.works_left = "full", 0
        slam.process(demo_frames()[30])
        assert slam.device == CPU and np.array_equal(slam.gaussians().colors, before.colors)


def test_whoever_asked_for_cuda_is_told_and_can_still_save(card, tmp_path):
    with started("cuda") as slam:
        for frame in demo_frames()[BEFORE]:
            slam.process(frame)
        card.works_left = 0
        with pytest.raises(RuntimeError, match="CUDA error"):
            slam.process(demo_frames()[30])
        slam.save(tmp_path / "map.cbknn")
        assert_shows_the_room(slam, 10)
