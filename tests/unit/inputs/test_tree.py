import os
import random
import time

import pytest
from support.project import posix_only

from nox_tiers.inputs import tree


def digest(root, cache):
    taken = tree.snapshot(root, cache)
    return taken.digest(taken.select(["."]))


@pytest.mark.parametrize("seed", range(3))
def test_two_trees_have_the_same_key_only_if_they_are_the_same(cache, tmp_path, seed, monkeypatch):
    monkeypatch.setattr(tree, "SETTLED_NS", 10_000_000)  # so that stored hashes are used
    root, dice, keys = tmp_path / "tree", random.Random(seed), {}
    root.mkdir()
    for _ in range(60):
        path = root / dice.choice(["a", "b", "ab"])
        if path.exists() and dice.random() < 0.3:
            path.unlink()
        else:
            path.write_text(dice.choice("ab"))
            os.utime(path, (1, 1))  # the same size and modification time, every time
        time.sleep(dice.choice([0, 0.012]))
        state = frozenset((file.name, file.read_text()) for file in root.iterdir())
        key = digest(root, cache)
        assert keys.setdefault(state, key) == key
    assert len(set(keys.values())) == len(keys) > 5


@posix_only
def test_only_changed_files_are_read_again(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "SETTLED_NS", 0)
    for name in "ab":
        (tmp_path / name).write_text(name)
    tree.Tree(tmp_path, cache, "ab").digest("ab")
    (tmp_path / "b").write_text("edited")
    read = []
    monkeypatch.setattr(tree, "sha256_of", lambda path: read.append(path) or "digest")
    tree.Tree(tmp_path, cache, "ab").digest("ab")
    assert read == [f"{tmp_path}/b"]
