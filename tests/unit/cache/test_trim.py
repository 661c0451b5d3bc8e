import os
import time

import pytest

from nox_tiers.cache import trim as trimming
from nox_tiers.cache.store import Cache, size_limit
from nox_tiers.cache.trim import trim
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import digest_of


@pytest.fixture(autouse=True)
def limit(tmp_path, monkeypatch):
    monkeypatch.setenv("TIERS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TIERS_CACHE_SIZE", "1MB")


def use(cache, name, size=300_000, **options):
    def fill(folder):
        (folder / "file").write_bytes(bytes(size))
        return {}

    return cache.ensure("environments", digest_of(name), fill, **options).path


def run(name, *, days_ago=0, **options):
    """A run that uses one entry, and ends as every run does."""
    with Cache() as cache:
        folder = use(cache, name, **options)
        trim(cache)
    then = time.time() - days_ago * 86400
    os.utime(folder.parent, (then, then))
    return folder


def test_above_the_limit_the_least_recently_used_goes():
    first, second, third = [run(name, days_ago=3 - name) for name in range(3)]
    run(0)
    assert second.exists()

    fourth = run(3, size=150_000)

    assert [each.exists() for each in (first, second, third, fourth)] == [True, False, True, True]


def test_what_any_run_is_using_stays_however_large():
    with Cache() as other:
        theirs = use(other, "theirs", size=2_000_000)
        ours = run("ours", size=2_000_000)
    assert theirs.exists()
    assert ours.exists()


def test_a_lower_limit_holds_from_the_next_run(monkeypatch):
    old = run("old", days_ago=1)
    run("new")
    monkeypatch.setenv("TIERS_CACHE_SIZE", "0.5MB")
    run("new")
    assert not old.exists()


def test_a_file_that_is_linked_into_many_entries_counts_once(tmp_path):
    (tmp_path / "wheel").write_bytes(bytes(600_000))

    def link(folder):
        (folder / "file").hardlink_to(tmp_path / "wheel")
        return {}

    with Cache() as cache:
        linked = [cache.ensure("environments", digest_of(name), link).path for name in "abc"]
    run("other")
    assert all(folder.exists() for folder in linked)


def test_downloads_and_work_folders_that_grew_unseen_go_within_a_day():
    run("warm")
    with Cache() as cache:
        grown = [cache.work_folder("build") / "file", cache.root / "uv-downloads" / "file"]
    for file in grown:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(bytes(1_000_000))
    os.utime(cache.root / "measured", (0, 0))
    run("warm")
    assert not any(file.exists() for file in grown)


@pytest.mark.parametrize("size", [1000, 2_000_000])
def test_a_warm_run_measures_nothing(monkeypatch, size):
    run("warm", size=size)
    monkeypatch.setattr(trimming, "measure", pytest.fail)
    run("warm", size=size)


def test_what_served_only_a_checkout_goes_with_it(tmp_path):
    kept = {}
    for name in ("main", "worktree"):
        checkout = tmp_path / name
        checkout.mkdir()
        with Cache() as cache:
            environment = use(cache, name, size=1, checkout=checkout)
            kept[name] = [environment, cache.work_folder("tier", checkout)]
            for source in (checkout, environment):
                bytecode = cache.work_folder("bytecode") / source.relative_to(source.anchor)
                bytecode.mkdir(parents=True)
                kept[name].append(bytecode)
            shared = use(cache, "shared", size=1)
    (tmp_path / "worktree").rmdir()

    run("other", size=1)

    assert [path.exists() for path in kept["worktree"]] == [False] * 4
    assert all(path.exists() for path in [*kept["main"], shared])


@pytest.mark.parametrize(("given", "size"), [("", 1e10), ("500mb", 5e8), (" 1.5 G", 1.5e9)])
def test_the_limit_is_a_number_with_a_unit(monkeypatch, given, size):
    monkeypatch.setenv("TIERS_CACHE_SIZE", given)
    assert size_limit() == size


@pytest.mark.parametrize("given", ["20", "-1GB", "much"])
def test_any_other_limit_is_refused_before_the_cache_is_used(monkeypatch, given):
    monkeypatch.setenv("TIERS_CACHE_SIZE", given)
    with pytest.raises(UsageError, match="not a size"):
        run("any")
