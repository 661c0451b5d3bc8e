"""Listing a runtime's releases, and narrowing them down."""

import math

import pytest
from packaging.version import Version

from nox_tiers.cache.store import Cache
from nox_tiers.commands.bisect import narrow
from nox_tiers.config.schema.runtime import Runtime
from nox_tiers.provision.runtimes.versions import releases_between
from nox_tiers.system import platforms

VERSIONS = [f"1.{minor}" for minor in range(40)]


@pytest.mark.parametrize("source", [{"npm": "tool@{version}-{platform}"}, {"pypi": ["tool"]}])
def test_the_releases_between_two_are_in_order(registry, source):
    for version in ("1.10.0", "0.9.0", "1.0.0", "1.9.0", "1.9.1-rc.1", "2.0.0", "2.1.0"):
        registry.add_npm("tool", f"{version}-{platforms.current().npm}", {})
        registry.add_wheel("tool", str(Version(version)), "")
    registry.add_npm("tool", "1.5.0", {})  # not for this platform
    with Cache() as cache:
        found = releases_between("tool", Runtime(**source), Version("1"), Version("2"), None, cache)
    assert found == ["1.9.0", "1.10.0"]


def test_each_first_bad_version_is_found_in_few_runs():
    for first_bad in range(1, len(VERSIONS)):
        tried = []

        def passes(version, first_bad=first_bad, tried=tried):
            tried.append(version)
            return VERSIONS.index(version) < first_bad

        assert narrow(VERSIONS, passes) == (VERSIONS[first_bad - 1], [], VERSIONS[first_bad])
        assert len(tried) <= math.ceil(math.log2(len(VERSIONS)))


def test_a_version_that_cannot_be_installed_is_named_only_at_the_boundary():
    def passes(version):
        return None if version in ("1.20", "1.6", "1.7") else VERSIONS.index(version) < 7

    assert narrow(VERSIONS, passes) == ("1.5", ["1.6", "1.7"], "1.8")
