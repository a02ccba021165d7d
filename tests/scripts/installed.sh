#!/usr/bin/env bash
# Installs the library, moves the tree, and builds and runs the examples against it.
# Usage: installed.sh BUILD cpu|cuda
source "$(dirname "$0")/common.sh"
device=$2
[[ $device == cpu ]] || require_gpu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export SAMPLING_RT_CACHE_DIR=$work/cache
recording=examples/data/smollm2.safetensors

cmake --install "$build" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"
library=$(find "$work/prefix" -name libsampling_rt.so)
expect_equal "$(objdump -p "$library" | awk '$1 == "SONAME" {print $2}')" libsampling_rt.so.0
expect_equal "$(objdump -p "$library" | grep NEEDED | grep -E 'cuda|nvrtc|fmt|spdlog|xxhash|hwy')" ""
expect_equal "$(nm -D --defined-only "$library" | grep -v ' sampling_rt_')" ""

strict="-Wall -Wextra -Wpedantic -Werror"
cmake -S examples -B "$work/examples" -DCMAKE_PREFIX_PATH="$work/prefix" \
  -DCUDA_INCLUDE="$(sed -n 's/^SAMPLING_RT_CUDA_INCLUDE:PATH=//p' "$build/CMakeCache.txt")" \
  -DCMAKE_C_FLAGS="$strict" -DCMAKE_CXX_FLAGS="$strict"
cmake --build "$work/examples"
read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$library")/pkgconfig pkg-config --cflags --libs sampling_rt)
cc -std=c99 examples/sample_file.c "${flags[@]}" -Wl,-rpath,"$(dirname "$library")" -o "$work/by_pkg_config"

tokens_at() {
  "$work/prefix/bin/sampling-rt" sample $recording --temperature 0.8 --top-k 50 --top-p 0.9 \
    --seed 1 --draws 4 --device cpu | cut -d ' ' -f $(($1 + 1)) | paste -sd ' '
}
if [[ $device == cpu ]]; then
  prewarm=(prewarm --dtype f32 --vocab 9 --arch sm_90)
  expect_equal "$("$build/bin/sampling-rt" "${prewarm[@]}")" "1 built, 0 reused, 0 failed"
  expect_equal "$("$work/prefix/bin/sampling-rt" "${prewarm[@]}")" "0 built, 1 reused, 0 failed"
  for program in "$work/examples/sample_file" "$work/by_pkg_config"; do
    expect_equal "$("$program" $recording cpu)" "$(tokens_at 0; echo "built 0, reused 0")"
  done
else
  steps=$(for position in 0 1 2 3; do tokens_at $position; done)
  expect_equal "$("$work/examples/decode_graph" $recording)" "$steps"$'\nbuilt 1, reused 0'
  expect_equal "$("$work/examples/decode_graph" $recording)" "$steps"$'\nbuilt 0, reused 1'
  expect_equal "$("$work/by_pkg_config" $recording cuda)" "$(tokens_at 0; echo "built 0, reused 1")"
fi
