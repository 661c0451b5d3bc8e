#!/usr/bin/env bash
# Writes dist/apm-OS-ARCH/, its archive and their checksums.
exec "$(dirname "$0")/nox" -s build -- "$@"
