#!/usr/bin/env bash
# Runs the tests tagged [sanitize] under a compute-sanitizer tool. Those tagged [memcheck] have too
# many shared-memory accesses for racecheck.
# Usage: sanitize.sh BUILD memcheck|racecheck
source "$(dirname "$0")/common.sh"
require_gpu
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is not installed"

status=0
output=$(compute-sanitizer --tool "$2" --error-exitcode 1 "$build/bin/sampling_rt_tests" "[sanitize],[$2]" 2>&1) || status=$?
echo "$output"
[[ $output != *"Device not supported"* ]] || skip "compute-sanitizer does not support this device"
exit $status
