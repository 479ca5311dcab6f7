#!/usr/bin/env bash
# Everything that needs a card. The steps' time limits add up to less than 8 minutes.
# Usage, with the environment's python on PATH: gpu_check.sh [INPUT]
# This script has not yet run on a card.
set -uo pipefail
input=${1:-demo}
out=results/gpu-check-$(date +%Y%m%d-%H%M%S)
status=0

step() {
  local name=$1 seconds=$2 verdict
  shift 2
  echo "== $name"
  timeout --foreground --kill-after=2 "$seconds" "$@" 2>&1 | tee "$out/$name.log"
  case ${PIPESTATUS[0]} in
    0) verdict="passed  $name" ;;
    124) verdict="FAILED  $name: it took more than $seconds s" status=1 ;;
    *) verdict="FAILED  $name: see $name.log" status=1 ;;
  esac
  echo "$verdict" >>"$out/summary.txt"
}

# The tests would skip without a usable card, and so seem to pass.
python -c '
from cbknn_slam_core.backend.kernels import cuda_problem
if problem := cuda_problem():
    raise SystemExit(f"gpu-check cannot use a card: {problem}")' || exit
mkdir -p "$out"
nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv | tee "$out/card.txt"

# With torch's caching allocator, an overrun would land in memory that the sanitizer thinks valid.
sanitize=(env "PATH=$PATH:/usr/local/cuda/bin" PYTORCH_NO_CUDA_MEMORY_CACHING=1
  compute-sanitizer --error-exitcode 1 --tool)
tests=(python -m pytest -q -m gpu test/{alignment,backend,devices,mapping,rendering,slam})
# Between them these reach every kernel, with broken Gaussians too. racecheck is very slow, and its
# subject is shared memory, so it leaves out the kernels of torch and CUB.
small_tests=("${tests[@]}"
  -k "extreme or broken or front_surface or what_the_cpu_draws or sound_back_end")
short_run=(python -m cbknn_slam_core.cli.main demo --device cuda --max-frames 8
  --set working_width=160 --out)
racecheck=("${sanitize[@]}" racecheck --kernel-name kns=cbknn)

start_up='
import time, torch
from cbknn_slam_core.devices.choice import choose
start = time.perf_counter()
torch.zeros(1, device="cuda").item()
ready = time.perf_counter()
fault = choose("auto").card_fault
print(f"CUDA starts in {ready - start:.2f} s, and the check takes {time.perf_counter() - ready:.2f} s")
raise SystemExit(fault or None)'

step start-up 15 python -c "$start_up"
# These include whole runs at the default width of 640 pixels, which the demo does not reach.
step tests 125 "${tests[@]}"
step memcheck-tests 60 "${sanitize[@]}" memcheck "${small_tests[@]}"
step memcheck-run 50 "${sanitize[@]}" memcheck "${short_run[@]}" "$out/memcheck"
step racecheck-run 100 "${racecheck[@]}" "${short_run[@]}" "$out/racecheck"
step run 60 python -m cbknn_slam_core.cli.main run "$input" --device cuda --out "$out/run"
step rasterizer 20 python benchmarks/rasterizer.py --device cuda
step gsplat 45 python benchmarks/gpu_check_gsplat.py

cat "$out/summary.txt"
echo "The results are in $out."
exit $status
