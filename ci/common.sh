# shellcheck shell=bash
# Sourced by the other scripts, from the root of the checkout.

# AMD's installer may be downloaded only once someone has accepted its licence. A repository's
# owner does that by setting this variable.
licence=()
if [ "${ACCEPT_AMD_LICENCE:-}" = yes ]; then
    # shellcheck disable=SC2034
    licence=(--accept-licence)
fi

# Prints the folder of a Python environment that has these requirements.
python_environment() {
    local venv
    venv="$PWD/target/python-tools/$(printf '%s\n' "$@" | sha256sum | cut -c1-12)"
    if [ ! -e "$venv/ready" ]; then
        python3 -m venv --clear "$venv" >&2 &&
            "$venv/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 &&
            touch "$venv/ready" || return
    fi
    echo "$venv"
}
