#!/usr/bin/env bash
# rustfmt, clippy for Linux and Windows, shellcheck, ruff, mypy, actionlint and zizmor.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo xtask test --lint --install-tools
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources
ci/lint-python.sh
ci/lint-workflows.sh
