"""Kept bytecode behaves as a fresh compilation would, also where it came from another checkout."""

import os
import re
import shutil

import pytest

pytestmark = pytest.mark.slow


def test_it_hides_no_warning_of_the_compiler(project):
    project.write("pytest.ini", "[pytest]\npythonpath = .")
    project.write("digits.py", r'PATTERN = "\d+"')
    picky = '[tier.picky]\npaths = ["tests"]\nargs = ["-W", "error"]'
    project.pytest_tier("import digits\ndef test_it(): pass", picky)
    project.tiers("run", "t")
    assert "invalid escape sequence" in project.tiers("run", "picky", code=1)


def test_a_second_checkout_gets_copies_that_name_and_run_its_own_files(project):
    project.write("pytest.ini", "[pytest]\npythonpath = .")
    value = project.write("value.py", f"VALUE = 1  # {project.root}")
    tests = f"""
        # {project.root}
        import os, value
        def test_it():
            assert test_it.__code__.co_filename.startswith(os.getcwd())
            print("value", value.VALUE)
    """
    project.pytest_tier(tests, 'args = ["-s"]\nworkers = 1')
    assert "value 1" in project.tiers("run", "t")
    second = project.root.parent / "second"
    shutil.copytree(project.root, second, ignore=shutil.ignore_patterns(".tiers"))
    (second / "value.py").write_text(f"VALUE = 2  # {project.root}")
    os.utime(second / "value.py", ns=(value.stat().st_mtime_ns,) * 2)
    output = project.tiers("run", "t", cwd=second, env={"TIERS_DEBUG": "1"})
    assert "value 2" in output
    copied = re.findall(rf"bytecode: (\d+) files for {re.escape(str(second))} ", output)
    assert copied == ["1"]
