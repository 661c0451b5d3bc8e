import pytest
from support.project import posix_only

from nox_tiers.inputs.scan import TooManyFilesError, scan


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_only_git_our_own_folders_and_tool_caches_are_left_out(tmp_path):
    make(tmp_path, ".git/HEAD", ".tiers/t/log", "cache/x", "a/__pycache__/b.pyc", ".venv/x", "a/b")
    assert scan(tmp_path, tmp_path / "cache", 100).keys() == {
        "a",
        "a/b",
        ".venv",
        ".venv/x",
        "cache",
    }


@posix_only
def test_links_are_followed_out_of_the_project_but_never_in_circles(tmp_path):
    make(tmp_path, "project/a", "data/b")
    root = tmp_path / "project"
    for name, target in {"out": "../data", "up": "..", "here": ".", "dead": "none"}.items():
        (root / name).symlink_to(target)
    (tmp_path / "data/back").symlink_to(root)
    found = scan(root, tmp_path / "cache", 100)
    assert found.keys() == {"a", "out", "out/b", "out/back", "up", "here", "dead"}


def test_it_gives_up_past_its_limit(tmp_path):
    make(tmp_path, "a", "b", "c")
    with pytest.raises(TooManyFilesError):
        scan(tmp_path, tmp_path / "cache", 2)
