name: Stand-in for pypa/gh-action-pypi-publish
description: Writes down the files that it would upload.
inputs: {attestations: {}}
runs:
  using: composite
  steps:
    - {shell: bash, run: echo pypi $(ls -A dist) >> "$STAND_INS/calls"}
