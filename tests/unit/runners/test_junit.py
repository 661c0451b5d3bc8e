"""The forms that JUnit takes. tests/e2e/test_runners.py has the real runners write them."""

import tracemalloc
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import pytest

from nox_tiers.runners.command import junit_files
from nox_tiers.runners.junit import read_junit
from nox_tiers.runners.junit_writer import join_junit

GO_FAILURE = '<failure message="Failed">=== RUN   T</failure>'


@pytest.fixture
def read(tmp_path):
    def read_text(cases, suite="", *, is_root=False, encoding="utf-8", **options):
        text = f"<testsuite {suite}>{cases}</testsuite>"
        file = tmp_path / "junit.xml"
        file.write_text(text if is_root else f"<testsuites>{text}</testsuites>", encoding)
        junit = read_junit([file], **options)
        assert junit.unreadable is None
        return junit.results

    return read_text


def states(results):
    return [(each.test, "flaky" if each.flaky else each.outcome) for each in results]


def cases(*insides, attributes='name="t"'):
    return "".join(f"<testcase {attributes}>{inside}</testcase>" for inside in insides)


@pytest.mark.parametrize(
    ("attributes", "inside", "state"),
    [
        ("", "", "passed"),
        ('status="run"', "<system-out>error</system-out>", "passed"),
        ("", "<flakyFailure/>", "flaky"),
        ("", "<flakyError/><skipped/>", "failed"),
        ("", "<failure/><rerunFailure/>", "failed"),
        ("", "<error/>", "failed"),
        ("", "<skipped/><error/>", "failed"),
        ('status="fail"', "", "failed"),
        ("", "<skipped/>", "skipped"),
        ("", '<skipped type="todo"/><failure/>', "skipped"),
        ('status="disabled"', "", "skipped"),
        ('status="notrun" result="suppressed"', "", "skipped"),
        ('status="run" result="skipped"', "", "skipped"),
    ],
)
def test_the_outcome(read, attributes, inside, state):
    found = read(cases(inside, attributes=f'classname="a" name="b" {attributes}'))

    assert states(found) == [("a.b", state)]


@pytest.mark.parametrize(
    ("kind", "message", "reason"),
    [
        ("pytest.skip", "\nno printer\nPlug it in.", "no printer"),
        ("pytest.skip", "--- not yet ---", "--- not yet ---"),
        ("pytest.xfail", "known", "xfail: known"),
        ("skipped", "true", "no reason given"),
        ("todo", "later", "todo: later"),
        ("", "=== RUN   T\n    a_test.go:4: looking\n    a_test.go:5: none\n--- SKIP: T\n", "none"),
        ("", "=== RUN   T/a\n    --- SKIP: T/a (0.00s)\n", "no reason given"),
    ],
)
def test_the_reason_for_a_skip(read, kind, message, reason):
    [result] = read(cases(f'<skipped type="{kind}" message={quoteattr(message)}/>'))

    assert (result.outcome, result.message) == ("skipped", reason)


def test_a_module_that_pytest_skipped_gives_its_own_reason(read):
    skipped = """<skipped message="collection skipped">('a.py', 2, 'Skipped: no GPU')</skipped>"""

    assert read(cases(skipped))[0].message == "no GPU"


@pytest.mark.parametrize(
    ("attributes", "outcome"),
    [
        ('name="test/a.test.js" file="/project/test/a.test.js"', "skipped"),
        ('name="reads index.js" file="/project/test/a.test.js"', "passed"),
        ('name="index.js"', "passed"),
    ],
)
def test_a_file_in_which_node_ran_no_test_is_not_a_pass(read, attributes, outcome):
    assert read(f'<testcase classname="test" {attributes}/>')[0].outcome == outcome


@pytest.mark.parametrize(
    ("suite", "insides", "expected"),
    [
        ("", [GO_FAILURE, ""], ["flaky"]),
        ("", [GO_FAILURE, GO_FAILURE], ["failed"]),
        ("", [GO_FAILURE, "<skipped/>"], ["failed"]),
        ('name="pytest" tests="1"', ["", ""], ["flaky"]),
        ('name="pytest" tests="1"', ["", "<skipped/>"], ["failed"]),
        ('name="pytest" tests="1"', ["<skipped/>", "<skipped/>"], ["skipped"]),
        ('name="pytest" tests="2"', ["<failure/>", "<error/>"], ["failed"]),
        ('name="any other"', ["<failure/>", ""], ["failed", "passed"]),
    ],
)
def test_a_repeated_name_is_a_retry_only_in_a_runners_own_spelling(read, suite, insides, expected):
    assert states(read(cases(*insides), suite)) == list(zip(["t", "t (2)"], expected, strict=False))


def test_gradles_retry_counts_only_if_gradle_passed(read):
    twice = cases("<failure/>", "", attributes='classname="K" name="t"')
    suite = 'name="K" hostname="ci"'

    assert states(read(twice, suite, is_root=True)) == [("K.t", "flaky")]
    assert read(twice, suite, is_root=True, runner_passed=False)[0].outcome == "failed"


def test_a_case_that_jest_leaves_out_of_its_total_is_a_todo(read):
    written = '<testcase name="ran" time="0.01"/><testcase name="todo" time="0"/>'

    assert states(read(written, 'tests="1"')) == [("ran", "passed"), ("todo", "skipped")]
    assert states(read(written, 'tests="2"')) == [("ran", "passed"), ("todo", "passed")]


@pytest.mark.parametrize(
    ("suite", "written"),
    [
        ("", '<testcase name=""><failure/></testcase>'),
        ("", "<testcase><failure/></testcase>"),
        ("", '<error message="no setup"/>'),
        ('errors="1"', ""),
        ('xmlns="urn:junit"', cases("<failure/>")),
        ("", f"<testsuite><testsuite>{cases('<failure/>')}</testsuite></testsuite>"),
        ("", cases(cases("<failure/>"))),
    ],
)
def test_no_failure_is_dropped(read, suite, written):
    assert [each.outcome for each in read(written, suite)].count("failed") == 1


def test_the_nameless_case_of_an_interrupted_pytest_is_no_test(read):
    assert read('<testcase time="0.000"/>') == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_changes_nothing(read, encoding):
    assert states(read('<testcase name="café"/>', encoding=encoding)) == [("café", "passed")]


def test_a_huge_log_keeps_both_ends_and_is_never_held_whole(tmp_path):
    log = f"first{'x' * 20_000_000}last"
    case = f'<testcase name="a"><failure message="no"/><system-out>{log}</system-out></testcase>'
    file = tmp_path / "junit.xml"
    file.write_text(f'<testsuite>{case}<testcase name="b"/><testcase name="cut')
    tracemalloc.start()
    try:
        (failed, passed), unreadable = read_junit([file])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000
    assert "incomplete or damaged: junit.xml" in unreadable
    assert (failed.outcome, failed.message, passed.outcome) == ("failed", "no", "passed")
    start, gap, end = failed.attempts[0].output.split("\n")
    assert (start[:6], end[-5:]) == ("firstx", "xlast")
    assert gap.startswith("[Shortened")


@pytest.mark.parametrize("pattern", ["[a]", "*/reports", "**/TEST-*.xml", "ROOT/*/reports/*.xml"])
def test_junit_may_be_a_folder_or_a_glob(tmp_path, pattern):
    folder = tmp_path / "[a]" / "reports"
    folder.mkdir(parents=True)
    for name in ("TEST-A.xml", "TEST-B.xml", "A.txt"):
        (folder / name).touch()

    found = junit_files(tmp_path, pattern.replace("ROOT", str(tmp_path)))

    assert found == [folder / "TEST-A.xml", folder / "TEST-B.xml"]


def test_joined_files_keep_every_suite_but_a_damaged_one(tmp_path):
    suite = f"<testsuite>{cases('<system-out>é &amp;</system-out>')}</testsuite>"
    texts = {"a": suite, "b": suite[:-5], "c": f"<testsuites>{suite}</testsuites>"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text, "utf-16")

    join_junit([tmp_path / name for name in texts], tmp_path / "all")

    outputs = ElementTree.parse(tmp_path / "all").findall("testsuite/testcase/system-out")
    assert [output.text for output in outputs] == ["é &", "é &"]
