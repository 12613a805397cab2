#!/usr/bin/env bash
# Compares the hipBLAS bridges with AMD's own Linux libraries. CI does not run it, as it needs them.
# usage: against_amd.sh LIBHIPBLAS.SO.2 LIBHIPBLAS.SO.3 ROCM_INCLUDE_FOLDER
set -euo pipefail
[[ $# == 3 ]] || { sed -n 's/^# \(usage\)/\1/p' "$0" >&2; exit 2; }
two=$(realpath -e "$1") three=$(realpath -e "$2") include=$(realpath -e "$3")
source=$(realpath "$(dirname "$0")/..")
clang=${SHIMFORGE_CLANG:-clang-22}
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

ln -s "$two" libhipblas.so.2
ln -s "$three" libhipblas.so.3
# The program defines all that the two import, so the libraries that they ask for can be empty.
for needed in $(readelf -d "$two" "$three" | grep -o 'libroc[a-z]*\.so[.0-9]*'); do
  "$clang" -shared -x c /dev/null -o "$needed"
done
nm -Duj "$two" "$three" | grep -E '^roc(blas|solver)_' | sort -u |
  sed -E 's/^rocblas_(.*_ex(_64)?|set_workspace)$/RECORD(&)/; s/^roc.*/NEVER_CALLED(&)/' >imports.inc

"$clang" -O2 -shared -fPIC "$source"/{translate,workspace}.c libhipblas.so.3 -o bridge.so
"$clang" --driver-mode=g++ -std=c++20 -O2 -rdynamic -D__HIP_PLATFORM_AMD__ -I. -isystem "$include" \
  "$source/tests/against_amd.cpp" -o against_amd
LD_LIBRARY_PATH=$work ./against_amd
