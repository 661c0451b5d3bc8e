import pytest
from support.github import prepare, serving

from nox_tiers.testing.fixtures import scenario  # noqa: F401
from nox_tiers.testing.github import GitHub


@pytest.fixture
def service(tmp_path, cache):
    config = '[github.repo."acme/gone"]\nexists = false'
    with serving(prepare(tmp_path, config, cache), tmp_path / "run") as running:
        yield running


@pytest.fixture
def github(service):
    return GitHub(f"http://{service.address}")


@pytest.fixture
def tool(github):
    return github.add("acme/tool", {"README.md": "Hello\n", "docs/a b.md": "Text\n"})
