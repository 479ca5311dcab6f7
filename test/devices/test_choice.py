"""`auto` checks a card before it trusts it."""

import pytest
import torch
from pretend_card import CardTensor, OnItsStream, use_card

from cbknn_slam_core import InputError
from cbknn_slam_core.backend import kernels
from cbknn_slam_core.backend.arrays import CARD, CPU
from cbknn_slam_core.devices.choice import Choice, choose


@pytest.mark.parametrize("kind", ["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def test_a_sound_card_is_taken(monkeypatch, kind):
    use_card(kind, monkeypatch)
    assert choose("auto") == Choice(CARD)
    assert choose("cpu") == Choice(CPU)


def test_with_no_card_nothing_is_said(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose("auto") == Choice(CPU) and not caplog.text
    with pytest.raises(InputError, match="cannot use cuda"):
        choose("cuda")


def test_a_card_that_computes_otherwise_is_left(card, monkeypatch, caplog):
    monkeypatch.setattr(OnItsStream, "backward", lambda *_: [0.0] * 12, raising=False)
    choice = choose("auto")
    assert choice.device == CPU and "backward pass differs from the CPU's by" in choice.card_fault
    assert choice.card_fault in caplog.text
    assert choose("cuda") == Choice(CARD)


def test_a_torch_with_no_code_for_the_card_is_left(card, monkeypatch):
    def multiply(*_):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider...")

    monkeypatch.setattr(CardTensor, "__mul__", multiply)
    assert choose("auto") == Choice(
        CPU,
        "using the CPU, although there is a card: it failed a check: "
        "CUDA error: no kernel image is available",
    )


@pytest.mark.parametrize(("fault", "said"), [("broken", "launch failure"), ("full", "of memory")])
def test_a_card_that_fails_the_check_is_left(card, fault, said):
    card.fault, card.works_left = fault, 3
    choice = choose("auto")
    assert choice.device == CPU and said in choice.card_fault


def test_a_build_without_cuda_says_so(card, monkeypatch):
    monkeypatch.setattr(kernels.native, "cuda_problem", lambda _: "this build has no CUDA code")
    assert choose("auto").card_fault.endswith("there is a card: this build has no CUDA code")
