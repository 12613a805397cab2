#!/usr/bin/env bash
# Checks the kernels on an NVIDIA GPU, and times them beside cuBLAS. It needs nvcc,
# compute-sanitizer and cuBLAS 13.
#
#     cargo build --release -p shimforge-kernel-check
#     testbed/kernel-check/check.sh target/release/kernel-check
set -uo pipefail

harness=$(realpath "${1:?usage: check.sh HARNESS, the built kernel-check program}")
source=$(dirname "$0")/../../shims/kernels/hip/kernels.hip
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

compile() {
    nvcc -x cu -std=c++17 -cubin -arch=native -lineinfo "${@:2}" "$source" -o "$work/$1.cubin"
}

# Prints the command's output in one piece, so that several can run side by side.
step() {
    local output
    output=$("${@:2}" 2>&1) || echo "$1" >>"$work/failed"
    printf '== %s\n%s\n' "$1" "$output"
}

compile plain &
compile wmma11 -DWMMA_GENERATION=11 &
compile wmma12 -DWMMA_GENERATION=12 &
wait

step "timings" "$harness" bench "$work/plain.cubin"

sanitize=(compute-sanitizer --error-exitcode 1 --print-limit 5 --tool)
step "against cuBLAS, under memcheck" \
    "${sanitize[@]}" memcheck "$harness" cublas "$work/plain.cubin" &
for cubin in plain wmma11 wmma12; do
    for tool in memcheck racecheck; do
        step "model, $cubin, under $tool" \
            "${sanitize[@]}" "$tool" "$harness" model "$work/$cubin.cubin" &
    done
done
wait

if [ -e "$work/failed" ]; then
    sed 's/^/failed: /' "$work/failed"
    exit 1
fi
