#!/usr/bin/env bash
# Make a virtual environment with what the package needs, or add requirements to one.
# Usage: [PYTHON=python3.12] [TORCH=torch==2.9.1] make_venv.sh VENV [MORE PIP ARGUMENTS]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$1
shift
python=$venv/bin/python
cpu_torch=torch==2.13.0+cpu

fail() { echo "$*" >&2; exit 1; }
install() { "$python" -m pip install --disable-pip-version-check --quiet "$@"; }

create() {
  "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "Python 3.10 or later is needed; name one with PYTHON=..."
  "${PYTHON:-python3}" -m venv ${ROS_DISTRO:+--system-site-packages} "$venv"
  # Ubuntu 22.04's pip and packaging are too old for a current setuptools.
  install 'pip>=23' 'packaging>=24.2'
}

# Sets `torch` to the CUDA build that can run here. If there is none, `advice` says why.
choose_torch() {
  local name driver capability
  torch='' advice=''
  IFS=, read -r name driver capability < <(
    nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv,noheader 2>/dev/null |
      grep -E ', [0-9]+\.'
  ) || true
  driver=${driver%%.*} driver=${driver// /} capability=${capability//[^0-9]/}
  if [ -f /etc/nv_tegra_release ] || [[ $name == *nvgpu* ]]; then
    advice="A Jetson needs NVIDIA's PyTorch for its JetPack. Install that with $venv/bin/pip."
  elif [ -z "$name" ] && ! nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU'; then
    return 0
  elif ((${driver:-0} < 525)); then
    advice="The NVIDIA driver is too old. Install 525 or later, remove $venv and try again."
  elif ! PATH=$PATH:/usr/local/cuda/bin command -v "${CUDACXX:-nvcc}" >/dev/null; then
    advice="There is no nvcc. Install the CUDA toolkit, remove $venv, run make clean and try again."
  elif ((driver >= 580 && ${capability:-0} >= 75)); then
    torch=torch
  elif ((${capability:-0} >= 70)) && [ "$(uname -m)" = x86_64 ]; then
    torch='torch<2.11' # the last that PyPI has for CUDA 12
  else
    advice="PyPI has no PyTorch for the $name under driver $driver. Install one for CUDA 12"
    advice+=" with $venv/bin/pip: see https://pytorch.org/get-started/locally/"
  fi
}

install_torch() {
  "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))' && return
  choose_torch
  if [ -n "${TORCH:-}" ]; then
    echo "Installing $TORCH"
    install --no-deps "$TORCH"
  elif [ -n "$torch" ]; then
    echo "Installing PyTorch for the NVIDIA card"
    install --no-deps "$torch"
  else
    # PyPI's torch brings gigabytes of CUDA. A mirror may have the CPU build; PyTorch's index does.
    echo "Installing PyTorch for the CPU"
    [ -z "$advice" ] || echo "The card will not be used. $advice" >&2
    install --no-deps "$cpu_torch" 2>/dev/null ||
      install --no-deps "$cpu_torch" --index-url https://download.pytorch.org/whl/cpu ||
      fail "Cannot install $cpu_torch. Set TORCH=torch for your index's own build, and try again."
  fi
}

[ -x "$venv/bin/pip" ] || create

# cv_bridge is built for the system's NumPy, and the newest OpenCV and SciPy would replace that.
keep=()
if [ -n "${ROS_DISTRO:-}" ]; then
  grep -q 'include-system-site-packages = true' "$venv/pyvenv.cfg" ||
    fail "$venv was made without ROS. Remove it, or name another with VENV=..."
  keep=("numpy==$("$python" -c 'import numpy; print(numpy.__version__)')")
fi

install_torch
echo "Installing Python packages into $venv"
mapfile -t build_tools < <(grep '^requires = ' "$root/pyproject.toml" | grep -o '"[^"]*"' | tr -d '"')
install "${build_tools[@]}" "${keep[@]}" --requirement "$root/requirements.txt" "$@"
