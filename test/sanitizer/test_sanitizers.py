import os
import subprocess

from native_builds import build

from cbknn_slam_core.backend.kernels import native


def test_every_target_agrees_and_survives_hostile_input_under_asan_and_ubsan():
    # The emulator switches stacks behind the sanitizer's back, so frames must stay on them.
    options = {"ASAN_OPTIONS": "detect_stack_use_after_return=0"}
    command = [build("sanitizer") / "driver", "100"]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | options)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.splitlines() == [f"{t}: done" for t in [*native.cpu_targets(), "emulated"]]
