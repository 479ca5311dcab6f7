#!/usr/bin/env bash
# Run a target of the Makefile with a ROS distribution's Python and libraries, in .venv-DISTRO.
# Usage: run.sh humble|jazzy|kilted TARGET
set -euo pipefail
cd "$(dirname "$0")/../.."

all=--ignore=test/sanitizer # which is C++ alone
case $1 in
  humble) python=3.10 ubuntu=jammy wheels=jazzy tests=$all ;; # Humble's rclpy has no wheels
  jazzy) python=3.12 ubuntu=noble wheels=jazzy tests=$all ;;
  kilted) python=3.12 ubuntu=noble wheels=kilted tests=test/ros ;; # the rest is Jazzy's
  *) echo "There is no set of libraries for $1." >&2 && exit 1 ;;
esac
if [ -n "${ROS_DISTRO:-}" ]; then
  echo "These tests bring their own ROS. Use a shell in which none is sourced." >&2 && exit 1
fi

export PYTHON=python$python PYENV_VERSION=$python
if ! "$PYTHON" -c '' 2>/dev/null; then
  echo "The tests for $1 need $PYTHON on PATH, or Python $python in pyenv." >&2 && exit 1
fi

# PyPI's build of the PyTorch that `make venv` installs, which every package index has.
export TORCH=${TORCH:-torch==2.13.0}
export PIP_CONSTRAINT=test/libraries/$ubuntu.txt CMAKE_ARGS=-DCBKNN_CUDA=OFF
make "$2" VENV=".venv-$1" WHEELS="$wheels" TESTS="$tests"
