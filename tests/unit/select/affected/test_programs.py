"""What is assumed of a program that keeps no log."""

import pytest

from nox_tiers.select.affected.programs import Places, assumed


@pytest.mark.parametrize(
    ("command", "where", "expected"),
    [
        ("git commit", "elsewhere", []),
        ("git status", "project", ["unseen . git"]),
        ("git rev-parse HEAD", "project", ["commit"]),
        ("git -C ../elsewhere status", "project", []),
        ("git -C ../project status", "elsewhere", ["unseen . git"]),
        ("ruff check src", "project", ["beneath src", "unseen . ruff"]),
        ("ruff --version", "project", []),
        ("cat ../project/src/*.py", "elsewhere", ["beneath src", "unseen . cat"]),
        ("sh -c true", "elsewhere", ["unseen . sh"]),
    ],
)
def test_it_may_read_what_it_is_pointed_at(tmp_path, command, where, expected):
    root, launchers = tmp_path / "project", tmp_path / "bin"
    (root / "src").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    program, *arguments = command.split()
    words = [str(launchers / program), *arguments]
    found = assumed(Places(root, [root], [], launchers), words, str(tmp_path / where), set())
    assert [" ".join(each).strip() for each in found] == ["binary", *expected]
