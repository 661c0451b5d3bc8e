import itertools
import json
import shutil
from xml.etree import ElementTree

import pytest

from nox_tiers.ci.gate import gate, print_due
from nox_tiers.config.options import Shard
from nox_tiers.history.report import Report
from nox_tiers.provision.binary.locate import BinaryUsed
from nox_tiers.runners.outcome import Counts, Result, Results
from nox_tiers.system import console
from nox_tiers.system.errors import UsageError
from nox_tiers.system.records import write_record

LINUX = "linux-x86_64"
TIER = '[tier.unit]\npaths = ["tests"]\nci.platforms = ["linux-x86_64"]\n'
WHOLE = TIER + 'ci.on = ["push"]\n'
SHARDED = WHOLE + "ci.shards = 2\n"


class Evidence:
    """Writes runs as a tier does, each newer than the last, and judges them."""

    def __init__(self, repository, capsys):
        self.repository, self.capsys = repository, capsys
        self.folder = repository.root.parent / "reports"
        self.clock = itertools.count(10)

    def configure(self, config):
        self.project = self.repository.configure(config)

    def run(self, tests="abc", *, selection="abc", skipped="", lines=None, **fields):
        second = next(self.clock)
        folder = self.folder / f"artifact-{99 - second}" / "run"
        report = {"tier": "unit", "status": "passed", "platform": LINUX}
        report |= {"commit": self.repository.head, "started": f"2026-01-01T00:00:{second}Z"}
        report["counts"] = Counts(passed=len(tests) - len(skipped), skipped=len(skipped))
        write_record(folder / "report.json", Report(**report | fields))
        results = [Result(test, "skipped" if test in skipped else "passed") for test in tests]
        write_record(
            folder / "results.json",
            Results(selection=list(selection), assigned=list(tests), results=results),
        )
        cases = "".join(f'<testcase name="{test}"/>' for test in tests)
        suite = f'<testsuite name="pytest" tests="{len(tests)}">{cases}</testsuite>'
        (folder / "junit.xml").write_text(f"<testsuites>{suite}</testsuites>")
        if lines:
            missing = sorted({1, 2, 3, 4} - set(lines))
            files = {"app.py": {"executed_lines": lines, "missing_lines": missing}}
            (folder / "coverage.json").write_text(json.dumps({"files": files}))
        return folder

    def shards(self, first="ab", second="c", **fields):
        return self.run(first, shard=Shard(1, 2)), self.run(second, shard=Shard(2, 2), **fields)

    def judge(self, event="push", base=None):
        code = gate(self.project, event=event, reports=self.folder, base=base)
        self.output = " ".join("".join(self.capsys.readouterr()).split())
        return code

    def is_red(self, message, **options):
        assert self.judge(**options) == 1
        assert message in self.output


@pytest.fixture
def evidence(repository, capsys):
    return Evidence(repository, capsys)


def test_shards_that_add_up_pass_and_their_junit_is_merged(evidence):
    evidence.configure(SHARDED + "min-tests = 3")
    evidence.shards()
    assert evidence.judge() == 0
    assert "unit linux-x86_64 2/2 3 0 0 - passed" in evidence.output
    merged = ElementTree.parse(evidence.project.root / ".tiers/gate-push/junit.xml")
    assert [case.get("name") for case in merged.iter("testcase")] == ["a", "b", "c"]
    assert merged.getroot().get("tests") == "3"
    assert evidence.repository.git("status", "--porcelain") == ""


def test_an_empty_shard_is_fine(evidence):
    evidence.configure(SHARDED)
    evidence.shards("abc", "")
    assert evidence.judge() == 0


@pytest.mark.parametrize(
    ("second", "fields", "message"),
    [
        ("c", {"status": "failed"}, "shard 2/2 ended as failed"),
        ("c", {"status": "timed-out"}, "shard 2/2 ended as timed-out"),
        ("c", {"status": "not-run"}, "shard 2/2 ended as not-run"),
        ("c", {"counts": Counts(failed=1)}, "shard 2/2 ended as failed"),
        ("c", {"partial": True}, "shard 2/2 was partial"),
        ("c", {"commit": "0" * 40}, "from another commit"),
        ("c", {"commit": None}, "from another commit"),
        ("c", {"platform": "darwin-arm64"}, "shard 2/2 is missing"),
        ("c", {"tier": "other"}, "shard 2/2 is missing"),
        ("", {}, "run by no shard: c."),
        ("bc", {}, "run more than once: b."),
        ("cd", {}, "not selected by the tier: d."),
        ("c", {"selection": "bc"}, "did not select the same tests: a."),
    ],
)
def test_one_bad_shard_fails_the_gate(evidence, second, fields, message):
    evidence.configure(SHARDED)
    evidence.shards("ab", second, **fields)
    evidence.is_red(message)


def test_a_copy_of_one_shard_does_not_stand_for_another(evidence):
    evidence.configure(SHARDED)
    first, second = evidence.shards()
    shutil.copytree(first, second, dirs_exist_ok=True)
    evidence.is_red("shard 2/2 is missing")


def test_shards_of_different_splits_do_not_mix(evidence):
    evidence.configure(SHARDED)
    evidence.run("ab", shard=Shard(1, 2))
    evidence.run("c", shard=Shard(2, 3))
    evidence.is_red("shard 1/3 is missing")


@pytest.mark.parametrize("name", ["report.json", "results.json"])
def test_a_file_that_was_cut_short_fails_the_gate(evidence, name):
    evidence.configure(SHARDED)
    evidence.shards()
    (evidence.shards()[1] / name).write_text('{"schema": 1,')
    evidence.is_red(f"{name} cannot be read")


def test_a_report_that_a_test_left_in_its_evidence_is_not_ours(evidence):
    evidence.configure(WHOLE)
    (browser := evidence.run() / "browser").mkdir()
    (browser / "report.json").write_text("[]")
    assert evidence.judge() == 0


def test_the_newest_run_counts(evidence):
    evidence.configure(WHOLE)
    for status, code in [("failed", 1), ("passed", 0), ("error", 1)]:
        evidence.run(status=status)
        assert evidence.judge() == code


def test_an_older_pass_does_not_stand_for_a_run_that_was_killed(evidence):
    evidence.configure(WHOLE)
    (killed := evidence.run().with_name("run-later")).mkdir()
    (killed / "output.log").touch()
    evidence.is_red("a later run left no report")


def test_no_reports_fail_the_gate(evidence):
    evidence.configure(WHOLE)
    evidence.is_red("There is no report.json below")


def test_every_row_must_report_from_every_platform(evidence):
    evidence.configure(WHOLE.replace("linux-x86_64", "linux") + 'matrix.client = ["a", "b"]')
    for client, platform in [("a", LINUX), ("b", LINUX), ("a", "linux-arm64")]:
        evidence.run(row={"client": client}, platform=platform)
    evidence.is_red("unit(client='b') on linux-arm64: its report is missing")
    evidence.run(row={"client": "b"}, platform="linux-arm64")
    assert evidence.judge() == 0


@pytest.mark.parametrize("limit", ["min-tests = 2", "max-skips = 1"])
def test_limits_apply_to_the_sum(evidence, limit):
    evidence.configure(SHARDED + limit)
    evidence.run("ab", skipped="b", shard=Shard(1, 2))
    evidence.run("c", skipped="c", shard=Shard(2, 2))
    evidence.is_red(limit.split()[0])


def test_the_coverage_floor_applies_to_the_union(evidence):
    evidence.configure(SHARDED + "min-coverage = 75")
    evidence.run("ab", shard=Shard(1, 2), lines=[1, 2])
    evidence.run("c", shard=Shard(2, 2))
    evidence.is_red("coverage.json is missing")
    evidence.run("c", shard=Shard(2, 2), lines=[1, 2])
    evidence.is_red("min-coverage")
    evidence.run("c", shard=Shard(2, 2), lines=[2, 3])
    assert evidence.judge() == 0
    assert "75.0% passed" in evidence.output
    (merged,) = evidence.project.root.glob(".tiers/gate-push/**/coverage.json")
    assert json.loads(merged.read_text())["files"]["app.py"]["missing_lines"] == [4]


def test_a_floor_over_two_tiers_applies_to_their_union(evidence):
    floor = 'ci.coverage.all = { tiers = ["unit", "live"], min = 75 }\n'
    live = WHOLE.replace("unit", "live")
    evidence.configure(f"{floor}{WHOLE}min-coverage = 0\n{live}min-coverage = 0")
    evidence.run(lines=[1, 2])
    evidence.run(tier="live", lines=[2])
    evidence.is_red("is 50.00%, and ci.coverage.all.min is 75")
    evidence.run(tier="live")
    evidence.is_red("ci.coverage.all cannot be judged")
    evidence.run(tier="live", lines=[3])
    assert evidence.judge() == 0
    assert "is 75.00%" in evidence.output


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"untracked": ["prices.csv"]}, "rests on untracked files: prices.csv"),
        ({"ignored": ["data/"]}, "may have read ignored files, which the commit lacks: data/"),
        (
            {"substitutes": ["Python 3.12.1 in place of 3.13"]},
            "used Python 3.12.1 in place of 3.13",
        ),
    ],
)
def test_a_local_run_that_used_what_the_commit_lacks_is_no_proof(evidence, fields, message):
    evidence.configure(WHOLE)
    evidence.run(in_ci=False, **fields)
    evidence.is_red(message)


@pytest.mark.parametrize(("origin", "code"), [("dist", 0), ("built", 1)])
def test_a_release_is_proved_only_on_the_build_that_it_will_hold(evidence, origin, code):
    binary = 'ci.publish = ["github"]\nbinary = { name = "t", script = "t.py" }\n'
    evidence.configure(f'{binary}{TIER}binary = "built"\nci.on = ["tag"]')
    evidence.run(in_ci=True, binary=BinaryUsed("t", origin, "", "", verified=True))
    assert evidence.judge("tag") == code


def test_only_the_last_attempt_of_a_job_counts(evidence):
    def attempt(number, **fields):
        name = f"tiers-push-evidence-unit-attempt-{number}"
        return evidence.run(**fields).parent.rename(evidence.folder / name) / "run"

    evidence.configure(WHOLE)
    attempt(9, started="2027-01-01T00:00:00Z")
    failed = attempt(10, status="failed")
    evidence.is_red("ended as failed")
    (failed / "report.json").write_text("{")
    attempt(11)
    assert evidence.judge() == 0


def test_json_has_each_tiers_result_and_the_problems(evidence, capsys):
    evidence.configure(SHARDED)
    evidence.run("ab", shard=Shard(1, 2))
    evidence.judge()
    console.print_answer()
    answer = json.loads(capsys.readouterr().out)
    assert [(line["result"], line["counts"]["passed"]) for line in answer["tiers"]] == [
        ("missing", 2)
    ]
    assert answer["problems"] == [f"unit on {LINUX}: the report of shard 2/2 is missing."]


def test_a_command_with_no_junit_is_judged_by_its_exit_code(evidence):
    evidence.configure(WHOLE.replace("paths", "command"))
    evidence.run("")
    assert evidence.judge() == 0


def test_an_advisory_tier_is_shown_and_does_not_fail(evidence):
    evidence.configure(WHOLE + "ci.advisory = true")
    assert evidence.judge() == 0
    assert "missing (advisory)" in evidence.output
    evidence.run(status="failed")
    assert evidence.judge() == 0
    assert "failed (advisory)" in evidence.output


@pytest.mark.parametrize("job", ["unit", "tiers-check", "tiers-build"])
@pytest.mark.parametrize("result", ["failure", "cancelled", "skipped"])
def test_a_job_that_did_not_succeed_fails_the_gate_despite_its_report(
    evidence, monkeypatch, job, result
):
    evidence.configure(WHOLE)
    evidence.run()
    monkeypatch.setenv("TIERS_JOBS", json.dumps({job: {"result": result, "outputs": {}}}))
    evidence.is_red(f"The job {job} ended as {result}.")


@pytest.mark.parametrize(
    ("paths", "changed", "due"),
    [
        (["src/**"], "src/a/b.py", True),
        (["src/**"], "docs/src/b.py", False),
        (["src/*.py"], "src/a/b.py", False),
        (["**.md"], "docs/é t é.md", True),
        (["src/**", "!**.md"], "src/a.md", False),
        (["src/**", "!**.md", "src/a.md"], "src/a.md", True),
        (["!docs/**"], "src/a/b.py", True),
        (["!docs/**"], "docs/a.md", False),
        (["../elsewhere"], "a.py", True),
    ],
)
def test_the_gate_works_out_path_filters(evidence, capsys, paths, changed, due):
    evidence.configure(f"{TIER}ci.on.push.paths = {json.dumps(paths)}")
    base = evidence.repository.head
    evidence.repository.commit({changed: "text"})
    print_due(evidence.project, event="push", base=base)
    assert capsys.readouterr().out.split() == [f"unit={json.dumps(due)}"]
    assert evidence.judge(base=base) == int(due)


def test_a_file_that_moves_out_of_a_filter_is_a_change(evidence):
    evidence.configure(TIER + 'ci.on.push.paths = ["src/**"]')
    base = evidence.repository.commit({"src/a.py": "text"})
    evidence.repository.git("mv", "src/a.py", "a.py")
    evidence.repository.commit({})
    evidence.is_red("missing", base=base)


@pytest.mark.parametrize("base", [None, "", "0" * 40, "--cached"])
def test_with_no_usable_base_every_tier_is_due(evidence, base):
    evidence.configure(TIER + 'ci.on.push.paths = ["src/**"]')
    evidence.is_red("its report is missing", base=base)


def test_a_filter_does_not_excuse_a_failure(evidence):
    evidence.configure(TIER + 'ci.on.push.paths = ["src/**"]')
    evidence.run(status="failed")
    evidence.is_red("ended as failed", base="HEAD")


def test_promotion_demands_the_tiers_of_its_three_events(evidence):
    evidence.configure(TIER + 'ci.on = ["tag", "manual"]')
    evidence.is_red("missing", event="promotion")
    evidence.run()
    assert evidence.judge("promotion") == 0
    assert evidence.output.count(LINUX) == 1


@pytest.mark.parametrize(
    ("event", "message"), [("pull-request", "Did you mean `pull_request`"), ("tag", "No tier runs")]
)
def test_an_event_with_nothing_to_judge_is_never_green(evidence, event, message):
    evidence.configure(WHOLE)
    with pytest.raises(UsageError, match=message):
        evidence.judge(event)
