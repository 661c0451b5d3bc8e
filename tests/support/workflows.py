"""Reading and linting the workflows that a project has generated."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from ruamel.yaml import YAML


def read_yaml(source):
    return YAML(typ="safe").load(source)


def lint_workflows(root):
    """Fail unless actionlint, shellcheck and zizmor all accept what is in `root`/.github."""
    root = Path(root)
    workflows = sorted(root.glob(".github/workflows/*.yml"))
    actions = sorted(root.glob(".github/actions/*/action.yml"))
    assert workflows, f"{root} has no workflows"
    shellcheck = _program("shellcheck")
    _accept(root, [_program("actionlint"), "-shellcheck", shellcheck, *workflows])
    _accept(root, [_program("zizmor"), "--offline", "--strict-collection", *workflows, *actions])
    for action in actions:  # actionlint does not read the steps of an action
        for step in read_yaml(action)["runs"]["steps"]:
            if step.get("shell") == "bash":
                _accept(root, [shellcheck, "--shell=bash", "-"], step["run"].encode())


def _program(name):
    found = shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))
    assert found, f"{name} is not on PATH, so the workflows cannot be linted"
    return found


def _accept(root, command, script=b""):
    done = subprocess.run(command, cwd=root, input=script, capture_output=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
