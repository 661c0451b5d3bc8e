"""Law 3: a report proves a commit only if that tree, with its own settings, is what ran."""

import pytest
from support.project import eventually, posix_only
from support.tool import make_tool

from nox_tiers.system.platforms import current

pytestmark = [posix_only, pytest.mark.slow]
ON_PUSH = f'ci.on = ["push"]\nci.platforms = ["{current().name}"]\n'
PASS = "def test_it(): pass\n"
WAITS = """
    import os, time
    def test_it():
        open("../began", "w").close()
        while not os.path.exists("../go"): time.sleep(0.02)
"""
IN_CI = {"CI": "true"}


def gate(project, code=0):
    return project.tiers("gate", "--on", "push", code=code)


@pytest.mark.parametrize("env", [{}, IN_CI], ids=["laptop", "ci"])
def test_an_edit_that_is_undone_is_no_proof_except_in_ci_and_is_never_cached(project, env):
    project.pytest_tier(WAITS, f'writable = [".."]\n{ON_PUSH}')
    project.write("data.txt", "one")
    project.commit()
    running = project.start("tiers", "run", "t", env=env)
    eventually((project.root / "../began").exists)
    project.write("data.txt", "two")
    project.write("data.txt", "one")
    project.write("../go")
    assert "data.txt" in project.finish(running).stdout
    assert (project.report()["partial"], project.report()["changed"]) == (not env, ["data.txt"])
    assert "data.txt" in gate(project, code=0 if env else 1)
    assert "(cached)" not in project.tiers("run", "t", "--cached", env=env)


def test_what_the_tests_write_and_our_own_output_are_not_edits(project):
    project.pytest_tier("def test_it(): open('out.txt', 'w').write('x')", ON_PUSH)
    project.commit()
    for _ in range(2):
        with (project.root / "log.txt").open("w") as log:
            assert project.start("tiers", "run", "t", stdout=log).wait() == 0
        assert (project.report()["changed"], project.report()["untracked"]) == ([], [])
    gate(project)


@pytest.mark.parametrize("ignored", ["", "conftest.py"])
def test_an_untracked_file_is_refused_from_a_laptop_and_shown_from_ci(project, ignored):
    project.pytest_tier(PASS, ON_PUSH)
    project.write(".gitignore", ignored)
    project.commit()
    project.write("conftest.py")
    project.tiers("run", "t")
    assert "rests on untracked files: conftest.py" in gate(project, code=1)
    project.tiers("run", "t", env=IN_CI)
    assert "rests on untracked files: conftest.py" in gate(project)


def test_an_unverified_binary_is_refused_from_a_laptop_and_shown_from_ci(project):
    make_tool(project, ON_PUSH)
    other = project.write("../other", "#!/bin/sh\n")
    project.tiers("run", "t", "--binary", str(other))
    assert "unverified binary" in gate(project, code=1)
    project.tiers("run", "t", "--binary", str(other), env=IN_CI)
    assert "unverified binary" in gate(project)


@pytest.mark.parametrize(
    ("words", "env", "partial"),
    [
        ("-vv -x --tb=short --strict-markers -n 0", {}, False),
        ("-q --junit-prefix=x --code-highlight=no", {}, False),
        ("-W ignore", {}, True),
        ("--runxfail", {}, True),
        ("-o xfail_strict=false", {}, True),
        ("--own-option", {}, True),
        ("", {"PYTEST_ADDOPTS": "-k it"}, True),
        ("", {"PYTEST_ADDOPTS": "-v"}, False),
        ("", {"PYTEST_PLUGINS": "json"}, True),
    ],
)
def test_pytest_tells_whether_the_callers_words_changed_the_run(project, words, env, partial):
    project.pytest_tier(PASS, 'pass-env = ["PYTEST_*"]')
    hook = "def pytest_addoption(parser): parser.addoption('--own-option', action='store_true')"
    project.write("conftest.py", hook)
    project.tiers("run", "t", *words.split(), env=env)
    assert project.report()["partial"] is partial


def test_pytests_cache_shrinks_only_a_run_that_asks_for_it(project):
    project.pytest_tier(PASS + "def test_bad(): assert False")
    project.tiers("run", "t", code=1)
    assert "(partial) | 0 passed, 1 failed" in project.tiers("run", "t", "--lf", code=1)
    project.write("pytest.ini", "[pytest]\naddopts = --lf")
    assert "failed | 1 passed, 1 failed" in project.tiers("run", "t", "-v", code=1)


@pytest.mark.xdist_group("same_files")  # projects with the same files replace each other's pass
@pytest.mark.parametrize(
    "file", ["tests/conftest.py", "pytest.ini", "helper.py", "../outside.txt", "linked/target.txt"]
)
def test_cached_watches_what_the_run_read_whatever_inputs_says(project, file):
    test = "import helper\ndef test_it():\n for f in '../outside.txt', 'src/link': open(f).close()"
    project.write("tests/a/test_it.py", test)
    for name in ("helper.py", "../outside.txt", "linked/target.txt", "src/a.txt"):
        project.write(name)
    (project.root / "src/link").symlink_to("../linked/target.txt")
    settings = 'inputs = ["src"]\nenv.PYTHONPATH = "."\nmatrix.part = ["a"]'
    project.config(f'[tier.t]\npaths = ["tests/{{matrix.part}}"]\n{settings}')
    project.tiers("run", "t")
    project.write("README.md")
    assert "(cached)" in project.tiers("run", "t", "--cached")
    project.write(file, "# an edit")
    assert "(cached)" not in project.tiers("run", "t", "--cached")


def test_cached_watches_an_editable_package_beside_the_project(project):
    backend = 'build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }'
    project.write(
        "../lib/pyproject.toml", f'project = {{ name = "lib", version = "1" }}\n{backend}'
    )
    project.write("../lib/lib/__init__.py")
    project.write("../lib/lib/code", "0")
    command = 'command = ["sh", "-c", "exit $(cat ../lib/lib/code)"]'
    project.config(f'[tier.t]\npython.deps = ["-e ../lib"]\n{command}')
    project.tiers("run", "t")
    assert "(cached)" in project.tiers("run", "t", "--cached")
    project.write("../lib/lib/code", "1")
    project.tiers("run", "t", "--cached", code=1)


def test_a_damaged_report_counts_until_a_later_run_replaces_it(project):
    project.script_tier("", ON_PUSH)
    project.commit()
    for _ in range(2):
        project.tiers("run", "t")
    (project.evidence() / "report.json").write_text("{")
    assert "cannot be read" in gate(project, code=1)
    project.tiers("run", "t")
    gate(project)


def test_must_start_binary_is_judged_over_all_shards(project):
    tests = "import os\ndef test_a(): pass\ndef test_b(): os.system(os.environ['COMMAND'])"
    project.write("tests/test_it.py", tests)
    project.write("tool.sh", "#!/bin/sh\n")
    binary = 'binary = { name = "tool", build = ["cp", "tool.sh", "{binary}"] }'
    tier = 'paths = ["tests"]\nbinary = "built"\nmust-start-binary = true\npass-env = ["COMMAND"]'
    project.config(f"{binary}\n[tier.t]\n{tier}\n{ON_PUSH}")
    project.commit()
    assert "no test started" in project.tiers("run", "t", env={"COMMAND": "true"}, code=1)
    for command, code in (("true", 1), ("tool", 0)):
        for shard in ("1/2", "2/2"):
            project.tiers("run", "t", "--shard", shard, env={"COMMAND": command})
        assert ("no test started" in gate(project, code=code)) is bool(code)


@pytest.mark.parametrize("damage", ["swapped folder", "cut short", "another's bytecode"])
def test_stale_or_damaged_bytecode_never_runs(project, damage):
    cache = project.own_cache()
    project.write("m/__init__.py", "V = 1")
    other = project.write("other/__init__.py", "V = 2")
    project.run("touch", "-r", "m/__init__.py", str(other))
    project.script_tier("import m, other; print('V is', m.V)", "python = {}")
    project.tiers("run", "t")
    (compiled,) = cache.glob("work/*/**/project/m/*.pyc")
    if damage == "swapped folder":
        (project.root / "m").rename(project.root / "../m")
        project.run("cp", "-a", "other", "../copy")
        (project.root / "../copy").rename(project.root / "m")
    elif damage == "cut short":
        compiled.write_bytes(compiled.read_bytes()[:30])
    else:
        compiled.write_bytes((compiled.parent / "../other" / compiled.name).read_bytes())
    assert f"V is {2 if damage == 'swapped folder' else 1}" in project.tiers("run", "t")


def test_a_secret_in_a_tests_id_reaches_neither_durations_nor_the_cache(project):
    cache, secret = project.own_cache(), "Zq81LmXv02RtYu73NbKd94"
    test = "import os, pytest\n@pytest.mark.parametrize('k', [os.environ['KEY']])\n"
    project.pytest_tier(
        f"{test}def test_it(k): open('../ok')", 'secrets = ["KEY"]\ndurations = "d"'
    )
    project.tiers("run", "t", "--save-durations", env={"KEY": secret}, code=1)
    project.write("../ok")
    assert "1 passed" in project.tiers("run", "t", "--failed", env={"KEY": secret})
    files = [*project.root.rglob("*"), *cache.glob("work/**/*"), *cache.glob("passes/**/*")]
    assert [f for f in files if f.is_file() and secret[:8].encode() in f.read_bytes()] == []
