import os
import shutil

import pytest
from support.registry import Registry


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """The only registry that there is, with an empty home and an empty cache."""
    for name in [name for name in os.environ if name.upper().startswith(("NPM_", "UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    (home := tmp_path / "home").mkdir()
    with Registry() as registry:
        places = {"HOME": str(home), "TIERS_CACHE_DIR": str(tmp_path / "the caché")}
        for name, value in (places | registry.env).items():
            monkeypatch.setenv(name, value)
        yield registry


@pytest.fixture
def node():
    return shutil.which("node") or pytest.fail("These tests need Node.js and npm on PATH.")
