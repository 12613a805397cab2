#!/bin/sh
# Checks every Python file under ci/ with pinned versions of ruff and mypy, and runs their tests.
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

each_file() {
    git ls-files -z --cached --others --exclude-standard '*.py' | xargs -0 "$@"
}

export RUFF_CACHE_DIR="$PWD/$venv/ruff-cache" MYPY_CACHE_DIR="$PWD/$venv/mypy-cache"
cd ci
each_file "../$venv/bin/ruff" check
each_file "../$venv/bin/ruff" format --check
each_file "../$venv/bin/mypy"
"../$venv/bin/python" -m unittest discover --quiet --start-directory conformance
