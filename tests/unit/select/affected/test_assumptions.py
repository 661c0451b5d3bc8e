"""What is assumed of a program that keeps no journal."""

import os

import pytest

from nox_tiers.inside.probe.footprint.journal import Places
from nox_tiers.inside.probe.footprint.programs import assumptions


@pytest.mark.parametrize(
    ("command", "where", "expected"),
    [
        ("git version", "project", []),
        ("git commit", "elsewhere", ["unseen data git"]),
        ("git status", "project", ["unseen project git"]),
        ("git rev-parse HEAD", "project", ["commit", "unseen data git"]),
        ("git -C ../elsewhere status", "project", ["unseen data git"]),
        ("git -C ../project status", "elsewhere", ["unseen project git"]),
        ("ruff check src", "project", ["beneath src", "unseen project ruff"]),
        ("cat ../project/src/*.py", "elsewhere", ["beneath src", "unseen project cat"]),
        ("sh -c true", "elsewhere", ["unseen project sh"]),
        ("app --version", "elsewhere", ["binary"]),
    ],
)
def test_it_may_read_what_it_is_pointed_at(tmp_path, command, where, expected):
    root, launchers = tmp_path / "project", tmp_path / "bin"
    (root / "src").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    settings = {"root": str(root), "areas": [f"{root}{os.sep}"], "outside": []}
    settings |= {"launchers": str(launchers), "binary": "bundle"}
    settings["aliases"] = {str(launchers / "app"): "bundle/app"}
    program, *arguments = command.split()
    argv = [str(launchers / program), *arguments]
    found = assumptions(Places(settings), argv, str(tmp_path / where), {}, works_there=True)
    assert [fact.replace("\t", " ") for fact in found] == expected
