#!/bin/sh
# Checks the Python under ci/ and the hook for PyTorch with pinned versions of ruff and, but for
# tests, mypy; runs the tests.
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
# The hook runs at every start of Python, which importing pathlib would slow down.
hook=../xtask/src/attention
"../$venv/bin/ruff" check --config pyproject.toml --target-version py38 --ignore PTH "$hook"
"../$venv/bin/ruff" format --config pyproject.toml --check "$hook"
"../$venv/bin/mypy" "$hook"
for folder in conformance pytorch; do
    "../$venv/bin/python" -m unittest discover --quiet --start-directory "$folder"
done
