"""Where the packages of a project's tests are looked for first."""

import pytest

from nox_tiers.init.packages import candidates

GROUPS = "dependency-groups = { dev = [], docs = [], tests = [] }"
TOX = {"tox.ini": "[testenv]\ndeps = six"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": GROUPS, "uv.lock": "", **TOX}, {"groups": ["dev", "tests"]}),
        (
            {"pyproject.toml": "project.optional-dependencies = { dev = [], testing = [] }"},
            {"extras": ["testing"]},
        ),
        ({"pyproject.toml": "[tool.poetry.group.dev.dependencies]"}, {"groups": ["dev"]}),
        ({"pyproject.toml": "tool.pdm.dev-dependencies.test = []"}, {"groups": ["test"]}),
        (TOX, {"tox": "py"}),
        ({"tox.ini": "[flake8]"}, {}),
        ({"hatch.toml": "[envs.default]\n[envs.hatch-test]"}, {"hatch": "hatch-test"}),
        (
            dict.fromkeys(
                ["requirements.txt", "requirements-docs.txt", "docs/requirements.txt"], ""
            )
            | {"requirements/test.txt": "", "dev-requirements.txt": ""},
            {"deps": ["-r requirements.txt", "-r requirements/test.txt"]},
        ),
    ],
)
def test_the_first_candidate_is_what_the_project_itself_tests_with(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert candidates(tmp_path, files)[0] == expected
