import pytest
from support.project import PYTHON

pytestmark = pytest.mark.long


@pytest.fixture
def matrix(project):
    def declare(rows):
        script = "import sys; print('row', sys.argv[1]); exit(sys.argv[1] == 'bad')"
        command = f'[{PYTHON}, "-c", "{script}", "{{matrix.pm}}"]'
        project.config(f"[tier.t]\ncommand = {command}\n[tier.t.matrix.pm]\n{rows}")
        return project

    return declare


ABSENT = 'absent = { optional = true, tools = ["no-such-tool"] }\n'


def test_each_row_is_a_session_with_evidence_of_its_own(matrix):
    project = matrix("npm = {}\npnpm = {}")
    assert "t(pm='pnpm')" in project.nox("-l")
    assert "row pnpm" in project.nox("-s", "t(pm='pnpm')")
    assert project.report(row="pnpm")["row"] == {"pm": "pnpm"}
    assert not (project.root / ".tiers/t/npm").exists()
    assert "Did you mean `npm`?" in project.tiers("run", "t", "--row", "pm=npn", code=2)


def test_one_failing_row_does_not_hide_the_rest(matrix):
    project = matrix("bad = {}\ngood = {}")
    table = project.tiers("run", "t", code=1).partition("\nTier ")[2].splitlines()[1:]
    assert [line.split()[:2] for line in table] == [
        ["t(pm='bad')", "failed"],
        ["t(pm='good')", "passed"],
    ]


@pytest.mark.parametrize("command", ["tiers run t", "nox -s t", "nox -j 2 -s t"])
def test_an_optional_row_without_its_tool_is_shown_as_not_run(matrix, command):
    project = matrix(ABSENT + "good = {}")
    assert "not run" in project.run(*command.split()).stdout
    assert project.report(row="absent")["status"] == "not-run"


@pytest.mark.parametrize(
    ("rows", "command", "code"),
    [
        (ABSENT + "good = {}", "tiers run t --strict", 3),
        (ABSENT + "good = {}", "tiers run t --row pm=absent", 3),
        (ABSENT + "good = {}", "nox -s t(pm='absent')", 1),
        (ABSENT + "good = {}", "nox -k absent", 1),
        (ABSENT, "tiers run t", 3),
        (ABSENT, "nox -s t", 1),
        ('absent.tools = ["no-such-tool"]\ngood = {}', "tiers run t", 3),
    ],
    ids=["strict", "named", "named in nox", "keyword", "alone", "alone in nox", "not optional"],
)
def test_when_a_row_that_cannot_run_is_an_error(matrix, rows, command, code):
    project = matrix(rows)
    assert "no-such-tool" in project.run(*command.split(), code=code).stdout
    assert project.report(row="absent")["status"] == "error"


def test_a_row_for_another_platform_is_left_out_even_when_strict(matrix):
    from nox_tiers.system.platforms import current

    project = matrix(
        f'far.platforms = ["{"linux" if current().os != "linux" else "windows"}"]\ngood = {{}}'
    )
    project.tiers("run", "t", "--strict")
    assert project.report(row="far")["status"] == "not-run"
    assert "does not run on" in project.tiers("run", "t", "--row", "pm=far", code=3)


def test_a_session_and_a_row_that_disagree_are_not_green(matrix):
    output = matrix("a = {}\nb = {}").nox("-s", "t(pm='a')", "--", "--row", "pm=b", code=1)
    assert "--row does not match" in output


def test_keys_that_mean_something_to_nox_still_choose_their_row(project):
    project.script_tier("", 'matrix = { python = ["a", "b"], session = ["x"] }')
    project.nox("-s", 't(python="b",session="x")')
    assert [path.name for path in project.root.glob(".tiers/t/*")] == ["b,x"]
