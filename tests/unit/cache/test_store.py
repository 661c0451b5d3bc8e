import os
import time

import pytest

from nox_tiers.cache.store import Cache
from nox_tiers.system.files import digest_of

KEY = digest_of("key")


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
        assert not cache.drop(entry.path.parent)
    assert cache.drop(entry.path.parent)
    assert not entry.path.exists()


def test_the_debug_log_gives_the_reason_for_each_miss(cache, monkeypatch, capsys):
    monkeypatch.setenv("TIERS_DEBUG", "1")
    cache.ensure("binaries", KEY, fill)
    cache.ensure("binaries", KEY, fill)
    entry = cache.ensure("binaries", KEY, fill, is_current=lambda entry: False)
    (entry.path / "file").unlink()
    cache.find("binaries", KEY)

    lines = [line for line in capsys.readouterr().err.splitlines() if "debug: cache" in line]
    assert [line.replace(f" binaries/{KEY[:20]}:", "") for line in lines] == [
        "debug: cache miss: no entry was made from these inputs",
        "debug: cache hit: an entry",
        "debug: cache miss: what it was made from has changed",
        "debug: cache miss: its files have changed",
    ]
