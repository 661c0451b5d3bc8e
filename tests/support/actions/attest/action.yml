name: Stand-in for actions/attest
description: Writes down the digest of each subject.
inputs: {subject-path: {}}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        SUBJECTS: ${{ inputs.subject-path }}
      run: echo "attest $(sha256sum $SUBJECTS)" >> "$STAND_INS/calls"
