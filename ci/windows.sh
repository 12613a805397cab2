#!/usr/bin/env bash
# On Windows with no GPU: builds with one SDK and ZLUDA from source, packs that, and runs the
# packed tool. Usage: ci/windows.sh SDK
set -euo pipefail
cd "$(dirname "$0")/.."
. ci/common.sh

flags=(--sdk "$1" --zluda source --install-tools "${licence[@]}")
SCCACHE_PATH=sccache cargo xtask dist "${flags[@]}"
rm -f "target/zluda-$1.zip"
cargo xtask pack-zluda "target/zluda-$1.zip" "${flags[@]}"
cargo xtask verify

# With no GPU, the numbers come from the reference device, which ZLUDA cannot run on.
cargo xtask smoke --device reference --only files,load,hip,cublas --full

rm -rf target/unpacked
7z x -otarget/unpacked target/stack/shimforge-*-"$1".zip
target/unpacked/shimforge verify
target/unpacked/shimforge doctor target/unpacked/bin/cublas64_12.dll
