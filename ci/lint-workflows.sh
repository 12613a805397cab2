#!/usr/bin/env bash
# Checks .github/ with actionlint and zizmor, and that each of them refuses a bad workflow.
set -euo pipefail
cd "$(dirname "$0")/.."
. ci/common.sh

zizmor=$(python_environment zizmor==1.33.1)/bin/zizmor
prefix=$PWD/target/actionlint-1.7.12
actionlint=$(command -v actionlint || echo "$prefix/bin/actionlint")
if [ ! -x "$actionlint" ]; then
    micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge \
        --prefix "$prefix" actionlint=1.7.12
fi

"$actionlint" .github/workflows/*.yml
"$zizmor" --quiet --offline .github

bad=$(mktemp -d)
trap 'rm -rf "$bad"' EXIT
sed 's/needs: rebuild/needs: nothing/' .github/workflows/release.yml >"$bad/needs.yml"
sed 's/@[0-9a-f]\{40\}.*/@main/' .github/workflows/release.yml >"$bad/unpinned.yml"
("$actionlint" "$bad/needs.yml" || true) | grep job-needs >/dev/null
("$zizmor" --quiet --offline "$bad/unpinned.yml" || true) | grep unpinned-uses >/dev/null
