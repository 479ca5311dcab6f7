"""Runs a test on every back end: each CPU instruction set, the emulated CUDA source, a card."""

import pytest
from native_builds import emulator

from cbknn_slam_core.backend import kernels
from cbknn_slam_core.backend.arrays import CARD, CPU
from cbknn_slam_core.rendering.render import shared_pool

TARGETS = [*kernels.native.cpu_targets(), "emulated", pytest.param("cuda", marks=pytest.mark.gpu)]


def use_target(target, monkeypatch):
    """Make `Backend` use this target, and return the device that its arrays must be on."""
    shared_pool.cache_clear()
    if target == "cuda":
        if problem := kernels.cuda_problem():
            pytest.skip(problem)
        return CARD

    def open_kernels(_, threads):
        if target == "emulated":
            return emulator().cuda_backend(0)
        return kernels.native.cpu_backend(target, threads)

    monkeypatch.setattr(kernels, "open_kernels", open_kernels)
    return CPU
