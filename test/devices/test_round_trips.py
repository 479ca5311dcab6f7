"""How often the host waits for a card, and that the ways of waiting less change no result."""

import numpy as np
import pytest
import torch
from native_builds import emulator
from pretend_card import use_card
from round_trips import count
from small_views import START, picture
from splat_scenes import POSE, as_gaussians, camera_of, random_scene

from cbknn_slam_core import Camera, Config
from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.backend.arrays import CARD, CPU
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.backend.transfers import Download, moved_to, on_host, request, upload
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.recognition.matching import align_with_each
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer

KINDS = ["emulated", pytest.param("real", marks=pytest.mark.gpu)]
TINY = Camera(65.0, 65.0, 39.5, 29.5, 80, 60)


def test_a_frame_waits_twice_and_a_keyframe_at_most_15_times(monkeypatch):
    sequence = rooms.demo_sequence(camera=TINY)
    costs = count(monkeypatch, TINY, map(sequence.read, range(0, 96, 3)), TINY.width)
    waits, launches, _ = costs["frame"].T
    assert len(waits) >= 20 and waits.max() <= 2 and launches.max() <= 25
    assert len(costs["kept keyframe"]) >= 3
    assert all(each[:, 0].max() <= 15 for each in costs.values())


@pytest.mark.parametrize("kind", KINDS)
def test_copies_arrive_whole(monkeypatch, kind):
    use_card(kind, monkeypatch)
    planes = np.arange(5 * 9 * 14, dtype=np.float32).reshape(5, 9, 14)
    with Backend(CARD).running():
        doubled, image = 2 * upload(planes, CARD), moved_to(planes, CARD)
        before = Download(doubled)
        assert np.array_equal(on_host(doubled, 4), 2 * planes[:, 2::4, 2::4])
        doubled += 1
        assert np.array_equal(before.result(), 2 * planes)
        assert np.array_equal(on_host(doubled, 4), 2 * planes[:, 2::4, 2::4] + 1)
        assert np.array_equal(on_host(image, 3), planes[:, 1::3, 1::3])
        assert np.array_equal(moved_to(doubled, CPU), 2 * planes + 1)


def test_all_that_was_requested_arrives_in_one_wait(card):
    uploaded = moved_to(np.ones((4, 4), np.float32), CARD)
    first, second = uploaded * 2, uploaded * 3
    assert on_host(uploaded).sum() == 16 and card.waits.total() == 0
    request(first), request(second, 2)
    assert [on_host(x, 2).sum() for x in (first, second)] == [8, 12] and card.waits.total() == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_render_that_guesses_its_room_is_the_same_render(monkeypatch, kind):
    use_card(kind, monkeypatch)
    backend, camera = Backend(CARD), camera_of(50, 40)

    def draws_needed(rasterizer, gaussians):
        scene = [Block(as_gaussians(random_scene(3, gaussians), CARD).packed())]
        renders = []

        def draw():
            renders.append(rasterizer.forward(scene, se3.inverse(POSE), camera))
            return renders[-1]

        exact = Rasterizer(backend).forward(scene, se3.inverse(POSE), camera)
        assert torch.equal(rasterizer.with_one_wait(draw), exact)
        return len(renders)

    with backend.running():
        rasterizer = Rasterizer(backend)
        assert [draws_needed(rasterizer, n) for n in (16, 16, 0, 160, 160, 32)] == [
            1,
            1,
            1,
            2,
            1,
            1,
        ]


def aligned_views(device):
    backend = Backend(device)
    poses = [START @ se3.exp(k * np.array([0.02, 0.01, 0, 0, 0.01, 0.01])) for k in range(4)]
    with backend.running():
        image, *others = (Pyramid.of_image(backend, picture(pose, device)) for pose in poses)
        guesses = [(other.as_reference(backend), np.eye(4)) for other in others]
        fits = align_with_each(Aligner(backend, Config().tracking), image, guesses)
        return [(fit.T_world_camera, fit.observability.covariance) for fit in fits]


@pytest.mark.parametrize("kind", KINDS)
def test_alignments_begun_together_give_the_cpus_results_in_two_waits(monkeypatch, kind):
    expected, card = aligned_views(CPU), use_card(kind, monkeypatch)
    for (pose, covariance), cpu in zip(aligned_views(CARD), expected, strict=True):
        np.testing.assert_allclose(pose, cpu[0], atol=1e-4)
        assert np.linalg.norm(covariance - cpu[1]) < 0.02 * np.linalg.norm(cpu[1])
    assert card is None or card.waits.total() == 2


def test_a_small_level_takes_one_launch_however_many_iterations(monkeypatch):
    use_card("emulated", monkeypatch)
    backend, machine, launches = Backend(CARD), emulator().machine, []
    with backend.running():
        image = Pyramid.of_image(backend, picture(START, CARD)).as_reference(backend)
        for iterations in (1, 30):
            before, aligner = machine.launches, Aligner(backend, Config().tracking)
            aligner.solve(image, [Reference(image)], np.eye(4), [(0, iterations)])
            launches.append(machine.launches - before)
    assert launches[0] == launches[1]
