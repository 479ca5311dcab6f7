"""Tensors that pass between the tracker's, the mapper's and the readers' streams."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from pretend_card import CARD
from pretend_streams import mapper_runs_at_once
from small_runs import SMALL, config, demo_frames

from cbknn_slam_core import Frame, Slam
from cbknn_slam_core.backend import arrays
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import Backend


def test_the_pretended_card_keeps_a_cards_rules(card):
    tensor = torch.ones(3).to(CARD)
    with pytest.raises(TypeError, match="numpy"):
        np.asarray(tensor[1:] * 2)
    with pytest.raises(RuntimeError, match="both"):
        tensor + torch.ones(3)
    with pytest.raises(AssertionError, match="outside"):
        Backend(arrays.CARD).kernels.add_surface(None, 0, 0)
    assert tensor.cpu().numpy().sum() == 3


def test_the_pretended_card_finds_races(card):
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    with card.using(first):
        tensor = torch.ones(3, device=CARD)
    with card.using(second):
        with pytest.raises(AssertionError, match="another stream"):
            tensor[1:] * 2
        second.wait_stream(first)
        tensor[1:] * 2
    with card.using(first), pytest.raises(AssertionError, match="another stream"):
        tensor.zero_()
    card.races.clear()
    del tensor
    assert card.races.pop() == "memory was freed that another stream is still using"


def test_the_pretended_card_counts_round_trips(card):
    tensor = torch.ones(3, device=CARD)
    assert card.waits.total() == 0
    tensor.cpu(), int(tensor.sum()), tensor.nonzero(), tensor[tensor > 0], torch.ones(3).to(CARD)
    card.current_stream().synchronize()
    assert card.waits.total() == 5


def park(monkeypatch):
    """The camera shakes a little, so that its jobs are deskewed just before they are sent."""
    mapper_runs_at_once(monkeypatch)
    with Slam(SMALL, config(device="cuda", working_width=160)) as slam:
        for step in range(8):
            frame = demo_frames()[0]
            slam.process(Frame(frame.stamp + 0.4 * step, frame.rgb, frame.depth))
        return len(slam.trained_stamps()) - slam.statistics().keyframes


def test_a_still_frames_job_follows_the_trackers_stream(card, monkeypatch):
    assert park(monkeypatch) >= 2


def test_without_its_event_that_job_would_race(card, monkeypatch):
    monkeypatch.setattr(Backend, "queued", lambda _: None)
    with pytest.raises(AssertionError, match="another stream"):
        park(monkeypatch)
    card.races.clear()


def test_a_second_render_of_the_map_uploads_nothing(card):
    with Slam(SMALL, config(device="cuda", working_width=160)) as slam:
        pose = [slam.process(frame) for frame in demo_frames()[:30:3]][-1].T_world_camera
        slam.blocks()
        before = card.uploaded_bytes
        first = slam.render(pose)
        whole_map = card.uploaded_bytes - before
        assert torch.equal(slam.render(pose).color, first.color)
        assert card.uploaded_bytes - before == whole_map > 0


def test_one_objects_cached_property_does_not_hold_up_anothers():
    both_inside = threading.Barrier(2, timeout=60)

    class Slow:
        @cached_property
        def value(self):
            return [both_inside.wait()]

    objects = Slow(), Slow()
    with ThreadPoolExecutor(2) as threads:
        values = list(threads.map(lambda each: each.value, objects))
    assert sorted(values) == [[0], [1]] and objects[0].value is values[0]
