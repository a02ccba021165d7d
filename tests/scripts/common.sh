# Shared by the script tests, whose first argument is the build folder.
set -euo pipefail
build=$(realpath "$1")

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

expect_equal() {
  [[ $1 == "$2" ]] || fail "got '$1', and expected '$2'"
}

# Ends the test as skipped, or as failed if SAMPLING_RT_REQUIRE_GPU is 1.
skip() {
  [[ ${SAMPLING_RT_REQUIRE_GPU:-} != 1 ]] || fail "$*"
  echo "SKIPPED: $*"
  exit 77
}

require_gpu() {
  [[ $("$build/bin/sampling-rt" doctor --json) == *'"can_use_gpu":true'* ]] || skip "no usable GPU"
}
