"""Following shell commands to the one that runs the tests."""

import os

import pytest

from nox_tiers.cache.store import Cache
from nox_tiers.init.commands import Follower
from nox_tiers.provision.python.packaging_tools import PackagingTools

PYPROJECT = """
project = { name = "plum", optional-dependencies = { a = [], b = [] } }
dependency-groups = { dev = [], test = [] }
build-system.requires = []
tool.pdm.scripts.check = "pytest -x {args}"
"""


@pytest.fixture
def follower(tmp_path):
    root = tmp_path / "project"
    root.mkdir()
    (root / "pyproject.toml").write_text(PYPROJECT)
    (root / "dev.txt").touch()
    (root / "test.sh").write_bytes(b'set -e\r\n# pytest no\r\n${PREFIX}pytest tests "$@"\r\n')
    return Follower(PackagingTools(root, tmp_path, os.environ, Cache()), "3.12")


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("pytest -k 'a or b' \\\n  tests 2>&1 | tee log", "pytest -k 'a or b' tests"),
        ("uv run --frozen --with six -- pytest -q  # quietly", "pytest -q"),
        ("uv run -m pytest", "python -m pytest"),
        ("poetry run coverage run --source plum -m pytest", "python -m pytest"),
        ("if true; then python3 -m unittest -v; fi", "python -m unittest -v"),
        ("bash test.sh -x", "pytest tests -x"),
        ("pdm run check tests", "pytest -x tests"),
        ("python -m plum.tests.runner .", "python -m plum.tests.runner ."),
        ("python manage.py test", "python manage.py test"),
    ],
)
def test_it_finds_the_command_behind_its_wrappers(follower, script, line):
    follower.follow(script)
    assert [found.line for found in follower.found] == [line]


@pytest.mark.parametrize(
    ("script", "python"),
    [
        (
            'pip install -U pip ".[a,b]" -r dev.txt six',
            {"extras": ["a", "b"], "deps": ["-r dev.txt", "six"]},
        ),
        ("uv sync --all-extras --group test", {"extras": ["a", "b"], "groups": ["test", "dev"]}),
        ("uv sync --no-dev --resolution lowest", {"env": {"UV_RESOLUTION": "lowest"}}),
        ("UV_PRERELEASE=allow uv pip install -e .", {"env": {"UV_PRERELEASE": "allow"}}),
        ("poetry install -E a --without dev", {"extras": ["a"], "groups": ["test"]}),
    ],
)
def test_it_carries_over_what_is_installed(follower, script, python):
    follower.follow(f"{script}\npytest")
    assert follower.found[0].python == python


def test_it_carries_over_variables_in_their_scope(follower):
    follower.follow("export A=1\nB=2 true\nC=$A python -W error -m pytest", {"D": "4"})
    assert follower.found[0].variables == {"A": "1", "C": "1", "D": "4", "PYTHONWARNINGS": "error"}


@pytest.mark.parametrize("script", ["nox -s tests", "cd sub && pytest", "python scripts/make test"])
def test_what_it_cannot_follow_is_named(follower, script):
    follower.follow(script)
    assert (follower.found, follower.commands) == ([], [script])


def test_an_argument_that_it_cannot_know_is_named(follower):
    follower.follow("pytest $FLAGS")
    assert follower.settings == ["a variable's value in `pytest $FLAGS`"]
