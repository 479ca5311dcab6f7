"""The start-up check tries every kernel that runs on a card, and notices when one is wrong."""

import ctypes

import numpy as np
import pytest
from pretend_card import HOST_ONLY, OnItsStream, use_card

from cbknn_slam_core.backend.arrays import CARD, CPU
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.devices.probe import TOLERANCE, disagreement, relative_error
from cbknn_slam_core.devices.trials import results

PIXELS = 48 * 32
NO_SMOOTHING = native.Smoothing(0, 0, 0, 0, False, False)
FINE_CUTOFFS = native.Cutoffs(1 / 255, 9e-5)


def floats(address, count):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), (count,))


def given(index, value, when=lambda *_: True):
    """The kernel runs with another argument."""

    def fault(call, *arguments):
        changed = (*arguments[:index], value, *arguments[index + 1 :])
        return call(*(changed if when(*arguments) else arguments))

    return fault


def too_large(address_of, count=PIXELS):
    """By 3 %, in the floats that it wrote at this address."""

    def fault(call, *arguments):
        result = call(*arguments)
        floats(address_of(*arguments), count)[:] *= 1.03
        return result

    return fault


def answering(change):
    return lambda call, *arguments: change(call(*arguments))


def stepping(change):
    def fault(call, render, gradient, adam, for_pose):
        return call(render, gradient, adam and change(adam), for_pose)

    return fault


def without_momentum(adam):
    adam.first_decay = 0
    return adam


def without_pruning(_):
    return native.Adam(0.002, 0.02, 0.05, 0.1, 0.02, 0, 0.5, 400, 0.25, 4)


def without_detail(call, *arguments):
    arguments[4].stress_detail(0, 1, 1)
    return call(*arguments)


def black(call, *arguments):
    call(*arguments)
    ctypes.memset(arguments[5], 0, 48)


def blank_surface(_, pyramid, *levels):
    floats(pyramid.arguments[1], native.SURFACE_PLANES * PIXELS * 5 // 4)[:] = 0


def no_motion(call, task, state):
    call(task, state)
    ctypes.memmove(state, np.eye(3, 4).tobytes(), 12 * 8)  # the pose leads the state


def one_level(call, *arguments):
    """The coarser level is left at zero."""
    floats(arguments[-2].arguments[0], 2 * PIXELS * 5 // 4)[:] = 0
    call(*arguments[:-1], 1)


FAULTS = [
    ("forward", too_large(lambda *arguments: arguments[5]), "render"),
    ("forward", given(3, NO_SMOOTHING), "CB-KNN render"),
    ("forward", given(6, None), "draft"),
    ("forward", given(6, FINE_CUTOFFS, lambda *arguments: arguments[6]), "draft"),
    ("forward", given(3, NO_SMOOTHING, lambda *arguments: arguments[6]), "CB-KNN draft"),
    ("backward", lambda *_: [0.0] * 12, "render's backward pass"),
    ("backward", answering(lambda pose: 1.03 * np.array(pose)), "render's pose gradient"),
    ("backward", stepping(without_momentum), "Adam step"),
    ("backward", stepping(without_pruning), "Adam step"),
    ("guessed_enough", answering(lambda _: True), "render after a short guess"),
    ("loss", answering(lambda sums: [*sums[:-1], 1.03 * sums[-1]]), "loss"),
    ("loss", too_large(lambda *arguments: arguments[5] + 4 * 4 * PIXELS), "loss's gradient"),
    ("loss", without_detail, "loss's gradient"),
    ("exposed_loss", too_large(lambda *arguments: arguments[7]), "exposed loss's gradient"),
    ("exposed_loss", given(5, native.Exposure(0, (1, 1, 1), 0, 1, 4)), "exposed loss's gradient"),
    ("carve_gaussians", lambda *_: 0, "carving"),
    ("carve_gaussians", given(4, native.Margin(-2, 0, 1)), "carving"),
    ("carve_gaussians", answering(lambda count: count + 5), "count of carved Gaussians"),
    ("pyramid_of_image", too_large(lambda *args: args[2].arguments[0]), "pyramid of an image"),
    ("pyramid_of_image", one_level, "pyramid of an image"),
    ("pyramid_of_render", too_large(lambda *args: args[2].arguments[0]), "pyramid of a render"),
    ("add_surface", blank_surface, "surface"),
    ("deskew", black, "deskewed colour"),
    ("deskew", given(3, (0.045, 0.04, 0.02)), "deskewed colour"),
    ("deskew", given(3, (0.05, 0.04, 0.018)), "deskewed depth"),
    ("deskew_pyramid", given(2, (0.05, 0.04, 0.018)), "deskewed pyramid"),
    ("deskew_pyramid", one_level, "deskewed pyramid"),
    ("start_alignment", no_motion, "alignment"),
]


def kernels():
    """All that the native module offers, but for what only sets up the others."""
    methods = {*vars(native.Backend), *vars(native.Rasterizer)}
    setting_up = {"set_stream", "make_rasterizer", "set_guessing"}
    return {name for name in methods if not name.startswith("_")} - setting_up


def test_no_kernel_is_left_out():
    """A new one needs a trial and a row in FAULTS, unless it never runs on a card."""
    assert {kernel for kernel, _, _ in FAULTS} == kernels() - HOST_ONLY


def test_a_kernel_that_is_not_tried_may_not_run_on_a_card(card):
    backend = Backend(CARD)
    with backend.running(), pytest.raises(AssertionError, match="must try it"):
        backend.kernels.bin_depth(0, 0, 1, 0, 1, 0, 0, 0)


@pytest.mark.parametrize(("kernel", "fault", "named"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_wrong_kernel_is_named(monkeypatch, kernel, fault, named):
    def method(self, *arguments):
        return fault(self.__getattr__(kernel), *arguments)

    use_card("emulated" if kernel == "guessed_enough" else "pretended", monkeypatch)
    monkeypatch.setattr(OnItsStream, kernel, method, raising=False)
    assert disagreement(CARD).startswith(f"its {named} differs from the CPU's by")


def test_a_sound_back_end_is_far_within_the_tolerance(device):
    host = Backend(CPU)
    host.kernels = native.cpu_backend(native.cpu_targets()[0], 1)
    expected, found = results(host), results(Backend(device))
    errors = {name: relative_error(found[name], expected[name]) for name in expected}
    assert {name: error for name, error in errors.items() if not error < TOLERANCE / 3} == {}
