#!/usr/bin/env bash
# Runs the commands of docs/fleet.md as they stand. With "cuda", the cache they made then serves on
# the GPU, on a host with no NVRTC. Usage: fleet.sh BUILD cpu|cuda
source "$(dirname "$0")/common.sh"
[[ $2 == cpu ]] || require_gpu
root=$PWD
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work"
PATH=$build/bin:$PATH
export SAMPLING_RT_CACHE_DIR=$work/writable

awk '/^```/ {inside = $0 == "```sh"; next} inside' "$root/docs/fleet.md" >page.sh
source ./page.sh
grep -q '0 built.*, 2 reused, 0 failed' summary.md || fail "the page's report is wrong"
expect_equal "$(grep -c '"vocab":49152' used.json)" 2

mv image moved
chmod -R a-w moved
export SAMPLING_RT_READONLY_DIRS=$work/moved SAMPLING_RT_NO_COMPILE=1 SAMPLING_RT_NVRTC=$work/none.so
job=("$root/examples/data/smollm2.safetensors" --top-p 0.9 --draws 20)
serve() {
  if [[ $device == cuda ]]; then
    tokens=$(sampling-rt sample "${job[@]}" --device cuda "$@") &&
      expect_equal "$tokens" "$(sampling-rt sample "${job[@]}" --device cpu "$@")"
  else
    sampling-rt prewarm --dtype bf16 --vocab 49152 --arch sm_90 "${@/--top-k/--k}"
  fi
}
device=$2
export SAMPLING_RT_LOG_FILE=$work/whole.jsonl
serve
serve --top-k 50
serve --top-k 900
sampling-rt report whole.jsonl --max-built 0 | grep 'served by k=64'

# Without one k another stands in; without the last, serving fails and so does the check.
chmod -R u+w moved
mapfile -t entries < <(grep -l '"arch":"sm_90"' moved/v1/*/*.module)
rm "${entries[0]}"
! sampling-rt prewarm manifest.json --check || fail "--check passed with an entry removed"
rm "${entries[1]}"
export SAMPLING_RT_LOG_FILE=$work/lacking.jsonl
! serve --top-k 50 || fail "a module that is not cached was served"
status=0
sampling-rt report lacking.jsonl --max-built 0 || status=$?
expect_equal $status 1
[[ ! -e $work/writable ]] || fail "something was written while serving"
