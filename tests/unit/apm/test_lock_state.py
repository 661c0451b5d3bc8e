import hashlib

import pytest

from nox_tiers.apm.lock import LockState
from nox_tiers.apm.packages import to_yaml
from nox_tiers.testing import write_tree


def test_it_finds_owners_and_drift(tmp_path):
    hashes = dict.fromkeys(["same", "edited", "gone"], f"sha256:{hashlib.sha256(b'x').hexdigest()}")
    entries = [
        {"repo_url": "a/b", "deployed_files": list(hashes), "deployed_file_hashes": hashes},
        {"repo_url": "a/b", "virtual_path": "skills/c", "resolved_commit": "abc"},
    ]
    lock = to_yaml({"dependencies": entries})
    state = LockState(write_tree(tmp_path, {"apm.lock.yaml": lock, "same": "x", "edited": "y"}))

    assert state["a/b/skills/c"].commit == "abc"
    assert (state.owners("same"), state.owners("other")) == (["a/b"], [])
    assert state.drifted() == ["edited", "gone"]
    with pytest.raises(AssertionError, match=r"lacks a/z. It has: \['a/b', 'a/b/skills/c'\]"):
        state["a/z"]
