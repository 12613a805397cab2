#!/usr/bin/env bash
# The three steps of a release, on Linux:
#   ci/release.sh build SDK TAG            compiles everything, and packs it unsigned
#   ci/release.sh sign SDK                 packs it again, with SHIMFORGE_SIGNING_KEY
#   ci/release.sh rebuild ZIP PUBLIC_KEY   checks the signatures, builds it again and compares
set -euo pipefail
cd "$(dirname "$0")/.."
. ci/common.sh

# ZLUDA's own build is not reproducible, so a release takes pinned binaries: upstream's, or with a
# patch series those of `pack-zluda`.
dist=(dist --sdk "${2:-}" --zluda release --install-tools "${licence[@]}")

case "${1:-}" in
build)
    version=$(cargo xtask --version)
    if [ "$3" != "v${version#* }" ]; then
        echo "error: the tag is $3, and Cargo.toml describes $version" >&2
        exit 1
    fi
    cargo xtask "${dist[@]}"
    SHIMFORGE_TEST_FULL=1 cargo test --locked --package shimforge --no-default-features \
        --test cli manifests::
    ;;
sign)
    : "${SHIMFORGE_SIGNING_KEY:?is empty, and a release must be signed}"
    if [ -n "${CERTIFICATE_BASE64:-}" ]; then
        certificate=$(mktemp)
        trap 'rm -f "$certificate"' EXIT
        base64 --decode <<<"$CERTIFICATE_BASE64" >"$certificate"
        dist+=(--authenticode "$certificate" --timestamp "${TIMESTAMP_URL:?}")
    fi
    unset CERTIFICATE_BASE64
    # Not through cargo, whose build scripts would see the secrets.
    "${CARGO_TARGET_DIR:-target}/debug/shimforge" "${dist[@]}"
    ;;
rebuild)
    cargo xtask verify "$2" --public-key "$3" --rebuild --install-tools "${licence[@]}"
    ;;
*)
    sed -n '2,5s/^# //p' ci/release.sh >&2
    exit 2
    ;;
esac
