import subprocess
from pathlib import Path

import msgspec
import pytest
from support.plans import plan_of
from support.project import linux_only

from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.prepare import Prepared
from nox_tiers.sandbox.layout import layout_of
from nox_tiers.sandbox.variables import places_of
from nox_tiers.sandbox.workspace import Folders

pytestmark = linux_only


@pytest.fixture
def layout(tmp_path, cache):
    def make(root="project", junit=None, **keys):
        for name in (root, "run", "cache/scratch", "cache/bytecode"):
            (tmp_path / name).mkdir(parents=True, exist_ok=True)
        plan = msgspec.structs.replace(plan_of(**keys), root=tmp_path / root)
        settings = msgspec.structs.replace(plan.settings, junit=junit)
        plan = msgspec.structs.replace(plan, variant=plan.variant._replace(settings=settings))
        prepared = Prepared(
            tree=Tree(plan.root, cache, []),
            tools=[],
            environment=None,
            binary=None,
            runtimes={},
            scratch=tmp_path / "cache/scratch",
            bytecode=tmp_path / "cache/bytecode",
        )
        folders = Folders(tmp_path / "run")
        return layout_of(plan, prepared, folders, places_of(plan, prepared, folders))

    return make


def below(folder, paths):
    return {str(Path(path).relative_to(folder)) for path in paths if path.startswith(str(folder))}


OWN = {"project", "run", "cache/scratch", "cache/bytecode"}


def test_by_default_only_the_runs_own_places_are_writable(layout, tmp_path):
    made = layout()
    assert below(tmp_path, made.writable) == OWN
    assert below(tmp_path, made.protected) == {"cache"}


def test_opting_out_leaves_the_host_writable_and_makes_no_folder(layout, tmp_path):
    assert layout(read_only_host=False, writable=["../new"]).writable is None
    assert not (tmp_path / "new").exists()


def test_a_writable_path_is_made_and_named_without_links(layout, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    made = layout(writable=["~/state", "../link", "{project}/../new"])
    assert below(tmp_path, made.writable) - OWN == {"home/state", "real", "new"}


@pytest.mark.parametrize(
    ("junit", "opened"),
    [("../out/a.xml", {"out"}), ("../out/*/a.xml", {"out"}), ("../out", {"out"}), ("a.xml", set())],
)
def test_the_runner_can_write_its_junit(layout, tmp_path, junit, opened):
    made = layout(junit=junit)
    assert below(tmp_path, made.writable) - OWN == opened


def test_a_project_in_a_subfolder_can_write_its_repositorys_git_folder_alone(layout, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "all"], check=True)
    assert below(tmp_path, layout("all/part").writable) - OWN == {"all/part", "all/.git"}
