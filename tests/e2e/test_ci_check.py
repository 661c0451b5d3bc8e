"""`tiers check` on a small project, with a real pytest behind it."""

import json
import subprocess

import pytest

from nox_tiers.ci.collect import collect_tier
from nox_tiers.ci.inventory import Inventory
from nox_tiers.config.load import load

pytestmark = pytest.mark.long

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


def test_tiers_of_one_environment_share_a_collection(project, check):
    project.write("conftest.py", "with open('collections', 'a') as file: file.write('x')")
    smoke = (
        '[tier.smoke]\npaths = ["tests/test_app.py"]\nmarkers = "smoke"\nargs = ["--tb=short"]\n'
    )
    output = check(f'{EVERY_TEST}matrix.client = ["a", "b"]\n[tier.twin]\nbase = "app"\n{smoke}')
    assert "twin(client='b') selects 3 tests." in output
    assert "smoke selects 1 test." in output
    assert (project.root / "collections").read_text() == "x"


@pytest.mark.slow
def test_a_shared_collection_gives_what_each_tiers_own_pytest_selects(project, check):
    marks_all = "def pytest_collection_modifyitems(items):\n for i in items: i.add_marker('smoke')"
    project.write("tests/marking/conftest.py", marks_all)
    project.write("tests/marking/test_marked.py", "def test_marked(): pass")
    project.write("tests/plain/test_plain.py", "def test_plain(): pass")
    project.write("tests/plain/odd_name.py", "def test_odd(): pass")
    project.write("tests/test_env.py", "import os\nif os.getenv('MORE'):\n def test_more(): pass")
    project.write("tests/own/pytest.ini", "[pytest]\npython_functions = check_*")
    project.write("tests/own/test_own.py", "def check_a(): pass\ndef test_b(): pass")
    project.config("""
        tier.marked = { paths = ["tests"], markers = "smoke" }
        tier.unmarked = { paths = ["tests/plain", "tests/test_app.py"], markers = "not smoke" }
        tier.ignoring = { paths = ["tests"], markers = "smoke", args = ["--ignore=tests/marking"] }
        tier.one = { paths = ["tests/test_app.py::test_stop", "{project}/tests/plain/"] }
        tier.odd = { paths = ["tests/plain/odd_name.py"] }
        tier.variable = { paths = ["tests"], env.MORE = "1" }
        tier.keyword = { paths = ["tests"], args = ["-k", "stop"] }
        tier.settings = { paths = ["tests/own"] }
        """)
    loaded = load(project.root)
    inventory = Inventory(loaded)
    for (variant,) in loaded.variants.values():
        assert inventory.selected_by(variant) == collect_tier(loaded, variant), variant.tier


@pytest.mark.parametrize(
    "text",
    ["import pear", pytest.param("raise SystemExit", marks=pytest.mark.slow)],
)
def test_a_sub_project_that_cannot_be_imported_is_named_or_allowed(project, check, text):
    project.write("pytest.ini", FILES["pytest.ini"].replace("testpaths = tests", ""))
    project.write("packages/pear/tests/test_pear.py", text)
    assert "packages/pear/tests/test_pear.py" in check(EVERY_TEST, code=1)
    check(f'check.allow-unselected = ["packages"]\n{EVERY_TEST}')


@pytest.mark.slow
def test_folders_that_can_only_be_collected_apart_pass(project, check):
    project.write("more/test_app.py", "def test_more(): pass")
    assert "more/test_app.py::test_more" in check(f'{EVERY_TEST}[tier.b]\npaths = ["more"]', code=1)
    check(f'{EVERY_TEST}[tier.b]\npaths = ["more"]\nci.on = ["push"]')


def test_workflows_must_exist_once_the_project_says_where_to_install_from(project, check):
    assert "+        run: exec nox -s app" in check('ci.install = "."\n' + EVERY_TEST, code=1)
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


def test_json_has_the_problems_and_what_each_tier_selects(project, check):
    project.config(TIER)
    done = project.run("tiers", "check", "--json", code=1, stderr=subprocess.DEVNULL)
    answer = json.loads(done.stdout)
    assert answer["selected"] == {"app": 2}
    assert "test_stop_by_hand" in answer["problems"][0]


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
