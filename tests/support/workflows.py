"""Reading and linting the workflows that a project has generated."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from ruamel.yaml import YAML

from nox_tiers.ci.render import WORKFLOW_FILES, render

# actionlint 1.7.12 is older than these parts of Actions. GitHub's own parser knows them.
_NEWER_SYNTAX = 'unexpected key "queue"|unknown permission scope "copilot-requests"'


def read_yaml(source):
    return YAML(typ="safe").load(source)


def jobs(project, event):
    return read_yaml(render(project)[WORKFLOW_FILES[event]])["jobs"]


def run_step(job):
    return next(step for step in job["steps"] if step.get("run", "").startswith("exec "))


def install_parser(folder):
    """GitHub's parser imports JSON in a way that Node.js refuses, so it is bundled first."""
    shutil.copy(Path(__file__).with_name("parse_workflows.mjs"), folder)
    packages = ["@actions/workflow-parser@0.3.61", "esbuild@0.28.2"]
    _accept(folder, [_program("npm"), "install", "--prefix=.", "--ignore-scripts", *packages])
    bundle = ["parse_workflows.mjs", "--bundle", "--platform=node", "--outfile=parser.cjs"]
    _accept(folder, [folder / "node_modules/.bin/esbuild", *bundle])
    return folder / "parser.cjs"


def lint_workflows(root, parser):
    """Fail unless GitHub's parser, actionlint, shellcheck and zizmor accept the generated files."""
    root = Path(root)
    workflows = sorted(root.glob(".github/workflows/tiers-*.yml"))
    actions = sorted(root.glob(".github/actions/*/action.yml"))
    assert workflows, f"{root} has no workflows"
    shellcheck = _program("shellcheck")
    _accept(root, [_program("node"), parser, *workflows, *actions])
    actionlint = [_program("actionlint"), "-shellcheck", shellcheck, "-ignore", _NEWER_SYNTAX]
    _accept(root, [*actionlint, *workflows])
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
