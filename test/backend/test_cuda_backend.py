"""What is particular to the CUDA back end. The `device` fixture covers what it shares."""

import gc
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from kernel_targets import use_target
from native_builds import ROOT, cmake, emulator
from splat_scenes import POSE, as_gaussians, assert_alike, camera_of, channels, random_scene

from cbknn_slam_core import Config, Smoothing, render
from cbknn_slam_core.backend.arrays import CPU, to_host
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.mapping.thresholds import LOOKING_DRAFT, TRAINING_DRAFT
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer
from cbknn_slam_core.rendering.render import shared_pool

CUDA_TARGETS = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def machine(monkeypatch):
    """The emulated machine; what a test changes through `monkeypatch` is put back."""
    use_target("emulated", monkeypatch)
    return emulator().machine


def forward_and_backward(rasterizer, arrays, camera, smoothing=None, blocks=1, draft=None):
    """The image, the Gaussians' gradients and the pose's."""
    packed = as_gaussians(arrays, rasterizer.backend.device).packed()
    parts = [part.contiguous() for part in packed.chunk(blocks, 1)]
    scene = [Block(part, torch.zeros_like(part)) for part in parts]
    poses = np.tile(se3.inverse(POSE), (blocks, 1, 1))
    with rasterizer.backend.running():
        image = rasterizer.forward(scene, poses, camera, smoothing, for_backward=True, draft=draft)
        d_pose = rasterizer.backward(image, torch.ones_like(torch.as_tensor(image)), for_pose=True)
    return to_host(image), torch.cat([b.state for b in scene], 1).cpu().numpy(), d_pose


@pytest.mark.parametrize("target", CUDA_TARGETS)
@pytest.mark.parametrize(
    ("count", "size", "camera", "blocks"),
    [
        pytest.param(1920, 0.01, camera_of(40, 30), 120, id="more blocks than one upload holds"),
        pytest.param(160, 0.01, camera_of(270, 250), 1, id="more tiles than one pass sorts"),
    ],
)
def test_it_draws_what_the_cpu_draws(monkeypatch, target, count, size, camera, blocks):
    scene = random_scene(7, count, size), camera, Smoothing(motion=0.5), blocks
    expected = forward_and_backward(Rasterizer(Backend(CPU)), *scene)
    device = use_target(target, monkeypatch)
    assert_alike(forward_and_backward(Rasterizer(Backend(device)), *scene), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("smoothing", [None, Smoothing(motion=0.5)])
def test_a_full_size_scene_on_a_card_draws_what_the_cpu_draws(monkeypatch, smoothing):
    scene = random_scene(8, 320_000, 0.002), camera_of(640, 480), smoothing, 20
    device = use_target("cuda", monkeypatch)
    expected = forward_and_backward(Rasterizer(Backend(CPU, threads=4)), *scene)
    rasterizer = Rasterizer(Backend(device))
    for _ in range(3):
        assert_alike(forward_and_backward(rasterizer, *scene), expected)


@pytest.mark.parametrize("target", CUDA_TARGETS)
@pytest.mark.parametrize(
    ("smoothing", "draft"),
    [(None, TRAINING_DRAFT), (Smoothing(motion=0.5), LOOKING_DRAFT)],
    ids=["training", "looking"],
)
def test_a_draft_at_the_default_width_is_what_the_cpu_draws(monkeypatch, target, smoothing, draft):
    width = Config().suited_to("cuda").working_width
    scene = random_scene(8, 16_000, 0.006), camera_of(width, width * 3 // 4), smoothing, 20, draft
    expected = forward_and_backward(Rasterizer(Backend(CPU)), *scene)
    device = use_target(target, monkeypatch)
    assert_alike(forward_and_backward(Rasterizer(Backend(device)), *scene), expected)


@pytest.mark.gpu
def test_render_follows_the_callers_stream(monkeypatch):
    device = use_target("cuda", monkeypatch)
    arrays, camera, results = random_scene(9, 200), camera_of(45, 35), []
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            gaussians = as_gaussians(arrays, device, grad=True)
            torch.cuda._sleep(50_000_000)  # so that the packing is still queued at the render
            image = channels(render(gaussians, camera, torch.tensor(POSE)))
            torch.cuda._sleep(50_000_000)
            image.square().sum().backward()
            results.append((image.detach().cpu(), gaussians.colors.grad.cpu()))
    shared_pool.cache_clear()
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_needles_are_culled_by_tile_without_a_trace(monkeypatch):
    arrays, camera = random_scene(10, 48), camera_of(90, 70)
    arrays[1][:] = 0.3, 0.003, 0.003
    expected = forward_and_backward(Rasterizer(Backend(CPU)), arrays, camera)
    device = use_target("emulated", monkeypatch)
    assert_alike(forward_and_backward(Rasterizer(Backend(device)), arrays, camera), expected)


def test_running_out_of_memory_at_any_allocation_leaves_it_usable(machine, monkeypatch):
    small = random_scene(1, 16), camera_of(9, 7), Smoothing()
    large = random_scene(1, 64), camera_of(33, 9), Smoothing()
    expected = forward_and_backward(Rasterizer(Backend(CPU)), *large)
    for allowed in itertools.count():
        rasterizer = Rasterizer(Backend(CPU))
        forward_and_backward(rasterizer, *small)
        with monkeypatch.context() as scarce:
            scarce.setattr(machine, "allocations_left", allowed)
            try:
                forward_and_backward(rasterizer, *large)
                break
            except MemoryError as error:
                assert "card is out of memory" in str(error)
        np.testing.assert_equal(forward_and_backward(rasterizer, *large), expected)
    assert allowed >= 10


def test_a_steady_step_allocates_nothing_and_waits_once(machine):
    rasterizer, camera = Rasterizer(Backend(CPU)), camera_of(20, 20)
    packed = as_gaussians(random_scene(1, 64)).packed()
    scene = [Block(packed, torch.zeros_like(packed))]
    for _ in range(2):
        allocations, waits = machine.allocations, machine.waits
        image = rasterizer.forward(scene, se3.inverse(POSE), camera, Smoothing(), for_backward=True)
        rasterizer.backward(image, image)
    assert (machine.allocations, machine.waits) == (allocations, waits + 1)


def test_growing_scratch_frees_nothing_until_the_rasterizer_goes(machine):
    rasterizer = Rasterizer(Backend(CPU))
    gc.collect()
    allocations, frees = machine.allocations, machine.frees
    forward_and_backward(rasterizer, random_scene(1, 16), camera_of(9, 7), Smoothing())
    at_first = machine.allocations
    forward_and_backward(rasterizer, random_scene(1, 64), camera_of(33, 9), Smoothing())
    assert machine.allocations > at_first and machine.frees == frees
    del rasterizer
    assert machine.frees - frees >= machine.allocations - allocations


def test_work_on_another_card_stays_there(machine):
    backend = Backend(CPU)
    on_first_card = machine.calls_on_first_card
    backend.kernels = emulator().cuda_backend(1)
    forward_and_backward(Rasterizer(backend), random_scene(1, 16), camera_of(9, 7), Smoothing())
    assert machine.calls_on_first_card == on_first_card > 0
    assert emulator().current_device() == 0


@pytest.mark.parametrize(
    ("fault", "value", "message"),
    [
        ("driver_version", 0, "no NVIDIA driver"),
        ("driver_version", 11040, "supports CUDA 11.4, but this build needs 12.6"),
        ("cards", 0, "no device"),
        ("cards", 1, "there is no CUDA card 1"),
        ("has_code", False, "no code for the card (sm_87)"),
    ],
)
def test_the_reason_that_cuda_cannot_run_is_named(machine, monkeypatch, fault, value, message):
    with monkeypatch.context() as faulty:
        faulty.setattr(machine, fault, value)
        assert message in emulator().cuda_problem(1)
    assert emulator().cuda_problem(1) == ""
    assert emulator().swap_sample(0, 0, 0), "the error must not linger until the next launch"


def test_the_real_module_refuses_a_card_that_is_not_there():
    assert native.cuda_problem(99)
    with pytest.raises(RuntimeError, match="CUDA"):
        native.cuda_backend(99)


@pytest.mark.parametrize(
    ("cards", "known", "expected"),
    [
        ("75;90", "75;80;86;87;90;100;120", "75-real;90"),
        ("87", "75;80;86;87;90;100;120", "87"),
        ("120;86;86", "100;120;75;86", "86-real;120"),
        ("89", "35;50;75;80;86;87", "87"),
        ("61", "75;90", ""),
    ],
)
def test_a_build_has_code_for_each_card_and_ptx_for_later_ones(tmp_path, cards, known, expected):
    script = tmp_path / "choose.cmake"
    script.write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        f'include("{ROOT}/csrc/cuda/architectures.cmake")\n'
        f'choose_cuda_architectures(chosen "{cards}" "{known}")\n'
        'message("${chosen}")\n'
    )
    assert cmake("-P", script).strip() == expected


def test_gpu_check_runs_every_test_that_needs_a_card():
    script = (ROOT / "benchmarks/gpu_check.sh").read_text()
    (folders,) = re.findall(r"^tests=.* -m gpu test/\{(.*)\}\)$", script, re.MULTILINE)
    needs_a_card = re.compile(r"mark\.gpu|def test_\w+\(\s*(device|backend)\b")
    files = [
        path for path in ROOT.glob("test/**/test_*.py") if needs_a_card.search(path.read_text())
    ]
    assert {path.parent.name for path in files} == set(folders.split(","))


def test_gpu_check_says_why_it_cannot_start():
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    command = ["bash", "benchmarks/gpu_check.sh"]
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert run.returncode == 1 and "gpu-check cannot use a card: " in run.stderr
