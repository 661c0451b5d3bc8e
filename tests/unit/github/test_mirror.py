import os

import pytest
from support.github import load, prepare, serving

from nox_tiers.github import TOKEN
from nox_tiers.provision.lock import Lock, write_lock_file
from nox_tiers.provision.mirror import pin_repositories
from nox_tiers.system.errors import PrerequisiteError, UsageError
from nox_tiers.system.files import remove
from nox_tiers.testing import write_tree

TOOL = "/repos/acme/tool"


@pytest.fixture
def upstream(scenario):
    origin = scenario.origin("https://git.example.invalid/acme/tool", {"file": "one"})
    del scenario.env["GIT_ALLOW_PROTOCOL"]
    origin.commit({"file": "topic"}, branch="topic")
    origin.git("tag", "--annotate", "--message=First", "v1")
    return origin


def table(source, more=""):
    return f"[github.repo.'acme/tool']\nsource = '{source}'\n{more}"


def lock(root, config, cache):
    pins = pin_repositories(load(root, config), {}, cache)
    write_lock_file(root / "tiers.lock", Lock(repository=pins))
    return pins


def test_a_locked_url_keeps_its_refs_in_a_cold_cache_and_needs_no_source_in_a_warm_one(
    tmp_path, cache, upstream
):
    config = table(upstream.path.as_uri())
    pinned = upstream.head
    lock(tmp_path, config, cache)
    upstream.commit({"file": "two"})
    remove(cache.root / "repositories")

    cold = prepare(tmp_path, config, cache, "--strict")
    remove(upstream.path)
    warm = prepare(tmp_path, config, cache, "--strict")

    assert (warm.digest, warm.notes) == (cold.digest, [])
    with serving(warm, tmp_path / "run") as service:
        assert service.ask(f"{TOOL}/commits/main").json()["sha"] == pinned
        assert service.ask(f"{TOOL}/git/ref/tags/v1").json()["object"]["type"] == "tag"
        assert service.ask(f"{TOOL}/branches/topic").status == 200


def test_a_missing_or_outdated_pin_warns_and_stops_a_strict_run(tmp_path, cache, upstream):
    config = table(upstream.path.as_uri())
    narrower = table(upstream.path.as_uri(), "refs = ['v*']")
    assert prepare(tmp_path, config, cache).notes == [
        "tiers.lock does not pin the repository acme/tool"
    ]
    lock(tmp_path, config, cache)

    with pytest.raises(PrerequisiteError, match="tiers lock"):
        prepare(tmp_path, narrower, cache, "--strict")
    refs = lock(tmp_path, narrower, cache)["acme/tool"].refs
    assert sorted(refs) == ["refs/heads/main", "refs/tags/v1"]


def test_a_push_changes_only_that_runs_copy(tmp_path, cache, upstream, scenario):
    before = upstream.head
    prepared = prepare(tmp_path, table(upstream.path), cache, "--strict")
    with serving(prepared, tmp_path / "first") as service:
        scenario.run(*service.git, "clone", service.git_url("acme/tool", TOKEN), ".")
        scenario.run("git", "commit", "--allow-empty", "--message=Push")
        scenario.run(*service.git, "push", "origin", "main", ":topic")
        assert service.ask(f"{TOOL}/commits/main").json()["sha"] != before

    again = prepare(tmp_path, table(upstream.path), cache)
    with serving(again, tmp_path / "second") as service:
        assert service.ask(f"{TOOL}/commits/main").json()["sha"] == before == upstream.head
    assert again == prepared
    upstream.commit({"file": "two"})
    assert prepare(tmp_path, table(upstream.path), cache).digest != prepared.digest


def test_a_folder_and_its_release_are_served_as_they_are_now(tmp_path, cache):
    files = {"tool/.gitignore": "*", 'tool/é "x"' if os.name == "posix" else "tool/é": "1"}
    write_tree(tmp_path, files | {"tool.zip": "zipped"})
    config = table("tool", "release.'v1.0'.assets = ['tool.zip']")
    digests = set()
    for change in ({}, {"tool/new": ""}, {"tool.zip": "again"}):
        write_tree(tmp_path, change)
        prepared = prepare(tmp_path, config, cache, "--strict")
        digests.add(prepared.digest)

    assert len(digests) == 3
    with serving(prepared, tmp_path / "run") as service:
        names = {f"tool/{each['path']}" for each in service.ask(f"{TOOL}/contents?ref=v1.0").json()}
        assert names == {*files, "tool/new"}
        url = "https://github.com/acme/tool/releases/download/v1.0/tool.zip"
        assert service.download(url).body == b"again"


def test_bad_sources_are_refused_with_their_table(tmp_path, cache, upstream, scenario):
    scenario.run("git", "clone", "--depth=1", "--branch=topic", upstream.url, "shallow")

    with pytest.raises(PrerequisiteError, match="git fetch --unshallow"):
        prepare(tmp_path, table(scenario.work / "shallow"), cache)
    with pytest.raises(UsageError, match=r'github.repo."acme/tool"\] is not a folder'):
        prepare(tmp_path, table("absent"), cache)
    with pytest.raises(PrerequisiteError, match="Listing the refs of acme/tool"):
        prepare(tmp_path, table((tmp_path / "absent").as_uri()), cache)
    with pytest.raises(UsageError, match="An asset of the release v1"):
        prepare(tmp_path, table(upstream.path, "release.v1.assets = ['absent']"), cache)
