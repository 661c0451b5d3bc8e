import json
import subprocess
import sys

import pytest
from support.project import REPOSITORY
from support.repository import Repository
from uv import find_uv_bin

from nox_tiers.ci import install
from nox_tiers.ci.actions import HOST_PYTHON
from nox_tiers.system.errors import ConfigError

URL = "git+https://example.invalid/nox-tiers@0123abc"
EXPORT = (
    "export -q --frozen --no-default-groups --group backend --no-emit-project --no-header "
    "--no-annotate"
)


def installing(repository, source):
    repository.commit({"vendor/tiers/pyproject.toml": "", ".gitignore": "dist", "dist/a.whl": ""})
    return repository.configure(f'ci.install = {json.dumps(source)}\ntier.t.command = ["true"]')


def test_the_lock_that_jobs_install_from_is_uv_lock():
    exported = subprocess.check_output([find_uv_bin(), *EXPORT.split()], cwd=REPOSITORY, text=True)
    is_current = install.LOCK.read_text() == exported
    assert is_current, f"Run `uv {EXPORT} -o {install.LOCK}`, and then `tiers workflows`."


@pytest.mark.slow
@pytest.mark.parametrize("python", [HOST_PYTHON, "3.15"])
@pytest.mark.parametrize(
    "platform",
    [
        "x86_64-manylinux_2_35",
        "aarch64-manylinux_2_35",
        "x86_64-apple-darwin",
        "aarch64-apple-darwin",
        "x86_64-pc-windows-msvc",
    ],
)
def test_each_locked_package_has_a_wheel_for_each_runner(tmp_path, platform, python):
    command = [find_uv_bin(), "pip", "install", "-q", "--dry-run", "--target", tmp_path]
    command += ["-p", sys.executable, "--python-version", python, "--python-platform", platform]
    command += ["--only-binary", ":all:", "--require-hashes", "-r", install.LOCK]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("source", "requirement"),
    [
        (".", "."),
        ("vendor\\tiers", "./vendor/tiers"),
        ("https://example.invalid/a.whl", "https://example.invalid/a.whl"),
        ("nox-tiers @ git+ssh://git@example.invalid/a@1f", None),
    ],
)
def test_install_takes_a_url_or_a_path_in_the_repository(repository, source, requirement):
    assert install.requirement(installing(repository, source)) == (requirement or source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("/home/user/nox-tiers", "a path on this machine"),
        ("~/nox-tiers", "a path on this machine"),
        ("C:\\code\\nox-tiers", "a path on this machine"),
        ("nox-tiers @ file:///home/user/nox-tiers", "a path on this machine"),
        ("nox-tiers @ git+file:///home/user/nox-tiers", "a path on this machine"),
        ("http://localhost:8000/a.whl", "points at this machine"),
        ("../nox-tiers", "outside the repository"),
        ("nox-tiers==0.1.0", "not on PyPI"),
        ("dist/a.whl", "git ignores"),
        ("https://user:word@example.invalid/a.whl", "holds a password"),
    ],
)
def test_install_refuses_what_ci_cannot_reach(repository, source, message):
    with pytest.raises(ConfigError, match=message):
        install.requirement(installing(repository, source))


def test_a_first_run_is_told_the_value_that_installs_this_copy(repository, tmp_path, monkeypatch):
    def advice(source):
        monkeypatch.setattr(install, "installed_from", lambda: f"nox-tiers @ {source}")
        with pytest.raises(ConfigError) as refusal:
            install.requirement(project)
        return str(refusal.value)

    project = installing(repository, "")
    assert f'install = "nox-tiers @ {URL}"' in advice(URL)
    assert 'install = "vendor/tiers"' in advice((project.root / "vendor/tiers").as_uri())
    assert "word" not in advice("https://user:word@example.invalid/a.whl")
    clone = Repository(tmp_path / "clone")
    clone.commit({})
    clone.git("remote", "add", "origin", "git@example.invalid:a/b.git")
    assert "uv build --wheel" in advice(clone.root.as_uri())
    clone.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert f"git+https://example.invalid/a/b.git@{clone.head}" in advice(clone.root.as_uri())


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("scripts/nox", '# nox-tiers\r\nSOURCE = "{}"\r\n'),
        ("scripts/validate.sh", "# nox-tiers\nSOURCE='{}'\n"),
        ("pyproject.toml", '[dependency-groups]\ndev = ["six", "{}"]\n'),
    ],
)
def test_every_pin_of_nox_tiers_must_be_the_same(repository, file, text):
    project = installing(repository, URL)
    repository.commit({file: text.format(f"nox-tiers @ {URL}"), "scripts/own.sh": "SOURCE=src"})
    assert list(install.disagreeing_pins(project)) == []
    repository.commit({file: text.format(f"nox-tiers @ {URL}def")})
    (problem,) = install.disagreeing_pins(project)
    assert problem.startswith(f"{file} installs nox-tiers from `nox-tiers @ {URL}def`")
