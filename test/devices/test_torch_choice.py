"""Which PyTorch `make venv` asks for. The machine's programs and pip are stand-ins."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "make_venv.sh"
CPU_BUILD = "+cpu"
H100, VOLTA = "NVIDIA H100 PCIe, {}, 9.0", "Tesla V100-PCIE-16GB, {}, 7.0"


def make_venv(folder, card, machine="x86_64", nvcc="true", has_torch=False):
    """The requirement that pip is given for torch, and what is said on stderr."""
    programs = {
        "nvidia-smi": f"[ $1 = --list-gpus ] && echo 'GPU 0' || echo '{card}'" if card else "false",
        "uname": f"echo {machine}",
        "python": f'[ $1 = -c ] && exit {int(not has_torch)}; echo "$@" >>{folder}/asked',
        "pip": "",
    }
    (folder / "bin").mkdir()
    for name, text in programs.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / "bin" / name).chmod(0o755)
    environment = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "CUDACXX": nvcc}
    run = subprocess.run(["bash", SCRIPT, folder], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    asked = [word for word in (folder / "asked").read_text().split() if word.startswith("torch")]
    return " ".join(asked), run.stderr


@pytest.mark.parametrize(
    ("card", "machine", "expected"),
    [
        (H100.format("580.65.06"), "x86_64", "torch"),
        (H100.format("590.44"), "aarch64", "torch"),
        (H100.format("575.57.08"), "x86_64", "torch<2.11"),
        (H100.format("525.60.13") + "\n" + H100.format("525.60.13"), "x86_64", "torch<2.11"),
        (VOLTA.format("580.65.06"), "x86_64", "torch<2.11"),
    ],
)
def test_a_card_gets_the_build_that_its_driver_runs(tmp_path, card, machine, expected):
    assert make_venv(tmp_path, card, machine) == (expected, "")


@pytest.mark.parametrize(
    ("card", "options", "advice"),
    [
        ("Orin (nvgpu), 540.4.0, 8.7", {"machine": "aarch64"}, "for its JetPack"),
        (H100.format("520.61.05"), {}, "Install 525 or later"),
        ('Field "compute_cap" is not a valid field to query.', {}, "Install 525 or later"),
        (H100.format("580.65.06"), {"nvcc": "no-such-nvcc"}, "Install the CUDA toolkit"),
        (H100.format("570.86.10"), {"machine": "aarch64"}, "H100 PCIe under driver 570"),
        ("NVIDIA GeForce GTX 1080, 580.65.06, 6.1", {}, "Install one for CUDA 12"),
    ],
)
def test_a_card_that_cannot_be_served_gets_advice(tmp_path, card, options, advice):
    asked, said = make_venv(tmp_path, card, **options)
    assert asked.endswith(CPU_BUILD) and advice in said


def test_without_a_card_nothing_is_said(tmp_path):
    asked, said = make_venv(tmp_path, None)
    assert asked.endswith(CPU_BUILD) and not said


def test_an_installed_torch_is_kept(tmp_path):
    assert make_venv(tmp_path, H100.format("580.65.06"), has_torch=True) == ("", "")
