import os

import pytest

from nox_tiers.testing import Snapshot, write_tree


def test_a_diff_names_each_kind_of_change(tmp_path):
    write_tree(tmp_path, {"same": "x", "gone": "x", "text": "a\nb\n", "blob": b"\0", "eol": "a\n"})
    before = Snapshot(tmp_path)
    write_tree(
        tmp_path, {"gone": None, "new/é": "", "text": "a\nc\n", "blob": b"\0\1", "eol": "a\r\n"}
    )

    lines = [line.strip() for line in before.diff(Snapshot(tmp_path)).splitlines()]

    assert [line for line in lines if line and not line.startswith("@@")] == [
        *("changed blob", "binary, from 1 to 2 bytes"),
        *("changed eol", "-a", "+a\\r"),
        *("removed file gone", "added folder new", "added file new/é"),
        *("changed text", "a", "-b", "+c"),
    ]


def test_times_and_skipped_names_do_not_count(tmp_path):
    write_tree(tmp_path, {"a/file": "x"})
    before = Snapshot(tmp_path, skip=[".git"])
    write_tree(tmp_path, {"a/file": "x", "a/.git/index": "y"})

    assert Snapshot(tmp_path, skip=[".git"]) == before
    assert Snapshot(tmp_path) != before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes, links and pipes")
def test_modes_count_and_links_and_pipes_are_not_opened(tmp_path):
    write_tree(tmp_path, {"tool": "x"})
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    before = Snapshot(tmp_path)
    (tmp_path / "tool").chmod(0o755)

    assert before.files == {"tool", "loop", "pipe"}
    assert before.diff(Snapshot(tmp_path)) == "changed tool: file became executable"
