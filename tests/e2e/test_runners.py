"""Other runners' real JUnit, and real tools behind their version managers' shims."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.project import posix_only

from nox_tiers.cache.store import cache_root

pytestmark = [pytest.mark.slow, posix_only]

CARGO_TOML = '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n'


def run(project, *arguments, code):
    """The counts, as (passed, failed, skipped), and the report."""
    project.tiers("run", "t", *arguments, code=code)
    report = project.report()
    assert report["status"] == ("failed" if code else "passed")
    return tuple(report["counts"][kind] for kind in ("passed", "failed", "skipped")), report


@pytest.fixture
def go(project):
    """Writes a package's tests. The compiled standard library is kept, as it is slow to make."""
    project.write("go.mod", "module example.invalid/demo\n\ngo 1.21\n")
    compiled = cache_root() / "go-build"
    compiled.mkdir(parents=True, exist_ok=True)
    project.config(f"""
        [tier.t]
        command = ["gotestsum", "--junitfile=junit.xml", "--", "-count=1", "-vet=off", "./..."]
        junit = "junit.xml"
        tools = ["go", "gotestsum"]
        writable = [{json.dumps(str(compiled))}]
        env = {{ GOCACHE = {json.dumps(str(compiled))}, CGO_ENABLED = "0" }}
    """)
    return lambda package, tests: project.write(
        f"{package}/it_test.go", f'package {package}\nimport "testing"\n{tests}\n'
    )


def test_gotestsum_passes_and_skips(project, go):
    tests = """
        func TestPasses(t *testing.T) {}
        func TestSkips(t *testing.T) { t.Log("looking"); t.Skip("needs a printer") }
        func TestSaysNothing(t *testing.T) { t.SkipNow() }
        func TestTable(t *testing.T) { t.Run("row", func(t *testing.T) { t.Skip("needs a printer") }) }
    """  # noqa: E501
    go("a", tests)

    counts, report = run(project, code=0)

    assert counts == (2, 0, 3)
    assert report["skips"] == {"needs a printer": 2, "no reason given": 1}


@pytest.mark.parametrize("body", ['t.Fatal("wrong")', 'panic("crash")'])
def test_gotestsum_names_a_failure(project, go, body):
    go("a", f"func TestPasses(t *testing.T) {{}}\nfunc TestBreaks(t *testing.T) {{ {body} }}")

    counts, report = run(project, code=1)

    assert counts == (1, 1, 0)
    assert report["problems"] == ["1 failed:\n  example.invalid/demo/a.TestBreaks"]


def test_a_go_package_that_does_not_compile_is_red_beside_one_that_passes(project, go):
    go("a", "func TestPasses(t *testing.T) {}")
    go("b", "func TestBreaks(t *testing.T) { undeclared() }")

    counts, _ = run(project, code=1)

    assert counts == (1, 1, 0)
    assert "demo/b [build failed]" in (project.evidence() / "output.log").read_text()


def test_a_go_filter_that_matches_nothing_is_red(project, go):
    go("a", "func TestPasses(t *testing.T) {}")

    assert run(project, "-run=Other", code=1)[1]["problems"] == ["No tests ran."]


def test_a_test_that_gotestsum_reran_is_flaky_and_one_that_failed_again_counts_once(project, go):
    tests = """
        package a
        import ("os"; "testing")
        func TestWobbles(t *testing.T) { if os.Mkdir(os.Getenv("HOME") + "/m", 0) == nil { t.Fail() } }
        func TestBreaks(t *testing.T) { t.Fail() }
    """  # noqa: E501
    project.write("a/it_test.go", tests)
    config = (project.root / "tiers.toml").read_text().replace(', "./..."]', "]")
    project.config(config.replace('"--", ', '"--rerun-fails", "--packages=./...", "--", '))

    counts, report = run(project, code=1)

    assert (counts, report["counts"]["flaky"]) == ((1, 1, 0), 1)
    assert report["problems"] == ["1 failed:\n  example.invalid/demo/a.TestBreaks"]


def test_ctests_disabled_and_skipped_tests_are_skips(project):
    tests = """
        add_test(boils true)
        add_test(pours false)
        set_tests_properties(pours PROPERTIES DISABLED TRUE)
        add_test(whistles false)
        set_tests_properties(whistles PROPERTIES SKIP_RETURN_CODE 1)
    """
    project.write("CTestTestfile.cmake", tests)
    project.config("""
        [tier.t]
        command = ["ctest", "--output-junit", "junit.xml"]
        junit = "junit.xml"
        tools = ["ctest"]
    """)

    counts, report = run(project, code=0)

    assert counts == (1, 0, 2)
    assert report["skips"] == {"disabled": 1, "SKIP_RETURN_CODE=1": 1}


def test_jest_and_vitest_drop_no_case_and_only_this_runs_files_count(project):
    tests = """
        test("twin", () => { throw new Error("wrong"); });
        test("twin", () => {});
        test("", () => {});
        test.todo("whistles");
        test.skip("pours", () => {});
    """
    project.write("a.test.js", tests)
    project.write("reports/left-over.xml", '<testsuite><testcase name="old"/></testsuite>')
    project.write(".gitignore", "node_modules")
    packages = {"jest": "30.5.2", "jest-junit": "17.0.0", "vitest": "5.1.2"}
    project.write("package.json", json.dumps({"devDependencies": packages}))
    project.commit()
    project.run("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts")
    script = """
        node_modules/.bin/jest --runInBand --reporters=jest-junit
        node_modules/.bin/vitest run --globals --reporter=junit --outputFile=reports/vitest.xml
        exit 0
    """
    project.write("both.sh", script)
    project.config("""
        [tier.t]
        command = ["sh", "both.sh"]
        junit = "reports"
        tools = ["node>=22"]
        env.JEST_JUNIT_OUTPUT_DIR = "reports/jest"
    """)

    counts, report = run(project, code=1)

    assert (counts, report["counts"]["flaky"]) == ((4, 2, 4), 0)
    assert (project.evidence() / "junit.xml").read_text().count("<testcase") == 10


@pytest.fixture
def node(project):
    project.config("""
        [tier.t]
        command = ["node", "--test", "--test-reporter=junit"]
        args = ["--test-reporter-destination={evidence}/junit.xml"]
        junit = "{evidence}/junit.xml"
        tools = ["node>=22"]
    """)
    return lambda name, tests: project.write(
        f"{name}.test.mjs", f'import {{ describe, test }} from "node:test";\n{tests}\n'
    )


def test_node_passes_skips_and_todos(project, node):
    tests = """
        test("passes", () => {});
        describe("suite", () => { test("passes", () => {}); });
        test("skips", { skip: "needs a printer" }, () => {});
        test.skip("says nothing", () => {});
        test("unfinished", { todo: "next week" }, () => { throw new Error("wrong"); });
    """
    node("a", tests)

    counts, report = run(project, code=0)

    assert counts == (2, 0, 3)
    assert report["skips"] == {"needs a printer": 1, "no reason given": 1, "todo: next week": 1}


def test_node_names_a_failure_a_syntax_error_and_a_crash(project, node):
    node("a", 'test("passes", () => {}); test("breaks", () => { throw new Error("wrong"); });')
    node("syntax", "test(")
    node("crash", 'process.kill(process.pid, "SIGKILL");')

    counts, report = run(project, code=1)

    assert counts == (1, 3, 0)
    for name in ("breaks", "syntax.test.mjs", "crash.test.mjs"):
        assert name in report["problems"][0]


def test_a_node_parent_that_fails_after_its_subtests_is_red(project, node):
    node("a", 'test("parent", async (t) => { await t.test("child", () => {}); throw Error(); });')

    counts, _ = run(project, code=1)

    assert counts[0] == 1


def test_a_node_filter_that_matches_nothing_is_red(project, node):
    node("a", 'test("passes", () => {});')

    counts, report = run(project, "--test-name-pattern=other", code=1)

    assert counts == (0, 0, 1)
    assert report["skips"] == {"the file ran no tests": 1}


@pytest.fixture
def rust(project):
    project.write("Cargo.toml", CARGO_TOML)
    project.write(".config/nextest.toml", 'profile.default.junit.path = "junit.xml"\n')
    project.config("""
        [tier.t]
        command = ["cargo", "nextest", "run", "--offline", "--no-fail-fast"]
        junit = "target/nextest/default/junit.xml"
        tools = ["cargo", "rustc", "cargo-nextest", "cc"]
    """)
    return lambda tests: project.write("src/lib.rs", f"#[test] fn passes() {{}}\n{tests}\n")


def test_nextest_passes_and_a_compile_error_does_not_reuse_its_junit(project, rust):
    rust('#[test] #[ignore = "needs a printer"] fn skips() {}')

    assert run(project, code=0)[0] == (1, 0, 0)  # nextest leaves ignored tests out of its JUnit

    rust("#[test] fn breaks() { undeclared() }")
    counts, report = run(project, code=1)

    assert counts == (0, 0, 0)
    assert report["problems"] == [
        "The runner exited with 101.",
        "The runner wrote no JUnit file (target/nextest/default/junit.xml).",
    ]


def test_nextest_names_a_failure_and_a_crash(project, rust):
    rust("#[test] fn breaks() { panic!() }\n#[test] fn crashes() { std::process::abort() }")

    counts, report = run(project, code=1)

    assert counts == (1, 2, 0)
    assert sorted(report["problems"][0].split()[2:]) == ["demo.breaks", "demo.crashes"]


@pytest.fixture
def home(project, tmp_path):
    """The caller's home, for a version manager to be set up in."""
    folder = tmp_path / "caller"
    folder.mkdir()
    managed = ("RUSTUP_", "CARGO_", "PYENV_", "MISE_", "XDG_")
    project.env = {k: v for k, v in project.env.items() if not k.startswith(managed)}
    project.env["HOME"] = str(folder)
    return folder


def put_first(project, folder):
    project.env["PATH"] = f"{folder}{os.pathsep}{project.env['PATH']}"


def assert_needs_the_callers_home(project, *command):
    """Or the test would pass with the shim merely passed on."""
    elsewhere = {"HOME": project.temp}
    assert project.run(*command, env=elsewhere, code=None).returncode


def test_a_rust_binary_is_built_once_with_cargo_behind_rustup(project, home):
    toolchain = subprocess.check_output(["rustc", "--print=sysroot"], text=True).strip()
    empty = ("-y", "--no-modify-path", "--default-toolchain=none")
    project.run("rustup", *empty, env={"RUSTUP_FORCE_ARG0": "rustup-init"})
    put_first(project, home / ".cargo" / "bin")
    project.run("rustup", "toolchain", "link", "local", toolchain)
    project.run("rustup", "default", "local")
    assert (home / ".cargo/bin/cargo").samefile(home / ".cargo/bin/rustup")
    assert_needs_the_callers_home(project, "cargo", "--version")
    project.write("Cargo.toml", CARGO_TOML)
    project.write("src/main.rs", 'fn main() { println!("built in {}", env!("HOME")); }\n')
    project.config("""
        [binary]
        name = "demo"
        build = ["sh", "-c", 'cargo build --offline && cp "$CARGO_TARGET_DIR/debug/demo" "$0"', "{binary}"]
        inputs = ["src"]
        tools = ["cargo", "cc"]
        env.CARGO_TARGET_DIR = "{cache}/target"

        [tier.t]
        command = ["demo"]
        binary = "built"
    """)  # noqa: E501
    project.run("cargo", "generate-lockfile", "--offline")
    project.own_cache()

    first, second = project.tiers("run", "t"), project.tiers("run", "t")

    assert "Building demo" in first
    assert "Building demo" not in second
    assert "built in /" in second
    assert f"built in {home}" not in second


def write_version(folder, program):
    file = Path(folder, "bin", program)
    file.parent.mkdir(parents=True)
    file.write_text(f'#!/bin/sh\necho "{program} {folder.name} in $HOME"\n')
    file.chmod(0o755)


def assert_runs_behind_its_shim(project, home, program, shims):
    put_first(project, shims)
    assert shutil.which(program, path=project.env["PATH"]) == str(shims / program)
    project.config(f'[tier.t]\ncommand = ["{program}"]\ntools = ["{program}>=2"]\n')

    output = project.tiers("run", "t")

    assert f"{program} 2.0.0 in /" in output
    assert f"in {home}" not in output


def test_a_tool_behind_pyenv_has_the_version_that_the_caller_chose(project, home):
    for version in ("1.0.0", "2.0.0"):
        write_version(home / ".pyenv" / "versions" / version, "greet")
    project.run("pyenv", "global", "1.0.0")
    project.run("pyenv", "rehash")
    project.env["PYENV_VERSION"] = "2.0.0"  # as `pyenv shell` does; the tier does not inherit it

    assert_runs_behind_its_shim(project, home, "greet", home / ".pyenv" / "shims")


def test_a_tool_behind_mise_has_the_version_that_the_caller_chose(project, home):
    project.env["MISE_OFFLINE"] = "1"
    for version in ("1.0.0", "2.0.0"):
        write_version(home / "built" / version, "zig")
        project.run("mise", "link", f"zig@{version}", str(home / "built" / version))
    (home / ".config" / "mise").mkdir(parents=True, exist_ok=True)
    (home / ".config" / "mise" / "config.toml").write_text('tools.zig = "2.0.0"\n')
    project.run("mise", "reshim")
    shims = home / ".local" / "share" / "mise" / "shims"
    assert_needs_the_callers_home(project, str(shims / "zig"))

    assert_runs_behind_its_shim(project, home, "zig", shims)
