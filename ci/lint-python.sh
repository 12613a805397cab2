#!/bin/sh
# Checks the Python under ci/ with pinned versions of ruff and, but for tests, mypy; runs the tests.
set -eu
cd "$(dirname "$0")/.."

ruff=0.17.8
mypy=2.5.0
venv=target/python-lint/ruff-$ruff-mypy-$mypy

if [ ! -e "$venv/ready" ]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "ruff==$ruff" "mypy==$mypy"
    touch "$venv/ready"
fi

files() {
    git ls-files -z --cached --others --exclude-standard '*.py' "$@"
}

export RUFF_CACHE_DIR="$PWD/$venv/ruff-cache" MYPY_CACHE_DIR="$PWD/$venv/mypy-cache"
cd ci
files | xargs -0 "../$venv/bin/ruff" check
files | xargs -0 "../$venv/bin/ruff" format --check
files ':!*/test_*.py' | xargs -0 "../$venv/bin/mypy"
for folder in conformance pytorch; do
    "../$venv/bin/python" -m unittest discover --quiet --start-directory "$folder"
done
