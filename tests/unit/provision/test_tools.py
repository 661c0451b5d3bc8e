import socket

import pytest
from support.project import posix_only

from nox_tiers.provision.tools import find_tool, version_of
from nox_tiers.system.errors import PrerequisiteError

pytestmark = posix_only


@pytest.mark.parametrize("folder", ["apps", "shims"])
def test_a_tool_that_cannot_be_opened_is_found(tmp_path, monkeypatch, folder):
    """A socket passes `which`, `stat` and `access` as an alias of Windows' Store does."""
    (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / folder)
    monkeypatch.setenv("PATH", str(tmp_path / folder))
    with socket.socket(socket.AF_UNIX) as alias:
        alias.bind("pwsh")
    (tmp_path / folder / "pwsh").chmod(0o755)

    assert find_tool("pwsh", tmp_path).path == tmp_path / folder / "pwsh"
    with pytest.raises(PrerequisiteError, match="a version that it does not tell"):
        find_tool("pwsh>=7", tmp_path)


def test_the_word_version_is_tried_only_where_a_version_is_required(tmp_path, monkeypatch):
    (tmp_path / "go").write_text('#!/bin/sh\n[ "$1" = version ] && echo "go version go1.22.3"\n')
    (tmp_path / "go").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    assert version_of(find_tool("go>=1.22", tmp_path)) == ""
    with pytest.raises(PrerequisiteError, match=r"is version 1\.22\.3"):
        find_tool("go>=1.23", tmp_path)
