#!/usr/bin/env bash
# The release journeys: test-release-validation.sh [BINARY] [OPTIONS]
# With a GitHub token they run against github.com too.
# This file also works alone, copied out of the checkout to a downloaded binary.
set -e

# Where nox-tiers then comes from, unless `tiers` is on PATH: a pip requirement.
SOURCE="."

fail() {
    echo "error: $1" >&2
    exit 3
}

# Ubuntu 24.04's AppArmor forbids the namespaces that a tier needs in CI. GitHub discards this machine.
if [[ $RUNNER_ENVIRONMENT == github-hosted ]] &&
    grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
    sudo sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0
fi

binary=
case "${1:--}" in -*) ;; *) binary=$1 && shift ;; esac
sessions=(release_validation)
if [[ " $* " != *" --offline "* ]]; then
    if [[ -n ${GITHUB_APM_PAT:-$GITHUB_TOKEN} ]]; then sessions+=(release_live); fi
    if [[ $APM_RUN_INFERENCE_TESTS == 1 ]]; then sessions+=(inference_live); fi
fi

scripts=$(dirname "$0")
if [[ -f $scripts/nox && -f $scripts/../noxfile.py ]]; then
    exec "$scripts/nox" -s "${sessions[@]}" -- ${binary:+--binary "$binary"} "$@"
fi

# There is no checkout, so the profile alone is the config.
binary=${binary:-${APM_BINARY_PATH:-$(PATH="$PWD:$PATH" command -v apm || true)}}
[[ -n $binary ]] || fail "There is no apm here or on PATH. Name one: $0 BINARY"
[[ $binary == /* ]] || binary=$PWD/$binary
work=$(mktemp -d)
trap 'rm -rf "$work/venv"' EXIT
if ! tiers=$(command -v tiers); then
    [[ $SOURCE != . ]] || fail "nox-tiers is not installed. Put tiers on PATH, or set SOURCE in $0."
    python3 -m venv "$work/venv" || fail "nox-tiers needs Python 3.11 or later, with venv."
    install=("$work/venv/bin/python" -m pip install -q --disable-pip-version-check --no-deps)
    "${install[@]}" "${SOURCE##* @ }" ||
        fail "Could not install nox-tiers from $SOURCE. Check SOURCE in $0."
    "${install[@]}" --require-hashes -r "$work"/venv/lib/*/site-packages/nox_tiers/ci/requirements.lock ||
        fail "Could not install the locked dependencies of nox-tiers. Check the network."
    tiers=$work/venv/bin/tiers
fi
mkdir "$work/project"
cd "$work/project"
echo 'extends = "apm"' >tiers.toml
status=0
for session in "${sessions[@]}"; do
    "$tiers" run "$session" --binary "$binary" "$@" || status=$?
    if [[ $status == 130 ]]; then break; fi
done
if [[ $status == 0 ]]; then rm -rf "$work"; else echo "The evidence is in $PWD/.tiers" >&2; fi
exit "$status"
