import pytest
from support.repository import Repository


@pytest.fixture
def repository(tmp_path, monkeypatch):
    for name in ("GITHUB_ACTIONS", "TIERS_JOBS"):
        monkeypatch.delenv(name, raising=False)
    return Repository(tmp_path / "project")
