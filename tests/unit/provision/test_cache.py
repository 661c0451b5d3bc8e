import os
import random
import time

import pytest
from support.project import posix_only

from nox_tiers.files import digest_of
from nox_tiers.provision import inputs
from nox_tiers.provision.cache import Cache

KEY = digest_of("key")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TIERS_CACHE_DIR", str(tmp_path / "cache"))
    with Cache() as opened:
        yield opened


def fill(folder):
    (folder / "file").write_text("whole")
    return {"label": "an entry"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "file").write_text("holes"),
        lambda entry: (entry / "file").unlink(),
        lambda entry: (entry / "extra").touch(),
        lambda entry: (entry.parent / "entry.json").write_text("{"),
    ],
)
def test_a_damaged_entry_is_filled_again(cache, damage):
    entry = cache.ensure("binaries", KEY, fill)
    time.sleep(0.02)  # a tick of the file system's clock
    damage(entry.path)
    again = cache.ensure("binaries", KEY, fill)
    assert again.fresh
    assert [path.read_text() for path in again.path.iterdir()] == ["whole"]
    assert not entry.path.exists()


def test_an_entry_that_was_only_restored_is_used(cache):
    os.utime(cache.ensure("binaries", KEY, fill).path / "file", (0, 0))
    assert not cache.ensure("binaries", KEY, fill).fresh


def test_a_failed_refill_keeps_the_old_entry(cache):
    entry = cache.ensure("binaries", KEY, fill)
    with pytest.raises(ZeroDivisionError):
        cache.ensure("binaries", KEY, lambda folder: 1 / 0, refill=True)
    assert cache.find("binaries", KEY).path == entry.path


def test_an_entry_in_use_is_not_pruned(cache):
    with Cache() as user:
        entry = user.ensure("binaries", KEY, fill)
        (usage,) = cache.usage()
        assert not cache.prune(usage)
    assert cache.prune(usage)
    assert not entry.path.exists()


@pytest.mark.parametrize("seed", range(3))
def test_two_trees_have_the_same_key_only_if_they_are_the_same(cache, tmp_path, seed, monkeypatch):
    monkeypatch.setattr(inputs, "_SETTLED_NS", 10_000_000)  # so that stored hashes are used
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
        key = inputs.fingerprint(root, inputs.list_inputs(root, ["."]), cache, "test")
        assert keys.setdefault(state, key) == key
    assert len(set(keys.values())) == len(keys) > 5


@posix_only
def test_only_changed_files_are_read_again(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_SETTLED_NS", 0)
    for name in "ab":
        (tmp_path / name).write_text(name)
    inputs.fingerprint(tmp_path, "ab", cache, "test")
    (tmp_path / "b").write_text("edited")
    read = []
    monkeypatch.setattr(inputs, "sha256_of", lambda path: read.append(path) or "digest")
    inputs.fingerprint(tmp_path, "ab", cache, "test")
    assert read == [f"{tmp_path}/b"]
