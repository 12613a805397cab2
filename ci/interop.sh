#!/usr/bin/env bash
# Has other people's tools judge a signed release, and a tampered copy of it.
set -euo pipefail
cd "$(dirname "$0")/.."
. ci/common.sh

venv=$(python_environment \
    'securesystemslib[crypto]==1.6.0' cyclonedx-python-lib==11.14.0 \
    'jsonschema[format-nongpl]==4.26.0')
# minisign and osslsigncode come with `cargo xtask test --install-tools`.
cargo build --quiet --locked --package shimforge --no-default-features
SHIMFORGE=$(realpath "${CARGO_TARGET_DIR:-target}/debug/shimforge") \
    "$venv/bin/python" -m unittest discover --start-directory ci/interop "$@"
