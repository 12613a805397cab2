#!/usr/bin/env bash
# Builds the harness in a temporary folder, and times the overlay's GEMM calls beside hipBLAS's.
# usage: run.sh LIBCUBLAS [LIBHIPBLAS]    LIBHIPBLAS is AMD's libhipblas.so.3
# Each figure is the least of six seconds of rounds, or of as many as ROUNDS says.
set -euo pipefail
overlay=${1:?usage: run.sh LIBCUBLAS [LIBHIPBLAS]}
here=$(dirname "$0")
cc=${CC:-cc}
sdk=$(mktemp -d)
trap 'rm -rf "$sdk"' EXIT
lib=$sdk/lib

mkdir -p "$lib"/{rocblas,hipblaslt}/library
touch "$lib"/rocblas/library/{TensileLibrary_lazy_gfx{1030,1100}.dat,Kernels_gfx{1030,1100}.co}
touch "$lib"/hipblaslt/library/{TensileLibrary_lazy_gfx1100.dat,Kernels_gfx1100.co} "$sdk/unused.c"
if [[ $# -gt 1 ]]; then
  # hipBLAS may bind all of its imports at load, so those that are never called must exist too.
  "${NM:-nm}" -D --undefined-only "$2" |
    sed -n 's/.* \(roc\(blas\|solver\)_[A-Za-z0-9_]*\).*/__attribute__((weak)) int \1(void) { return 2; }/p' \
      >"$sdk/unused.c"
fi
shared() { "$cc" -O2 -fPIC -shared "-Wl,-soname,$1" -o "$lib/$1" "${@:2}"; }
"$cc" -fPIC -c "$sdk/unused.c" -o "$sdk/unused.o"
shared librocblas.so.5 "$here/nothing.c" "$sdk/unused.o"
shared libamdhip64.so.7 "$here/nothing.c"
shared libhipblaslt.so.1 "$here/nothing.c"
shared librocsolver.so.0 -x c /dev/null
"$cc" -O2 -rdynamic "$here/overhead.c" -o "$sdk/overhead" -ldl

unset SHIMFORGE_LOG SHIMFORGE_STATS SHIMFORGE_BLAS_ROUTE SHIMFORGE_BLAS_TUNING
export SHIMFORGE_TUNED=off
unset {ROCBLAS,HIPBLASLT}_TENSILE_LIBPATH
for machine in 1:gfx1030 2:gfx1030 1:gfx1100; do
  # On gfx1100 every type is to be timed on hipBLASLt, f32 too.
  [[ $machine != *gfx1100 ]] || export SHIMFORGE_BLAS_ROUTE=hipblaslt
  NOTHING_GPUS=${machine%:*} NOTHING_GFX=${machine#*:} HIP_PATH=$sdk LD_LIBRARY_PATH=$lib \
    "$sdk/overhead" "$lib/librocblas.so.5" "$overlay" "${@:2}"
done
