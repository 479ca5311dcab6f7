"""The device that the `device` setting stands for on this machine."""

import logging
from dataclasses import dataclass

from cbknn_slam_core.backend.arrays import CARD, CPU, Device, torch
from cbknn_slam_core.backend.kernels import cuda_problem, has_cuda_driver
from cbknn_slam_core.devices.probe import disagreement
from cbknn_slam_core.errors import InputError


@dataclass(frozen=True)
class Choice:
    device: Device
    card_fault: str = ""
    """Why a card that is there is not used."""


def _has_card() -> bool:
    return has_cuda_driver() and torch().cuda.is_available()


def choose(name: str) -> Choice:
    """`auto` takes a card only once it has computed what the CPU does. `cuda` takes it on trust."""
    if name == "cpu" or (name == "auto" and not _has_card()):
        return Choice(CPU)
    if not (problem := cuda_problem() or (_failed_check() if name == "auto" else "")):
        return Choice(CARD)
    if name == "cuda":
        raise InputError(f"cannot use cuda: {problem}")
    return without_card(f"using the CPU, although there is a card: {problem}")


def without_card(fault: str) -> Choice:
    logging.getLogger(__name__).warning(fault)
    return Choice(CPU, fault)


def first_line(error: Exception) -> str:
    """torch follows a card's error with advice on debugging."""
    return str(error).strip().partition("\n")[0]


def _failed_check() -> str:
    try:
        return disagreement(CARD)
    except Exception as error:  # whatever it is, the CPU serves
        return f"it failed a check: {first_line(error)}"
