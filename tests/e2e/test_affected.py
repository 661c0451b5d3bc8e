"""`--affected`: what it says, what it keeps, and what it does when it cannot be sure."""

import json
import zlib

import pytest
from support.project import eventually, posix_only

from nox_tiers.cache.store import cache_root

slow = pytest.mark.slow
CODE = """
    def one():
        return 1

    def two():
        return 2

    def unused():
        return 3
"""
TESTS = """
    import code_under_test as code

    def test_one():
        assert code.one() == 1

    def test_two():
        assert code.two() == 2
"""


def make(project, tests=TESTS, settings=""):
    project.pytest_tier(tests, settings)
    project.write("tests/code_under_test.py", CODE)


def edit(project, old, new, name="tests/code_under_test.py"):
    path = project.root / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def affected(project, *arguments, **options):
    return project.tiers("run", "t", "--affected", *arguments, **options)


def ran(project):
    """The names of the tests of the last run, in their order."""
    file = project.evidence() / "results.json"
    results = json.loads(file.read_bytes())["results"] if file.exists() else []
    return [result["test"].partition("::")[2] for result in results]


def record_of(project):
    """The record that knows a file which only this project has."""
    marker = f"{project.temp.name}.txt".encode()
    for path in cache_root().glob("work/*/record"):
        if marker in zlib.decompressobj().decompress(path.read_bytes()):
            return path
    raise AssertionError("no record")


def test_an_edit_runs_the_tests_that_reach_it_and_says_so(project):
    make(project)
    assert "2 of 2 tests affected: there is no record yet" in affected(project)

    edit(project, "def one", "# A comment.\ndef one")
    edit(project, "return 3", "return 4")
    output = project.nox("-s", "t", "--", "--affected")
    assert "0 of 2 tests affected by 1 change" in output
    assert "No test of this tier reaches tests/code_under_test.py::unused" in output
    assert "$ pytest" not in output

    edit(project, "return 2", "return 1 + 1")
    plan = project.tiers("run", "t", "--plan", "--affected")
    assert "::test_two\n  tests/code_under_test.py::two changed, and the test runs it" in plan
    assert "1 of 2 tests affected by 1 change" in affected(project)
    assert ran(project) == ["test_two"]
    assert project.report()["partial"]


@slow
def test_failures_come_first_then_the_quickest_and_none_is_forgotten(project):
    tests = """
        import time
        import code_under_test as code

        def test_slow():
            time.sleep(1)
            assert code.one()

        def test_quick():
            assert code.one()

        def test_left_out():
            pass

        def test_broken():
            time.sleep(1)
            assert code.two() == 2
    """
    make(project, tests)
    affected(project)
    edit(project, "return 2", "return 0")
    affected(project, code=1)
    edit(project, "return 1", "return 5")
    affected(project, "-x", code=1)
    assert ran(project) == ["test_broken"]
    edit(project, "return 0", "return 2")
    affected(project)
    assert ran(project) == ["test_broken", "test_quick", "test_slow"]


@slow
def test_new_tests_run_and_removed_ones_are_dropped(project):
    make(project)
    affected(project)
    project.write("tests/test_new.py", "def test_new(): pass\n")
    assert "1 of 3 tests" in affected(project)
    assert ran(project) == ["test_new"]
    project.write("tests/test_new.py", "import missing\n")
    affected(project, code=1)
    affected(project, code=1)  # a broken file stays a failure
    (project.root / "tests/test_new.py").unlink()
    assert "0 of 2 tests" in affected(project)
    assert "$ pytest" not in affected(project)


@slow
def test_a_failure_of_an_ordinary_run_is_chosen_and_that_run_records_nothing(project):
    tests = """
        import sys
        from pathlib import Path

        def test_fickle():
            assert not Path({flag!r}).exists()

        def test_recorded():
            print("recording:", "nox_tiers_observer.calls" in sys.modules)
    """
    flag = project.root.parent / "flag"
    make(project, tests.format(flag=str(flag)), 'args = ["-s"]')
    assert "recording: True" in affected(project)
    flag.touch()
    assert "recording: False" in project.tiers("run", "t", code=1)
    affected(project, code=1)
    assert ran(project) == ["test_fickle"]


@slow
def test_damage_and_changed_settings_cost_a_whole_run(project):
    make(project, settings='pass-env = ["FLAVOUR"]')
    project.write(f"{project.temp.name}.txt")
    affected(project)
    record = record_of(project)
    record.write_bytes(record.read_bytes()[:-9])
    assert "2 of 2 tests affected: the record is damaged" in affected(project)
    for source in record.with_name("sources").iterdir():
        source.write_text(CODE.replace("return 2", "return 0"))
    edit(project, "return 2", "return 0")
    affected(project, code=1)
    assert sorted(ran(project)) == ["test_one", "test_two"]
    assert "a variable from your shell changed" in affected(project, env={"FLAVOUR": "x"}, code=1)
    edit(project, "pass-env", 'env.A = "b"\npass-env', "tiers.toml")
    assert "the config changed" in affected(project, env={"FLAVOUR": "x"}, code=1)


@slow
@posix_only
def test_a_changed_binary_selects_its_users_and_a_changed_environment_all(project):
    tests = """
        import subprocess

        def test_starts_it(tmp_path):
            subprocess.run(["tool"], cwd=tmp_path, check=True)

        def test_does_not():
            pass
    """
    settings = """
        binary = "built"
        python.deps = ["-r needs.txt"]
        [binary]
        name = "tool"
        build = ["false"]
    """
    make(project, tests, settings)
    project.write("needs.txt", "pytest\n")
    binary = project.root.parent / "tool"
    for code in (0, 1):
        project.write("../tool", f'#!/bin/sh\n[ "$1" = --version ] || exit {code}\n')
        affected(project, "--binary", str(binary), code=code)
    assert ran(project) == ["test_starts_it"]
    project.write("needs.txt", "pytest\nsix\n")
    output = affected(project, "--binary", str(binary), code=1)
    assert "2 of 2 tests affected: the Python environment changed" in output


@slow
@posix_only
def test_a_kill_or_an_edit_during_the_run_hides_nothing(project):
    tests = """
        import time
        from pathlib import Path
        import code_under_test as code

        def test_waits():
            Path({waiting!r}).touch()
            while Path({hold!r}).exists():
                time.sleep(0.05)
            assert code.one() == 1
    """
    hold, waiting = project.root.parent / "hold", project.root.parent / "waiting"
    make(project, tests.format(hold=str(hold), waiting=str(waiting)), 'writable = [".."]')

    def held_run():
        hold.touch()
        waiting.unlink(missing_ok=True)
        child = project.start("tiers", "run", "t", "--affected")
        eventually(waiting.exists)
        return child

    child = held_run()
    edit(project, "return 1", "return 0")  # the test has imported the old code, and passes
    hold.unlink()
    project.finish(child)
    child = held_run()
    child.kill()
    child.wait()
    hold.unlink()
    affected(project, code=1)


@slow
def test_the_record_holds_no_secret(project):
    tests = """
        import os
        import pytest
        import code_under_test as code

        @pytest.mark.parametrize("token", [os.environ["TOKEN"]])
        def test_it(token):
            assert not os.path.exists(token) and code.one() == 1
    """
    secret = "s3cr3t-value-0123456789"
    make(project, tests, 'secrets = ["TOKEN"]')
    project.write("tests/pasted.py", f"TOKEN = {secret!r}\n")
    project.write(f"{project.temp.name}.txt")
    affected(project, env={"TOKEN": secret})
    record = record_of(project)
    kept = [
        zlib.decompress(record.read_bytes()),
        (project.root / ".tiers/t/watched.json").read_bytes(),
    ]
    kept += [source.read_bytes() for source in record.with_name("sources").iterdir()]
    assert not any(secret.encode() in content for content in kept)
    edit(project, "return 1", "return 0")
    affected(project, env={"TOKEN": secret}, code=1)


@slow
def test_before_python_3_12_an_imported_file_counts_whole(project):
    make(project, settings='python.version = "3.11"')
    affected(project)
    assert project.report()["python"].startswith("3.11")
    edit(project, "def one", "# A comment.\ndef one")
    assert "0 of 2 tests" in affected(project)
    edit(project, "return 2", "return 0")
    output = affected(project, code=1)
    assert "2 of 2 tests" in output
    assert "Before Python 3.12, selection is by file" in output


@slow
def test_a_service_and_a_before_command_count_for_every_test(project):
    settings = """
        before = [["python", "prepare.py"]]
        services = ["s"]
        [service.s]
        command = ["python", "serve.py", "{port}"]
        ready.tcp = true
    """
    make(project, settings=settings)
    project.write("prepare.py", "def prepare():\n    return 1\n\nprepare()\n")
    serve = """
        import socket, sys, time

        def serve():
            with socket.create_server(("127.0.0.1", int(sys.argv[1]))):
                time.sleep(600)

        serve()
    """
    project.write("serve.py", serve)
    affected(project)
    for name, old, new in [("prepare.py", "return 1", "return 2"), ("serve.py", "600", "601")]:
        edit(project, old, new, name)
        assert "2 of 2 tests" in affected(project)
    edit(project, "return 2", "return 1 + 1")
    assert "1 of 2 tests" in affected(project)


@slow
def test_a_python_that_a_hook_starts_counts_for_every_test(project):
    make(project)
    project.write("tests/test_other.py", "def test_other(): pass")
    project.write("generate.py", "def generate():\n    return 1\n\ngenerate()\n")
    hook = "def pytest_sessionstart(): subprocess.run([sys.executable, 'generate.py'])"
    project.write("conftest.py", f"import subprocess, sys\n{hook}")
    affected(project)
    edit(project, "return 1", "return 2", "generate.py")
    assert "3 of 3 tests" in affected(project)


@slow
def test_little_work_starts_no_workers_and_keeps_their_fixtures(project):
    tests = "def test_it(worker_id):\n    print('on', worker_id)\n"
    make(project, tests, 'workers = 2\nargs = ["-rP"]')
    assert "on gw" in project.tiers("run", "t")
    assert "on master" in project.tiers("run", "t", "tests/test_it.py")
    assert "on gw" in project.tiers("run", "t", "--workers", "2", "tests/test_it.py")
    project.write("pytest.ini", "[pytest]\naddopts = -n 2\n")
    assert "on gw" in project.tiers("run", "t", "tests/test_it.py")


def test_a_command_tier_runs_whole_and_other_selections_are_refused(project):
    project.script_tier("print('the script')")
    output = affected(project)
    assert "the script" in output
    assert "only the tests of a pytest tier can be told apart" in output
    assert "would each choose what runs" in affected(project, "--failed", code=2)


@slow
@posix_only
def test_a_program_that_a_hook_starts_is_not_blamed_on_the_tests(project):
    make(project, TESTS + "        import os; os.system('true')\n")
    affected(project)
    edit(project, "return 3", "return 4")
    output = affected(project)
    assert "1 of 2 tests affected" in output
    assert "Every test counts as starting" not in output

    project.write("conftest.py", "import os\ndef pytest_configure(): os.system('true')")
    affected(project)
    edit(project, "return 4", "return 5")
    assert "Every test counts as starting sh. If they do not, a pytest plugin" in affected(project)


@slow
def test_a_run_of_every_test_keeps_the_plain_order_and_is_proof(project):
    tests = """
        import time
        import code_under_test as code

        def test_slow():
            time.sleep(0.2)
            assert code.one()

        def test_quick():
            assert code.one()
    """
    make(project, tests)
    affected(project)
    edit(project, "return 1", "return 5")
    affected(project)
    assert ran(project) == ["test_slow", "test_quick"]
    assert not project.report()["partial"]


@slow
def test_a_new_worktree_starts_from_its_siblings_record_and_runs_its_own_code(project):
    make(project)
    project.commit()
    affected(project)
    second = project.root.parent / "second"
    project.git("worktree", "add", "-q", str(second))
    code = second / "tests/code_under_test.py"
    code.write_text(code.read_text().replace("return 2", "return 0"))
    assert "1 of 2 tests affected by 1 change" in affected(project, cwd=second, code=1)
    assert "0 of 2 tests" in affected(project)
