"""Whole commands, and what they cost."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

CBKNN_SLAM = sys.executable, "-m", "cbknn_slam_core.cli.main"
LIMITED_TO_AVX2 = (
    "env",
    "ATEN_CPU_CAPABILITY=avx2",
    "NPY_DISABLE_CPU_FEATURES=X86_V4,AVX512F,AVX512_SKX,AVX512_ICL,AVX512_SPR",
    "OPENCV_CPU_DISABLE=AVX512-SKX",
    sys.executable,
    "-c",
    "from cbknn_slam_core import _native as native\n"
    "targets = [name for name in native.cpu_targets() if name != 'avx512']\n"
    "native.cpu_targets = lambda: targets\n"
    "from cbknn_slam_core.cli.main import main\n"
    "raise SystemExit(main())",
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    peak_mb: float


def timed(*command: object) -> Cost:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        child = subprocess.Popen(words, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if child.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(words)} failed:\n{log.read()[-2000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
