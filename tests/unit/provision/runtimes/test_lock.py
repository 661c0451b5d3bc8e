"""`tiers lock`, and what a run makes of the lock."""

import re
import subprocess
from types import SimpleNamespace

import pytest

from nox_tiers.cache.store import Cache
from nox_tiers.cli import main
from nox_tiers.config.load import load
from nox_tiers.config.options import parse_options
from nox_tiers.plan import make_plan
from nox_tiers.provision.lock import read_lock
from nox_tiers.provision.runtimes.install import bisect_commands, ensure_runtime, lock_for
from nox_tiers.system import platforms
from nox_tiers.system.errors import ConfigError, PrerequisiteError

PINNED = b"schema = 1\n[[runtime]]\nname = 'a'\nversion = '1'\n[runtime.npm.a]\n"
NPM = '[runtime.tool]\nnpm = "tool-{platform}"\n'


@pytest.fixture(autouse=True)
def configure(tmp_path, monkeypatch, registry):
    monkeypatch.chdir(tmp_path)

    def configure(runtime, choice="tool"):
        tier = f'[tier.t]\ncommand = ["tool"]\nruntimes = ["{choice}"]\n'
        (tmp_path / "tiers.toml").write_text(tier + runtime)

    return configure


@pytest.fixture
def tiers(capsys):
    def tiers(*words, code=0):
        capsys.readouterr()
        assert main(words) == code
        return "".join(capsys.readouterr())

    return tiers


@pytest.fixture
def publish(registry):
    def publish(version, says=None):
        for platform in platforms.PLATFORMS.values():
            script = f"#!/bin/sh\necho {says or version}\n"
            registry.add_npm(f"tool-{platform.npm}", version, {"tool": script})

    return publish


def plan(*arguments):
    project = load()
    options = parse_options(arguments)
    return make_plan(project, project.variants["t"][0], options, platforms.current(), {}, 1)


def printed(*arguments, node=None):
    made = plan(*arguments)
    tools = [SimpleNamespace(name="node", path=node)] if node else []
    with Cache() as cache:
        ready = ensure_runtime("tool", made.runtimes["tool"], None, tools, cache, lock_for(made))
    return subprocess.check_output(ready.command, text=True).strip()


def test_a_version_stays_until_it_is_upgraded(configure, publish, tiers, registry, tmp_path):
    configure(NPM)
    publish("1.0.0")
    assert "tool 1.0.0: added" in tiers("lock")
    assert len(read_lock(tmp_path).runtime[0].npm) == 5
    assert "127.0.0.1" not in (tmp_path / "tiers.lock").read_text()

    publish("1.1.0")
    registry.seen.clear()
    assert tiers("lock") == "tiers.lock is up to date.\n"
    assert registry.seen == []
    assert printed("--strict") == "1.0.0"
    assert re.search(r"tool +1\.0\.0 +1\.1\.0 +t", tiers("runtimes", "--outdated"))

    assert "Did you mean `tool`" in tiers("lock", "--upgrade", "tol", code=2)
    assert "tool 1.0.0 -> 1.1.0" in tiers("lock", "--upgrade", "tool")
    assert printed("--strict") == "1.1.0"


def test_a_release_that_was_replaced_is_refused(configure, publish, tiers):
    configure(NPM, "tool@1.0.0")
    publish("1.0.0")
    tiers("lock")
    publish("1.0.0", says="replaced")
    with pytest.raises(PrerequisiteError, match=r"wrong sha512(.|\n)*in tiers\.lock"):
        printed()


def test_only_a_strict_run_refuses_a_stale_lock(configure, publish, tiers, capsys):
    publish("1.0.0")
    publish("1.1.0")
    configure(NPM, "tool@1.0.0")
    assert printed("--strict") == "1.0.0"  # with no lock
    tiers("lock")
    assert printed("--strict", "--runtime", "tool=1.1.0") == "1.1.0"

    configure(NPM, "tool@1.1.0")
    with pytest.raises(PrerequisiteError, match=r"does not pin tool 1\.1\.0(.|\n)*tiers lock"):
        printed("--strict")
    assert printed() == "1.1.0"
    assert "warning: tiers.lock does not pin" in capsys.readouterr().err
    assert tiers("lock").splitlines()[:2] == ["tool 1.1.0: added", "tool 1.0.0: removed"]


def test_latest_is_not_pinned_and_leads_to_a_bisect(configure, publish, tiers):
    publish("1.0.0")
    configure(NPM + 'version = "1.0.0"', "tool@latest")
    tiers("lock")
    publish("1.1.0")
    assert printed("--strict") == "1.1.0"
    assert bisect_commands(plan(), {"tool": "1.0.0"}) == []
    assert bisect_commands(plan(), {"tool": "1.1.0"}) == [
        "tiers bisect t tool --good 1.0.0 --bad 1.1.0"
    ]


def test_a_failed_upgrade_leaves_the_lock_as_it_was(configure, publish, tiers, registry, tmp_path):
    configure(NPM)
    publish("1.0.0")
    tiers("lock")
    before = (tmp_path / "tiers.lock").read_bytes()
    publish("1.1.0")
    registry.fail(None, None, 403)
    assert "HTTP 403" in tiers("lock", "--upgrade", code=3)
    assert (tmp_path / "tiers.lock").read_bytes() == before


def test_the_dependencies_from_pypi_are_pinned(configure, registry, tiers, tmp_path):
    configure('[runtime.tool]\nversion = "1.0"\npypi = ["tool", "words"]')
    registry.add_wheel("tool", "1.0", "from words import main")
    registry.add_wheel("words", "1.0", "def main(): print('old')")
    tiers("lock")
    registry.add_wheel("words", "2.0", "def main(): print('new')")
    assert printed("--strict") == "old"
    assert "  words 1.0 -> 2.0\n" in tiers("lock", "--upgrade")
    assert printed("--strict") == "new"
    assert "127.0.0.1" not in (tmp_path / "tiers.lock").read_text()


@pytest.mark.slow
def test_the_dependencies_from_npm_are_pinned(configure, registry, tiers, node, tmp_path):
    configure('[runtime.tool]\nversion = "1.0.0"\nnpm = "tool"')
    script = {"cli.js": "console.log(require('words'))"}
    needs = {"dependencies": {"words": "^1"}, "optionalDependencies": {"elsewhere": "1"}}
    registry.add_npm("tool", "1.0.0", script, bin="cli.js", **needs)
    registry.add_npm("elsewhere", "1.0.0", {}, os=["aix"])
    registry.add_npm("words", "1.0.0", {"index.js": "module.exports = 'old'"})
    tiers("lock")
    registry.add_npm("words", "1.1.0", {"index.js": "module.exports = 'new'"})
    assert printed("--strict", node=node) == "old"
    assert "  words 1.0.0 -> 1.1.0\n" in tiers("lock", "--upgrade")
    assert "node_modules/elsewhere" in (tmp_path / "tiers.lock").read_text()
    assert "127.0.0.1" not in (tmp_path / "tiers.lock").read_text()


def test_a_lock_that_an_editor_saved_is_the_same_lock(configure, registry, tiers, tmp_path):
    configure("", "llm")
    tiers("lock")
    assert registry.seen == []  # the built-in pins are copied
    clean = read_lock(tmp_path)
    file = tmp_path / "tiers.lock"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert read_lock(tmp_path) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "lacks `schema = 1`"),
        (b"schema = 2\n[future]", "Upgrade nox-tiers"),
        (b"schema = 1\n[[runtime]]\nname = 'a", "is damaged(.|\n)*git checkout"),
        (b"schema = 1\n[[runtime]]\nname = 'a'", "is damaged.*`version`"),
        (PINNED + b"integrity = 'sha512-AA=='\npackage-lock = '{'", "is damaged"),
        (PINNED + b"integrity = 'none'", "is damaged.*integrity"),
        (b"schema = 1\n<<<<<<< HEAD\n=======\n>>>>>>> other\n", "merge conflict"),
        ("schema = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_damaged_lock_is_named_and_kept(configure, tiers, tmp_path, content, message):
    configure("", "llm")
    (tmp_path / "tiers.lock").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        lock_for(plan())
    tiers("lock", code=2)
    assert (tmp_path / "tiers.lock").read_bytes() == content
