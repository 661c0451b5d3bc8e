#!/usr/bin/env bash
# The `integration` tier. Arguments reach it, as in: test-integration.sh --offline -k lock
set -ef

# Ubuntu 24.04's AppArmor forbids the namespaces that a tier needs in CI. GitHub discards this machine.
if [[ $RUNNER_ENVIRONMENT == github-hosted ]] &&
    grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
    sudo sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0
fi

# shellcheck disable=SC2086  # PYTEST_EXTRA_ARGS is a list of words
exec "$(dirname "$0")/nox" -s integration -- "$@" \
    $PYTEST_EXTRA_ARGS ${PYTEST_MARK_EXPR:+-m "$PYTEST_MARK_EXPR"}
