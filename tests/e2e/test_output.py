"""Standard output that is closed, full or not text."""

import shlex
import sys

import pytest
from support.project import linux_only, posix_only

pytestmark = posix_only


@linux_only
@pytest.mark.parametrize(("to", "cause"), [(">&-", "It is closed"), (">/dev/full", "No space")])
def test_a_closed_or_full_standard_output_is_an_error(project, to, cause):
    project.config('[tier.t]\ncommand = ["true"]')
    command = f"{shlex.quote(sys.executable)} -m nox_tiers run t {to}"
    assert (
        f"Standard output cannot be written: {cause}"
        in project.run("sh", "-c", command, code=3).stdout
    )


def test_a_closed_output_pipe_does_not_stop_the_run(project):
    project.script_tier("for n in range(200_000): print(n)")
    running = project.start("tiers", "run", "t")
    running.stdout.readline()
    running.stdout.close()
    assert running.wait() == 0
    assert (project.evidence() / "output.log").read_text().endswith("199999\n")


def test_output_that_is_not_text_and_has_no_lines_is_kept_as_it_is(project):
    project.script_tier("import sys; sys.stdout.buffer.write(b'\\xff\\0' * 2_000_000)")
    project.tiers("run", "t")
    assert (project.evidence() / "output.log").read_bytes().endswith(b"\xff\0" * 2_000_000)
