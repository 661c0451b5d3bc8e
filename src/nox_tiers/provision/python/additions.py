"""What nox-tiers puts into an environment beside the project's own packages."""

import shutil
from pathlib import Path

from nox_tiers.provision.python.distributions import site_packages, versions_in
from nox_tiers.system.files import digest_of, sha256_of, walk
from nox_tiers.system.package import FOLDER, INSIDE, VERSION
from nox_tiers.system.platforms import WINDOWS

PROBE = "nox_tiers_probe.plugin"  # our pytest plugin, as a tier's environment imports it
KIT_NEEDS = ["psutil", "filelock", "ruamel.yaml"]
if WINDOWS:
    KIT_NEEDS += ["pywin32", "distlib"]
_PROBE = INSIDE / "probe"
OBSERVER = INSIDE / "observer"
_NO_BYTECODE = shutil.ignore_patterns("__pycache__")


def digest_of_additions(*, kit: bool) -> str:
    digests = []
    folders = [FOLDER] if kit else [_PROBE, OBSERVER]
    for folder in folders:
        files = walk(folder, ["__pycache__"])
        digests.append({name: sha256_of(entry.path) for name, entry in files})
    return digest_of(digests)


def copy_observer(folder: Path) -> None:
    target = folder / "nox_tiers_observer"
    shutil.copytree(OBSERVER, target, ignore=_NO_BYTECODE, dirs_exist_ok=True)


def copy_additions(folder: Path, *, kit: bool) -> None:
    site = site_packages(folder)
    shutil.copytree(_PROBE, site / "nox_tiers_probe", ignore=_NO_BYTECODE, dirs_exist_ok=True)
    copy_observer(site)
    # Its name sorts first: pathlib keeps the `os.stat` that it finds, and other hooks import it.
    for hook in OBSERVER.glob("*.pth"):
        shutil.copy(hook, site)
    if kit and "nox-tiers" not in versions_in(folder):
        # A copy of the running nox-tiers: it is on no index, and its source may be gone.
        shutil.copytree(FOLDER, site / "nox_tiers", ignore=_NO_BYTECODE)
        info = site / f"nox_tiers-{VERSION}.dist-info"
        info.mkdir()
        metadata = f"Metadata-Version: 2.1\nName: nox-tiers\nVersion: {VERSION}\n"
        (info / "METADATA").write_text(metadata, encoding="utf-8")
