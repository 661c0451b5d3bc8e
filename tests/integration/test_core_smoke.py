"""The quickest proof that a build of apm is whole."""

from importlib.metadata import version

import pytest

from nox_tiers.apm.packages import HOST

pytestmark = [pytest.mark.requires_apm_binary, pytest.mark.requires_e2e_mode]


def test_it_reports_the_version_that_it_was_built_from(apm):
    assert version("apm-cli") in apm("--version").stdout.split()


def test_help_lists_the_commands(apm):
    first_words = {line.split()[0] for line in apm("--help").stdout.splitlines() if line.strip()}

    assert first_words >= {"audit", "compile", "init", "install", "pack", "run"}


def test_init_install_and_compile(apm, scenario, style):
    apm("init", "--yes", "--target", "codex")
    apm("install", f"{HOST}/acme/style")
    apm("compile")

    assert apm.lock()["acme/style"].commit == style.origin.head
    assert "Indent with tabs." in scenario.read("AGENTS.md")
