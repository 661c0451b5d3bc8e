#!/usr/bin/env bash
# The `integration` tier. Arguments reach it, as in: test-integration.sh --offline -k lock
set -ef
# shellcheck disable=SC2086  # PYTEST_EXTRA_ARGS is a list of words
exec "$(dirname "$0")/nox" -s integration -- "$@" \
    $PYTEST_EXTRA_ARGS ${PYTEST_MARK_EXPR:+-m "$PYTEST_MARK_EXPR"}
