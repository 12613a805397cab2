#!/usr/bin/env bash
# Rewrites the generated files in manifests/. Run it on Linux, after the last change to shims/,
# vendor/, Cargo.lock or toolchain.toml.
set -euo pipefail
cd "$(dirname "$0")/.."

out=target/test-stacks/windows
cargo xtask build --sdk none --zluda none --target windows --out "$out"
cp "$out/manifest.json" manifests/default.json
UPDATE_EXPECT=1 cargo test --quiet --package shimforge --no-default-features --test cli manifests::
