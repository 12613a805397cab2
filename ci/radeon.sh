#!/usr/bin/env bash
# On Windows with a Radeon: builds, then runs every probe on the GPU. Usage: ci/radeon.sh SDK
set -euo pipefail
cd "$(dirname "$0")/.."
. ci/common.sh

cargo xtask build --sdk "$1" --zluda release "${licence[@]}"
cargo xtask doctor
cargo xtask smoke --device gpu --full
