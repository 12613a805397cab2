#!/usr/bin/env bash
# Adds to Rust's Debian container what `--install-tools` does not install.
set -euo pipefail
cd "$(dirname "$0")/.."

apt-get update
apt-get install --yes --no-install-recommends python3-venv
rustup component add clippy rustfmt
# The runner checks out as another user than the container's.
git config --global --add safe.directory "$PWD"
