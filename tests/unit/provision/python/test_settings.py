"""What is read before uv is started: pip's settings, requirement lines and the Python to use."""

import os
import platform

import pytest

from nox_tiers.cache.store import Cache
from nox_tiers.config.schema.python import Python
from nox_tiers.provision.python.interpreter import is_version, python_request
from nox_tiers.provision.python.pip_settings import translated
from nox_tiers.provision.python.project import on_disk
from nox_tiers.system.errors import PrerequisiteError, UsageError


@pytest.fixture
def pip_conf(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    text = "[global]\r\nindex_url = https://a.test\r\nextra-index-url =\r\n https://b.test\r\n"
    text += f" https://c.test/%40\r\n[install]\r\nfind-links = {tmp_path / 'missing'}\r\n"
    (tmp_path / "pip.conf").write_bytes(text.encode("utf-8-sig"))
    return tmp_path / "pip.conf"


def test_pip_conf_reaches_uv_and_a_variable_wins_over_it(pip_conf):
    found = translated({}, {})
    assert found["UV_DEFAULT_INDEX"] == "https://a.test"
    assert found["UV_EXTRA_INDEX_URL"] == "https://b.test https://c.test/%40"
    assert "UV_FIND_LINKS" not in found
    assert (
        translated({"PIP_INDEX_URL": "https://d.test"}, {})["UV_DEFAULT_INDEX"] == "https://d.test"
    )


def test_an_index_that_was_given_to_uv_wins_over_pip_conf(pip_conf):
    assert translated({"UV_INDEX": "https://u.test"}, {}) == {}
    assert translated({}, {"index": [{"url": "https://u.test"}]}) == {}
    assert translated({}, {"index": [{"url": "https://u.test", "explicit": True}]}) != {}


def test_a_broken_pip_conf_is_named_and_not_quoted(pip_conf):
    pip_conf.write_text("index-url = https://me:hunter2@a.test")
    with pytest.raises(UsageError, match=r"pip\.conf cannot be read") as error:
        translated({}, {})
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirement_lines_lead_to_files_and_folders(tmp_path, encoding):
    for name in ("in", "a", "b c", "six"):
        (tmp_path / name).mkdir()
    lines = ["-cpins.txt  # why", "-e ./a[test]", f"b @ {(tmp_path / 'b c').as_uri()}", "six"]
    (tmp_path / "in" / "dev.txt").write_bytes("\r\n".join(lines).encode(encoding))
    (tmp_path / "in" / "pins.txt").write_text("--requirement=dev.txt")
    assert on_disk(tmp_path, ["-r in/dev.txt"]) == (
        [tmp_path / "in" / "dev.txt", tmp_path / "in" / "pins.txt"],
        [tmp_path / "a", tmp_path / "b c"],
    )


@pytest.mark.parametrize(
    ("declared", "pinned", "required", "request_"),
    [
        ("3.10", "3.9", ">=3.8", "3.10"),
        (None, "\ufeff# ours\r\n3.9\r\n3.10\r\n", ">=3.9.2", "3.9"),
        (None, "system", "<3.10", "<3.10"),
        (None, "3.14t", ">=3.10", "3.14t"),
        (None, "pypy3.10-7.3.17", ">=3.10", "pypy3.10-7.3.17"),
        (None, "", f">={platform.python_version()}", None),
    ],
)
def test_the_python_follows_the_config_then_the_pin_then_the_range(
    tmp_path, declared, pinned, required, request_
):
    (tmp_path / ".python-version").write_bytes(pinned.encode())
    (tmp_path / "pyproject.toml").write_text(f'project.requires-python = "{required}"')
    with Cache() as cache:
        assert python_request(tmp_path, Python(version=declared), cache.remember) == request_


def test_a_pin_that_requires_python_rules_out_is_an_error(tmp_path):
    (tmp_path / ".python-version").write_text("3.9")
    (tmp_path / "pyproject.toml").write_text('project.requires-python = ">=3.10"')
    with pytest.raises(PrerequisiteError, match="Change one of them"):
        python_request(tmp_path, Python())


@pytest.mark.parametrize(
    ("version", "met", "unmet"),
    [
        (
            "3.12.1",
            ["3", "3.12", "cpython@3.12.1", ">=3.9"],
            ["3.1", "3.12.10", "3.12t", "pypy3.12"],
        ),
        ("3.14.0t", ["3.14t", "3.14+freethreaded", ">=3.14"], ["3.14", "3.13t"]),
        ("pypy3.10.14", ["pypy3.10", "pypy@3.10", "pypy-3.10", "<3.11"], ["3.10", "pypy3.11"]),
        ("3.15.0a2", ["3.15", "3.15.0a2", ">=3.15"], ["3.15.0a1"]),
    ],
)
def test_a_request_tells_kinds_of_python_apart(version, met, unmet):
    assert [each for each in (*met, *unmet) if is_version(version, each)] == met
