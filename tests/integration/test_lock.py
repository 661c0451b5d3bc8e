"""The lock file decides what is installed, until an update."""

import pytest

from nox_tiers.apm.packages import instruction

pytestmark = [
    pytest.mark.lifecycle_smoke,
    pytest.mark.requires_apm_binary,
    pytest.mark.requires_e2e_mode,
]

RULES = ".github/instructions/style.instructions.md"


def test_lock_resolves_a_tag_and_deploys_nothing(apm, scenario, packages, style):
    tagged = style.origin.head
    style.origin.tag("v1.0.0")
    style.origin.commit(instruction("style", "Indent with spaces."))
    packages.project(style.dependency(ref="v1.0.0"))

    apm("lock")

    locked = apm.lock()["acme/style"]
    assert (locked.ref, locked.commit, locked.deployed_files) == ("v1.0.0", tagged, [])
    assert not (scenario.work / ".github").exists()


def test_a_version_range_locks_the_highest_tag_within_it(apm, scenario, packages, style):
    commits = {}
    for tag in ("v1.2.0", "v1.10.0", "v2.0.0"):
        commits[tag] = style.origin.commit(instruction("style", f"Rules of {tag}."))
        style.origin.tag(tag)
    packages.project(style.dependency(ref="^1.0.0"))

    apm("install")

    assert apm.lock()["acme/style"].commit == commits["v1.10.0"]
    assert "Rules of v1.10.0." in scenario.read(RULES)


def test_a_frozen_install_reproduces_the_locked_commit(apm, scenario, installed):
    before = scenario.snapshot(skip=["apm_modules"])
    installed.origin.commit(instruction("style", "Indent with spaces."))
    scenario.write({"apm_modules": None, ".github": None, ".agents": None})

    apm("install", "--frozen")

    assert scenario.snapshot(skip=["apm_modules"]) == before


def test_a_frozen_install_needs_a_lock_file(apm, packages, style):
    packages.project(style)

    apm.assert_refused("install", "--frozen", message="requires apm.lock.yaml")


def test_a_frozen_install_refuses_an_unlocked_dependency(apm, packages, installed):
    packages.project(installed, packages.publish("acme/extra", instruction("extra", "More.")))

    apm.assert_refused("install", "--frozen", message="out of sync").expect("acme/extra")


def test_update_moves_the_commit_the_hash_and_the_files(apm, scenario, installed):
    old = apm.lock()["acme/style"]
    changes = instruction("style", "Indent with spaces.") | {".apm/prompts": None}
    commit = installed.origin.commit(changes)

    apm("update", "--yes")

    new = apm.lock()["acme/style"]
    assert new.commit == commit
    assert new.content_hash != old.content_hash
    assert "Indent with spaces." in scenario.read(RULES)
    assert scenario.snapshot(".github").files == {"instructions/style.instructions.md"}
    assert apm.lock().drifted() == []


def test_the_content_hash_depends_on_content_alone(apm, packages, style):
    first = style.origin.head
    packages.project(style.dependency(ref=first))
    apm("install")
    old = apm.lock()["acme/style"]
    second = style.origin.commit({}, "Change nothing")
    packages.project(style.dependency(ref=second))

    apm("install")

    new = apm.lock()["acme/style"]
    assert (old.commit, new.commit) == (first, second)
    assert new.content_hash.startswith("sha256:")
    assert new.content_hash == old.content_hash


def test_content_that_differs_from_the_locked_hash_is_refused(apm, scenario, installed):
    true_hash = apm.lock()["acme/style"].content_hash
    wrong_lock = scenario.read("apm.lock.yaml").replace(true_hash, f"sha256:{'0' * 64}")
    scenario.write({"apm.lock.yaml": wrong_lock, "apm_modules": None, RULES: None})

    apm.assert_refused("install", message="Content hash mismatch", skip=["apm_modules"])
