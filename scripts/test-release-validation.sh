#!/usr/bin/env bash
# The release journeys: test-release-validation.sh [BINARY] [OPTIONS]
# With a GitHub token they run against github.com too.
case "${1:--}" in -*) ;; *) set -- --binary "$@" ;; esac
live=${GITHUB_APM_PAT:-$GITHUB_TOKEN}
case " $* " in *" --offline "*) live= ;; esac
exec "$(dirname "$0")/nox" -s release_validation ${live:+release_live} -- "$@"
