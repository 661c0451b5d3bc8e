import pytest

from nox_tiers.apm.packages import instruction, prompt, skill

pytest_plugins = ["nox_tiers.apm.plugin"]


@pytest.fixture
def style(packages):
    """A published package with one primitive of each kind."""
    sources = instruction("style", "Indent with tabs.") | prompt("review", "Review the change.")
    return packages.publish("acme/style", sources | skill("lint", "Run the linter."))


@pytest.fixture
def installed(apm, packages, style):
    """`style`, installed into a project for Copilot."""
    packages.project(style)
    apm("install")
    assert apm.lock()["acme/style"].commit == style.origin.head
    return style
