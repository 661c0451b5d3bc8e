"""Secrets never show, and canaries that leak fail the run."""

import base64
import gzip
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from support.project import PYTHON, linux_only

SECRET = "tok/en+<&>_0123456789abcdefghij"
FORMS = [
    SECRET,
    SECRET[-12:],
    quote(SECRET, safe=""),
    base64.b64encode(f"x:{SECRET}".encode()).decode()[4:-4],
]


def everything_shown(project, output):
    files = (path for path in project.root.rglob("*") if path.is_file())
    return output + "".join(f"{path}\n{path.read_text(errors='replace')}" for path in files)


def test_a_secret_is_masked_in_the_output_the_log_junit_and_the_reports(project):
    project.pytest_tier(
        """
        import base64, os, pathlib, time, urllib.parse, pytest
        KEY = os.environ["KEY"]
        @pytest.mark.parametrize("value", [KEY])
        def test_leaks(value, capfd):
            with capfd.disabled():
                for character in KEY:
                    os.write(1, character.encode())
                    time.sleep(0.003)
            print(urllib.parse.quote(KEY, safe=""), "Basic", base64.b64encode(f"x:{KEY}".encode()))
            pathlib.Path(os.environ["OUT"], "dump.txt").write_text(KEY)
            assert KEY == "other"
        def test_skips():
            pytest.skip(f"no use for {KEY}")
        """,
        'secrets = ["KEY"]\nenv.OUT = "{evidence}"',
    )
    output = project.tiers("run", "t", "--junitxml=mine.xml", env={"KEY": SECRET}, code=1)
    shown = everything_shown(project, output)
    assert [form for form in FORMS if form in shown] == []
    assert "no use for ***" in output
    assert (project.evidence() / "dump.txt").read_text() == "***"
    for junit in (project.evidence() / "junit.xml", project.root / "mine.xml"):
        assert len(ElementTree.parse(junit).findall(".//testcase")) == 2


@linux_only
def test_a_secret_is_on_no_command_line_and_in_no_file_of_the_home(project):
    project.script_tier(
        """
        import glob, os, subprocess
        key = os.environ["KEY"].encode()
        assert not [p for p in glob.glob("/proc/*/cmdline") if key in open(p, "rb").read()]
        assert b"UNBOUND" not in open("/proc/1/environ", "rb").read()
        grep = ["grep", "-rFf", "-", os.path.dirname(os.environ["HOME"])]
        assert subprocess.run(grep, input=key).returncode == 1
        """,
        'secrets = ["KEY"]',
    )
    assert "passed" in project.tiers("run", "t", env={"KEY": SECRET, "UNBOUND": "1"})


def test_a_proxys_password_is_masked(project):
    project.script_tier("import os; print(os.environ['HTTPS_PROXY'])", 'network = "allow"')
    output = project.tiers("run", "t", env={"HTTPS_PROXY": "http://me:hush%2Fhush@127.0.0.1:9"})
    assert "http://me:***@127.0.0.1:9" in output


@pytest.mark.parametrize(
    ("leak", "named"),
    [
        ("assert variable != file and len(variable) > 16", None),
        ("print(variable)", "CLOUD_KEY"),
        ("pathlib.Path(sys.argv[1], 'x').write_text(file)", ".aws/credentials"),
    ],
)
def test_a_canary_in_the_output_or_the_evidence_fails_the_run(project, leak, named):
    project.script_tier(
        f"""
        import os, pathlib, sys
        variable = os.environ["CLOUD_KEY"]
        file = (pathlib.Path.home() / ".aws/credentials").read_text()
        {leak}
        """,
        'args = ["{evidence}"]\ncanaries = { env = ["CLOUD_KEY"], files = [".aws/credentials"] }',
    )
    project.tiers("run", "t", code=1 if named else 0)
    expected = [f"The canary {named} reached the output or the evidence."] if named else []
    assert project.report()["problems"] == expected


def test_under_actions_a_run_masks_folds_annotates_and_summarises(project):
    project.pytest_tier(
        """
        def test_it():
            print("\\n::error::forged")
            assert 1 == 2, "a, b: 100%"
        """,
        'secrets = ["KEY"]',
    )
    summary = project.temp / "summary.md"
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": summary, "KEY": "hush-hush"}
    lines = project.tiers("run", "t", env=env, code=1).splitlines()
    assert lines[0] == "::add-mask::hush-hush"
    resume = lines[lines.index("::group::t") + 1].removeprefix("::stop-commands::")
    assert (
        lines.index("::error::forged") < lines.index(f"::{resume}::") < lines.index("::endgroup::")
    )
    title = "title=tests/test_it.py%3A%3Atest_it"
    assert f"::error file=tests/test_it.py,line=3,{title}::AssertionError: a, b: 100%25" in lines
    assert "0 passed, 1 failed" in summary.read_text()


def test_a_rows_key_is_hidden_from_the_other_rows(project):
    project.write("show.py", "import os; print('sees', [k for k in os.environ if '_KEY' in k])")
    project.config(f"""
        [tier.t]
        command = [{PYTHON}, "show.py"]
        pass-env = ["*_KEY"]
        matrix.client.a.secrets = ["A_KEY"]
        matrix.client.b.secrets = ["B_KEY"]
    """)
    output = project.tiers("run", "t", env={"A_KEY": "hush-hush", "B_KEY": "mums-word"})
    assert [line for line in output.splitlines() if line.startswith("sees")] == [
        "sees ['A_KEY']",
        "sees ['B_KEY']",
    ]


def test_a_file_that_cannot_be_masked_stays_out_of_the_checkout_until_clean(project):
    project.script_tier(
        """
        import gzip, os, pathlib
        folder = pathlib.Path(os.environ["OUT"])
        (folder / "server.log.gz").write_bytes(gzip.compress(os.environ["KEY"].encode() * 3))
        (folder / "clean.log.gz").write_bytes(gzip.compress(b"nothing"))
        """,
        'secrets = ["KEY"]\nenv.OUT = "{evidence}"',
    )
    output = project.tiers("run", "t", env={"KEY": SECRET})

    assert [file.name for file in project.root.rglob("*.gz")] == ["clean.log.gz"]
    [held_back] = project.temp.rglob("*.gz")
    assert gzip.decompress(held_back.read_bytes()) == SECRET.encode() * 3
    assert "server.log.gz holds a secret" in output
    assert str(held_back.parent) in output
    project.tiers("clean")
    assert not held_back.exists()
