#!/usr/bin/env bash
# Rewrites xtask/sources.txt. Run it after adding, moving or removing a source file with git.
set -euo pipefail
cd "$(dirname "$0")/.."

UPDATE_EXPECT=1 cargo test --quiet --package shimforge --no-default-features --test cli \
    sources::the_list
