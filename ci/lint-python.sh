#!/bin/sh
# Checks the Python with pinned versions of ruff and mypy, and runs its tests.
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
    git ls-files -z --cached --others --exclude-standard "$@"
}

export RUFF_CACHE_DIR="$PWD/$venv/ruff-cache" MYPY_CACHE_DIR="$PWD/$venv/mypy-cache"
config=ci/pyproject.toml
hook=xtask/crates/deploy/src/hooks
files '*.py' ":!$hook" | xargs -0 "$venv/bin/ruff" check --config "$config"
# The hook runs at every start of Python, which importing pathlib would slow down.
"$venv/bin/ruff" check --config "$config" --target-version py38 --ignore PTH "$hook"
files '*.py' | xargs -0 "$venv/bin/ruff" format --config "$config" --check
# One folder at a time, since scripts in different folders share names.
files '*.py' | xargs -0 dirname | sort -u | while read -r folder; do
    files ":(glob)$folder/*.py" | grep -zv /test_ | xargs -0 "$venv/bin/mypy" --config-file "$config"
done
for folder in testbed/recorder testbed/clients; do
    "$venv/bin/python" -m unittest discover --quiet --start-directory "$folder"
done
