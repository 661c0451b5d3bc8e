"""A shell's options, and the commands and config that we print for users to run or save."""

import shlex
import subprocess

import pytest
from support.project import posix_only

from nox_tiers.config.load import load

pytestmark = posix_only


def test_a_shell_honours_or_refuses_each_option(project):
    project.config('[tier.t]\ncommand = ["true"]')
    project.tiers("shell", "t", "--timeout", "0.2", "--", "sleep", "600", code=124)
    assert "--cached applies to a run" in project.tiers("shell", "t", "--cached", code=2)


@pytest.mark.parametrize("folder", [".", "below"])
def test_the_printed_rerun_command_repeats_the_run(project, folder):
    command = 'command = ["sh", "-c", "echo row {matrix.row} got $0; exit 1"]'
    project.config(f'[tier.t]\n{command}\nmatrix.row = ["a"]')
    cwd = project.write("below/file").parent.parent / folder
    project.tiers("run", "t", "it's one word", cwd=cwd, code=1)
    words = shlex.split(project.report(row="a")["rerun"])
    assert "row a got it's one word" in project.run(*words, cwd=cwd, code=1).stdout


def test_the_printed_config_can_replace_extends(project):
    project.config('extends = "apm"\n[tier.quality]\ntools = { add = ["make"] }')
    before = load(project.root)
    printed = project.run("tiers", "config", stderr=subprocess.DEVNULL).stdout
    project.write("tiers.toml", printed)
    after = load(project.root)
    assert after.config.extends is None
    assert after.variants == before.variants
    for table in ("binary", "ci", "check", "secret", "tier", "validate"):
        assert getattr(after.config, table) == getattr(before.config, table)
