"""After any ordinary edit, a warm run sees what a fresh checkout sees with an empty cache.

WARM_COLD_EDITS sets the number of edits to each project.
"""

import os
import random
import shutil
import sys

import pytest
from support import packages
from support.project import Project, posix_only
from support.seed import SEED
from uv import find_uv_bin

from nox_tiers.inputs import facts

EDITS = int(os.environ.get("WARM_COLD_EDITS", "2"))
SAMPLES = [
    packages.Setuptools,
    packages.Hatchling,
    packages.SetuptoolsScm,
    packages.Extension,
    packages.Workspace,
]


def with_backend(project, requirements):
    """Settings that use one compiled copy of the backend. uv's own would be compiled for each
    build, which is most of the time that an edit takes."""
    folder = project.root.parent / "backend"
    install = ["pip", "install", "-p", sys.executable, "--compile-bytecode", "--target", folder]
    project.run(find_uv_bin(), *install, *requirements)
    return f'python.env = {{ UV_NO_BUILD_ISOLATION = "1", PYTHONPATH = "{folder}" }}'


def seen_from_cold(project, folder):
    """It runs in a copy, or its build would repair the files that the warm run relies on."""
    twin = Project(folder / "project")
    twin.own_cache()
    try:
        shutil.copytree(project.root, twin.root, dirs_exist_ok=True)
        twin.git("clean", "-qfdX")
        return packages.seen(twin.tiers("run", "t"))
    finally:
        twin.close()
        shutil.rmtree(folder)


@pytest.mark.slow
@pytest.mark.law
@posix_only
@pytest.mark.parametrize("kind", SAMPLES, ids=lambda kind: kind.__name__)
def test_a_warm_run_equals_a_cold_one_after_each_edit(project, tmp_path, kind):
    project.own_cache()
    sample = kind(project, with_backend(project, kind.backend))
    chance = random.Random(f"{SEED} {kind.__name__}")
    project.tiers("run", "t")
    history = []
    for number in range(EDITS):
        history.append(chance.choice([edit for edit in sample.edits if [edit] != history[-1:]]))
        sample.apply(history[-1], chance)
        output = project.tiers("run", "t")
        assert packages.seen(output) == seen_from_cold(project, tmp_path / str(number)), history
        assert output.count("Reinstalling") <= 2, history  # its start and its end
        print(f"{kind.__name__} {number + 1}: {history[-1]}: the same")


@pytest.mark.slow
@posix_only
def test_a_backend_is_watched_also_inside_another_tiers_run(project, tmp_path):
    outer = facts.Log(tmp_path / "outer")
    outer.begin(run=tmp_path)  # its own observer ignores all that lies there
    env = {facts.VARIABLE: str(outer.folder)}
    sample = packages.Hatchling(project, with_backend(project, packages.Hatchling.backend))
    for version in ("1.0", "2.0", "3.0"):
        assert packages.seen(project.tiers("run", "t", env=env))["app"][0] == version
        sample.apply("version", None)


@pytest.mark.slow
@posix_only
def test_a_renamed_package_leaves_no_generated_module_behind(project):
    sample = packages.SetuptoolsScm(project)
    assert "import app._version" in packages.seen(project.tiers("run", "t"))
    sample.apply("rename", None)
    imported = {name for name in packages.seen(project.tiers("run", "t")) if "import" in name}
    assert imported == {"import core", "import core._version", "import dep"}
