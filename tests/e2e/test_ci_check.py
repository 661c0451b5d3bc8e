"""`tiers check` on a small project, with a real pytest behind it."""

import pytest

from nox_tiers.ci import selection
from nox_tiers.ci.check import check as check_in_process
from nox_tiers.config.load import load

FILES = {
    "pytest.ini": "[pytest]\ntestpaths = tests\nmarkers =\n  smoke\n  lifecycle\n  manual\n"
    "addopts = -m 'not manual'\n",
    "tests/test_app.py": "import pytest\n"
    "@pytest.mark.smoke\n@pytest.mark.lifecycle\ndef test_start(): pass\n"
    "@pytest.mark.lifecycle\ndef test_stop(): pass\n"
    "@pytest.mark.manual\ndef test_stop_by_hand(): pass\n",
}
TIER = '[tier.app]\npaths = ["tests"]\nci.on = ["push"]\n'
EVERY_TEST = TIER + 'markers = ""\n'
ALLOW_ALL = 'check.allow-unselected = ["tests"]\n'


@pytest.fixture
def check(project):
    for name, text in FILES.items():
        project.write(name, text)

    def run(config, code=0):
        project.config(config)
        return project.tiers("check", code=code)

    return run


def test_each_selection_is_collected_once(project, check, monkeypatch):
    output = check(EVERY_TEST + 'matrix.client = ["a", "b"]\n[tier.twin]\nbase = "app"')
    assert "twin(client='b') selects 3 tests." in output
    asked, collect = [], selection.collect
    monkeypatch.setattr(selection, "collect", lambda *given: asked.append(given) or collect(*given))
    assert check_in_process(load(project.root)) == 0
    assert [variant.settings.paths for _, variant in asked] == [["tests"], []]


def test_workflows_must_exist_once_the_project_says_where_to_install_from(project, check):
    assert "+        run: nox -s app" in check('ci.install = "."\n' + EVERY_TEST, code=1)
    project.tiers("workflows")
    assert "The check passed." in project.nox("-s", "check")


@pytest.mark.parametrize(
    ("markers", "message"),
    [("smoke and manual", "Tier app selects no test"), ("smoke or lifecylce", "lifecylce")],
)
def test_a_tier_with_a_wrong_expression_fails(check, markers, message):
    assert message in check(f'{ALLOW_ALL}{TIER}markers = "{markers}"', code=1)


def test_a_test_with_an_unregistered_marker_fails(project, check):
    project.write("tests/test_typo.py", "import pytest\n@pytest.mark.smoek\ndef test_a(): pass")
    assert "smoek" in check(EVERY_TEST, code=1)


def test_a_tier_must_cover_its_family(check):
    config = f'{ALLOW_ALL}check.covers.app = "lifecycle"\n{TIER}'
    output = check(config + 'markers = "smoke"', code=1)
    assert "leaves out 1 test:\n    tests/test_app.py::test_stop\n" in output
    check(config)


@pytest.mark.parametrize(
    ("entry", "code", "message"),
    [
        ('ap = "lifecycle"', 2, "Did you mean `app`?"),
        ('app = "lifecycle and"', 2, "is not a marker expression"),
        ('app = "lifecylce"', 1, "no test matches `lifecylce`"),
        ('app = "not (smoke or lifecycle) and manual"', 1, "leaves out 1 test"),
    ],
)
def test_covers_is_never_met_by_a_mistake(check, entry, code, message):
    assert message in check(f"{ALLOW_ALL}check.covers.{entry}\n{TIER}", code)


def test_tests_outside_ci_are_listed_wherever_they_are(project, check):
    project.write("extra/test_extra.py", "def test_extra(): pass")
    assert (
        "No tier in CI selects 2 tests:\n"
        "    extra/test_extra.py::test_extra\n"
        "    tests/test_app.py::test_stop_by_hand\n"
    ) in check(TIER + '[tier.local]\npaths = ["extra"]\n', code=1)


@pytest.mark.parametrize(
    ("allowance", "code"),
    [
        ("manual", 0),
        ("tests/test_app.py", 0),
        ("*::test_*_by_hand", 0),
        ("tests/test_app.py::test_stop", 1),
    ],
)
def test_an_unselected_test_can_be_allowed_by_marker_or_name(check, allowance, code):
    output = check(f'check.allow-unselected = ["{allowance}"]\n{TIER}', code)
    assert ("keeps 1 test out of CI" in output) == (code == 0)
