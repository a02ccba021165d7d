#!/usr/bin/env bash
# Compiles each release's program with that release's header, and runs it on today's library.
# It also checks that the benchmark still has that release's flags.
# Usage: released.sh BUILD cpu|cuda
source "$(dirname "$0")/common.sh"
[[ $2 == cpu ]] || require_gpu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$build/bin/sampling-rt-bench" --help >"$work/help"
for release in tests/release/*/; do
  cc "$release"program.c -I"$release"include -L"$build/lib" -lsampling_rt -Wl,-rpath,"$build/lib" -o "$work/program"
  "$work/program" "$2" "$work/$(basename "$release")" >"$work/printed"
  diff "$release"program.txt "$work/printed"
  while read -r flag; do
    grep -q -E -- "^ +$flag( |$)" "$work/help" || { echo "sampling-rt-bench has lost $flag"; exit 1; }
  done <"$release"bench_flags.txt
done
