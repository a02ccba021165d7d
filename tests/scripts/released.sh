#!/usr/bin/env bash
# Compiles each release's program with that release's header, and runs it on today's library.
# Usage: released.sh BUILD cpu|cuda
source "$(dirname "$0")/common.sh"
[[ $2 == cpu ]] || require_gpu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for release in tests/release/*/; do
  cc "$release"program.c -I"$release"include -L"$build/lib" -lsampling_rt -Wl,-rpath,"$build/lib" -o "$work/program"
  "$work/program" "$2" "$work/$(basename "$release")" >"$work/printed"
  diff "$release"program.txt "$work/printed"
done
