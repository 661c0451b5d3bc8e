"""`tiers validate`, for a project that names a validation tier of its own."""

import re
import shlex
import shutil
import struct

import pytest
from support.project import linux_only
from support.tool import DIST, edit_tool, make_tool

pytestmark = [linux_only, pytest.mark.long]
RULES = '[validate]\ntier = "t"\ndeny-libraries = ["libssl.so*"]\n'


@pytest.fixture
def built(project):
    make_tool(project, RULES)
    project.tiers("build")
    return project


@pytest.mark.parametrize("artifact", [DIST, f"{DIST}/tool", f"{DIST}.tar.gz", "dist/all.zip"])
def test_each_form_of_artifact_is_run_as_a_copy(built, artifact):
    shutil.make_archive(built.root / "dist/all", "zip", built.root / DIST)
    output = built.tiers("validate", artifact, "--expect-version", "one")
    assert ("Checksum: matches" in output) is (artifact != "dist/all.zip")
    assert not built.report()["binary"]["path"].startswith(str(built.root))


def test_an_inspection_alone_runs_no_test(built):
    assert "No test was run" in built.tiers("validate", DIST, "--inspect-only")
    assert not (built.root / ".tiers").exists()


def test_each_required_glob_must_match_a_file(built):
    built.write("tiers.toml", config(built) + 'require-files = ["*.dat", "templates/**", "a/b"]')
    built.write(f"{DIST}/_internal/a/b")
    (built.root / DIST / "templates/empty").mkdir(parents=True)
    assert "lacks required files: templates/**." in built.tiers("validate", DIST, code=1)
    built.write(f"{DIST}/templates/empty/.hidden")
    built.tiers("validate", DIST, "--inspect-only")
    built.write("tiers.toml", config(built).replace("a/b", "../b"))
    assert "a glob inside the bundle" in built.tiers("validate", DIST, code=2)


def test_the_tests_get_a_copy_of_the_previous_release(built):
    (built.root / "dist").rename(built.root.parent / "old")
    previous = built.root.parent / "old" / f"{DIST.removeprefix('dist/')}.tar.gz"
    edit_tool(built, "two")
    both = '["sh", "-c", "echo $($TIERS_PREVIOUS_BINARY) then $(tool)"]'
    built.write("tiers.toml", config(built).replace('["tool"]', both))
    built.tiers("build")
    output = built.tiers("validate", DIST, "--previous", previous)
    assert re.search(r"tool one \w+ then tool two", output)
    previous.write_bytes(b"damaged")
    assert "--previous" in built.tiers("validate", DIST, "--previous", previous, code=3)


def test_the_rerun_line_repeats_the_validation_of_an_archive(built):
    built.write("tiers.toml", config(built).replace('["tool"]', '["sh", "-c", "tool; exit 1"]'))
    archive = (built.root / f"{DIST}.tar.gz").rename(built.root / "dist/a release.tar.gz")
    output = built.tiers("validate", archive, code=1)
    command = shlex.split(re.search("Rerun: (.*)", output)[1])
    assert "tool one" in built.run(*command, code=1).stdout


def config(project):
    return (project.root / "tiers.toml").read_text()


def native(project, machine=None):
    content = bytearray(shutil.copy("/bin/true", project.root / DIST / "tool").read_bytes())
    if machine:
        struct.pack_into("<H", content, 18, machine)
    (project.root / DIST / "tool").write_bytes(content)
    (project.root / f"{DIST}.sha256").unlink()


def truncate(project):
    archive = project.root / f"{DIST}.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-40])
    (project.root / f"{DIST}.tar.gz.sha256").unlink()


def mach_o(project):
    native(project)
    (project.root / DIST / "tool").write_bytes(b"\xcf\xfa\xed\xfe\x0c\0\0\x01")


@pytest.mark.parametrize(
    ("spoil", "arguments", "cause"),
    [
        (lambda p: p.write(f"{DIST}.tar.gz.sha256", "0" * 64), f"{DIST}.tar.gz", "Wrong checksum"),
        (lambda p: p.write(f"{DIST}/tool", "#!/bin/sh\n"), DIST, "Wrong checksum"),
        (truncate, f"{DIST}.tar.gz", "truncated"),
        (lambda p: native(p, machine=243), DIST, "Wrong OS or architecture"),
        (mach_o, DIST, "it is for darwin-arm64"),
        (native, f"{DIST} --max-glibc 2.1", "above the ceiling of 2.1"),
        (lambda p: p.write(f"{DIST}/_internal/libssl.so.3"), DIST, "_internal/libssl.so.3"),
        (lambda p: None, f"{DIST} --expect-version on", "Wrong version: expected on"),
        (lambda p: p.git("tag", "v2.0"), DIST, "Wrong version: expected v2.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_artifact_fails_with_its_cause_before_any_test(built, spoil, arguments, cause):
    spoil(built)
    assert cause in built.tiers("validate", *arguments.split(), code=1)
    assert not (built.root / ".tiers").exists()
