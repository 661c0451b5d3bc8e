"""`--cached` notices a change to any one of its inputs."""

import os

import pytest
from support.project import posix_only

pytestmark = posix_only
CONFIG = """
    binary = { name = "tool", path-variable = "TOOL" }
    [tier.t]
    command = ["sh", "-c", "echo really ran; exit $(cat ../code)"]
    inputs = ["src"]
    binary = "built"
    tools = ["helper"]
    pass-env = ["MODE"]
    secrets = ["KEY"]
    python.deps = []
"""


@pytest.fixture
def passed(project):
    """A project whose tier has just passed."""
    project.config(CONFIG)
    project.write("src/a.txt", "one")
    project.write("../code", "0")
    tool, _ = (project.write(f"../host/{name}", "#!/bin/sh\n#1") for name in ("tool", "helper"))
    project.env |= {"TOOL": tool, "PATH": f"{tool.parent}:{os.environ['PATH']}", "KEY": "hush-hush"}
    project.tiers("run", "t")
    return project


def edit_in_disguise(path, old, new):
    """An edit that keeps the file's size and modification time."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def is_reused(project, *options, code=0):
    output = project.tiers("run", "t", "--cached", *options, code=code)
    assert project.report()["cached"] is ("\nreally ran" not in output) is ("(cached)" in output)
    return project.report()["cached"]


CHANGES = {
    "an input": lambda p: edit_in_disguise(p.root / "src/a.txt", "one", "two"),
    "a new input": lambda p: p.write("src/b.txt"),
    "an input's mode": lambda p: (p.root / "src/a.txt").chmod(0o755),
    "the config": lambda p: p.config(CONFIG + 'env.A = "1"'),
    "a variable": lambda p: p.env.update(MODE="fast"),
    "a secret": lambda p: p.env.update(KEY="mums-word"),
    "the binary": lambda p: edit_in_disguise(p.root / "../host/tool", "#1", "#2"),
    "a tool": lambda p: edit_in_disguise(p.root / "../host/helper", "#1", "#2"),
    "the Python environment": lambda p: p.write(
        "pyproject.toml", '[project]\nname="a"\nversion="1"'
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_one_change_is_noticed(passed, change):
    CHANGES[change](passed)
    assert not is_reused(passed)


def test_a_pass_is_reused_while_nothing_that_matters_changes(passed):
    passed.write("README.md", "not an input")
    (passed.root / "src/a.txt").touch()
    (passed.root / "../link").hardlink_to(passed.root / "../host/helper")
    passed.env["UNRELATED"] = "1"
    assert is_reused(passed)


def test_a_later_failure_withdraws_the_pass(passed):
    passed.write("../code", "1")
    passed.tiers("run", "t", code=1)
    assert not is_reused(passed, code=1)


@pytest.mark.parametrize(
    ("settings", "options"),
    [('network = "allow"', []), ('fetch = [["true"]]', []), ("", ["extra"])],
)
def test_a_networked_or_partial_run_is_never_reused(passed, settings, options):
    passed.config(CONFIG + settings)
    assert [is_reused(passed, *options) for _ in range(2)] == [False, False]


def test_kept_bytecode_does_not_hide_an_edit_in_disguise(project):
    project.pytest_tier("def test_it(): assert 1 == 1")
    project.tiers("run", "t")
    assert "1 passed" in project.tiers("run", "t", "--cached")
    assert project.report()["cached"]
    edit_in_disguise(project.root / "tests/test_it.py", "1 == 1", "1 == 2")
    assert "1 failed" in project.tiers("run", "t", "--cached", code=1)


def test_committed_files_in_dist_and_the_tiers_own_tests_are_inputs(project):
    project.write("dist/check.sh", "exit 0")
    project.pytest_tier(
        "def test_it(): pass", 'inputs = []\n[tier.u]\ncommand = ["sh", "dist/check.sh"]'
    )
    project.commit()
    for tier, file, text in (("u", "dist/check.sh", "exit 1"), ("t", "tests/test_it.py", "1 / 0")):
        project.tiers("run", tier)
        project.write(file, text)
        project.tiers("run", tier, "--cached", code=1)


@pytest.mark.parametrize("name", ["helper", "tool"], ids=["a tool", "the binary"])
def test_another_link_to_the_same_program_is_a_change(project, name):
    project.config(CONFIG.replace("exit $(cat ../code)", f"{name} check"))
    project.write("src/a.txt")
    # Like a virtualenv's python, it reads what lies beside the path that started it.
    script = '#!/bin/sh\n[ "$1" != check ] || exit $(cat "$0.code")'
    tool, _ = (project.write(f"../host/{each}", script) for each in ("tool", "helper"))
    project.write(f"../host/{name}.code", "0")
    project.env |= {"TOOL": tool, "PATH": f"{tool.parent}:{os.environ['PATH']}", "KEY": "hush-hush"}
    project.tiers("run", "t")
    assert is_reused(project)

    link = project.write(f"../other/{name}.code", "1").with_name(name)
    link.symlink_to(tool.with_name(name))
    project.env["PATH"] = f"{link.parent}:{project.env['PATH']}"
    if name == "tool":
        project.env["TOOL"] = link
    assert not is_reused(project, code=1)


def test_what_a_run_created_is_no_input_until_someone_else_changes_it(project):
    script = "echo really ran; mkdir -p out; date +%N > out/log"
    project.config(f'[tier.t]\ncommand = ["sh", "-c", "echo; {script}"]')
    project.write(".gitignore", "out\n")
    project.commit()
    for _ in range(2):  # the second run replaces the first one's file
        project.tiers("run", "t")
        assert is_reused(project)
    project.write("out/log", "edited")
    assert not is_reused(project)


def test_a_pass_is_not_kept_if_an_ignored_file_changed_while_it_ran(project):
    script = "echo; echo really ran; grep -q good state && echo evil > state"
    project.config(f'[tier.t]\ncommand = ["sh", "-c", "{script}"]')
    project.write(".gitignore", "state\n")
    project.write("state", "good")
    project.commit()
    project.tiers("run", "t")
    assert not is_reused(project, code=1)


def test_a_worktree_shares_passes_with_its_sibling_and_is_no_part_of_it(project):
    project.config('[tier.t]\ncommand = ["sh", "-c", "echo; echo really ran; grep -q good data"]')
    project.write("data", "good")
    project.commit()
    project.tiers("run", "t")
    project.git("worktree", "add", "-q", ".agents/worktrees/one")
    sibling = project.root / ".agents/worktrees/one"
    assert "(cached)" in project.tiers("run", "t", "--cached", cwd=sibling)
    (sibling / "data").write_text("evil")
    project.tiers("run", "t", "--cached", cwd=sibling, code=1)
    assert is_reused(project) and project.report()["untracked"] == []


def test_the_debug_log_gives_commands_and_the_reason_for_a_miss_and_no_secret(passed):
    passed.write("src/b.txt")
    output = passed.tiers("run", "t", "--cached", env={"TIERS_DEBUG": "1"})
    assert "debug: --cached: src/b.txt changed since the last pass" in output
    assert "git ls-files" in output and "hush-hush" not in output
    assert "debug:" not in passed.tiers("run", "t")


def test_a_test_that_a_mended_link_made_pass_is_not_flaky(project):
    project.pytest_tier("import os\ndef test_it(): assert os.readlink('link') == 'right'")
    link = project.root / "link"
    link.symlink_to(project.write("wrong", "the same").name)
    project.write("right", "the same")
    project.commit()
    project.tiers("run", "t", code=1)
    link.unlink()
    link.symlink_to("right")
    assert "flaky" not in project.tiers("run", "t").rpartition("t: passed")[2].partition("\n")[0]
