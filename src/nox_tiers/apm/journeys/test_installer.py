"""The checkout's own installer, with the binary under test as GitHub's latest release."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from nox_tiers.apm.driver import Apm
from nox_tiers.system import platforms
from nox_tiers.system.files import sha256_of
from nox_tiers.testing import Scenario
from nox_tiers.testing.github import GitHub, GitHubRepository

pytestmark = [
    pytest.mark.requires_apm_binary,
    pytest.mark.installer,
    pytest.mark.offline,
    pytest.mark.xdist_group("installer"),  # each of these tests serves microsoft/apm
]

_SECONDS = 300
# apm updates only to a higher version, and a rehearsal's candidate may have the last release's.
_PREVIOUS_TAG = "v998.0.0"
_CANDIDATE_TAG = "v999.0.0"
_SCRIPT = "install.ps1" if platforms.WINDOWS else "install.sh"
# PowerShell trusts only the certificates in Windows's own store, which a run must not change.
_POWERSHELL = "$PSDefaultParameterValues['Invoke-*:SkipCertificateCheck'] = $true; ./install.ps1"


@pytest.fixture
def repository(github: GitHub, pytestconfig: pytest.Config) -> GitHubRepository:
    script = pytestconfig.invocation_params.dir / _SCRIPT
    return github.add("microsoft/apm", {_SCRIPT: script.read_bytes()})


@pytest.fixture(autouse=True)
def _user_path_restored() -> Iterator[None]:
    """install.ps1 adds its folder to the user's PATH, in the registry."""
    if sys.platform != "win32":
        yield
        return
    import winreg

    with winreg.OpenKey(winreg.HKEY_CURRENT_USER, "Environment", 0, winreg.KEY_ALL_ACCESS) as key:
        try:
            value, kind = winreg.QueryValueEx(key, "Path")
        except FileNotFoundError:
            value = ""
            kind = winreg.REG_EXPAND_SZ
        yield
        winreg.SetValueEx(key, "Path", 0, kind, value)


def _publish(repository: GitHubRepository, tag: str, apm: Apm) -> None:
    """Release a binary under the names that APM's releases use."""
    name = f"apm-{platforms.current().name}"
    folder = apm.scenario.root / tag
    binary = apm.binary.resolve()
    if (binary.parent / "_internal").is_dir():
        shutil.copytree(binary.parent, folder / name, symlinks=True)
    else:
        (folder / name).mkdir(parents=True)
        shutil.copy(binary, folder / name / f"apm{platforms.EXE}")
    form = "zip" if platforms.WINDOWS else "gztar"
    archive = Path(shutil.make_archive(str(folder / name), form, folder, name))
    checksum = f"{sha256_of(archive)}  {archive.name}\n"
    repository.release(tag, {archive.name: archive, f"{archive.name}.sha256": checksum})


def _install(scenario: Scenario, repository: GitHubRepository) -> Apm:
    folder = scenario.home / "programs"
    scenario.env["APM_INSTALL_DIR"] = str(folder / "bin")
    script = repository.git("show", f"HEAD:{_SCRIPT}") + "\n"
    if platforms.WINDOWS:
        scenario.write({_SCRIPT: script})
        options = ["-NoProfile", "-ExecutionPolicy", "Bypass"]
        scenario.run("pwsh", *options, "-Command", _POWERSHELL, timeout=_SECONDS)
        return Apm(scenario, folder / "current/apm.exe")
    scenario.run("sh", stdin=script, timeout=_SECONDS)  # as in `curl ... | sh`
    return Apm(scenario, folder / "bin/apm")


def test_the_installer_installs_the_latest_release(
    apm: Apm, scenario: Scenario, repository: GitHubRepository
) -> None:
    _publish(repository, _CANDIDATE_TAG, apm)

    installed = _install(scenario, repository)

    assert sha256_of(installed.binary) == sha256_of(apm.binary)
    assert installed("--version").stdout == apm("--version").stdout
    installed("init", "--yes", "--target", "copilot")
    assert "name:" in scenario.read("apm.yml")


if not platforms.WINDOWS:  # there apm starts a PowerShell that would not trust the service

    @pytest.mark.upgrade
    def test_the_last_release_updates_itself(
        apm: Apm, previous_apm: Apm, scenario: Scenario, repository: GitHubRepository
    ) -> None:
        _publish(repository, _PREVIOUS_TAG, previous_apm)
        installed = _install(scenario, repository)
        assert sha256_of(installed.binary) == sha256_of(previous_apm.binary)
        _publish(repository, _CANDIDATE_TAG, apm)

        installed("self-update", timeout=_SECONDS).expect(_CANDIDATE_TAG)

        assert sha256_of(installed.binary) == sha256_of(apm.binary)
        assert installed("--version").stdout == apm("--version").stdout
