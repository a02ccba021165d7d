#!/usr/bin/env bash
# Runs the Python tests on the package in the build folder.
# Usage: python.sh BUILD PYTHON cpu|cuda
source "$(dirname "$0")/common.sh"
marks="not gpu"
if [[ $3 == cuda ]]; then
  require_gpu
  marks=gpu
fi
# Other tests run beside these, and torch's threads would spin while they wait for a core.
export OMP_NUM_THREADS=1
PYTHONPATH=$build/python exec "$2" -m pytest -q -m "$marks"
