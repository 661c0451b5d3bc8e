"""Runs a project's workflows with nektos/act, on this machine and with no container.

Marketplace actions are played by those in actions/. `sudo` only writes down its arguments, and so
does `gh`, except that it offers each folder in `releases` as a release.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from nox_tiers.cache.store import cache_root
from nox_tiers.ci.install import LOCK
from nox_tiers.system.network import network_settings

STAND_INS = Path(__file__).with_name("actions")
_RECORDER = """#!/bin/bash
case "$1 $2" in
  "release list") ls "$STAND_INS/releases" ;;
  "release view") ls "$STAND_INS/releases/$3" ;;
  "release download") mkdir -p "$7" && cp "$STAND_INS/releases/$3"/$5 "$7" ;;
  *) echo "$(basename "$0") $*" >> "$STAND_INS/calls" ;;
esac
"""


class Run(NamedTuple):
    results: dict
    """Of each job that started, by its id. A matrix fails if one of its runs does."""
    logs: dict
    artifacts: Path
    calls: list
    whole_log: str


class Act:
    def __init__(self, folder, wheel):
        """All jobs share one Python. It has the wheel already, so `pip install` is short."""
        self.folder = folder
        self.env = network_settings(os.environ) | {
            "ACT_DISABLE_VERSION_CHECK": "1",
            "HOME": str(folder / "home"),
            "PATH": os.pathsep.join([str(folder / "bin"), os.environ["PATH"]]),
            "STAND_INS": str(folder),
            "UV_CACHE_DIR": str(cache_root() / "uv-downloads"),
            "UV_PYTHON_DOWNLOADS": "never",
        }
        for name in ("bin/gh", "bin/sudo"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(_RECORDER)
            (folder / name).chmod(0o755)
        (folder / "home").mkdir()
        python = folder / "python"
        for command in (
            ["venv", "-q", "-p", sys.executable, python],
            ["pip", "install", "-q", "-p", python, "-r", LOCK],
            ["pip", "install", "-q", "-p", python, "pip", wheel],
        ):
            subprocess.run([find_uv_bin(), *command], env=self.env, check=True)

    def run(self, root, workflow, event, payload, *options):
        for name in ("artifacts", "jobs", "releases"):
            (self.folder / name).mkdir(exist_ok=True)
        (self.folder / "calls").write_text("")
        (self.folder / "event.json").write_text(json.dumps(payload))
        command = [
            *("act", event, "--workflows", f".github/workflows/{workflow}", "--json"),
            *("--eventpath", self.folder / "event.json", "--secret", "GITHUB_TOKEN=job-token"),
            *("-P", "ubuntu-24.04=-self-hosted", "-P", "ubuntu-22.04=-self-hosted"),
            *("-P", "ubuntu-24.04-arm=-self-hosted", "--container-daemon-socket", "-"),
            *("--action-offline-mode", "--action-cache-path", self.folder / "jobs"),
            *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
            *("--no-cache-server", "--concurrent-jobs", "1", *_stand_ins(root), *options),
        ]
        done = subprocess.run(
            command, cwd=root, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        shutil.rmtree(self.folder / "jobs")
        shutil.rmtree(self.folder / "releases")
        artifacts = (self.folder / "artifacts").replace(tempfile.mkdtemp(dir=self.folder))
        calls = (self.folder / "calls").read_text().splitlines()
        results, logs, whole_log = _read(done.stdout.decode(errors="replace"))
        return Run(results, logs, artifacts, calls, whole_log)


def _stand_ins(root):
    """act copies the work tree itself in place of actions/checkout."""
    texts = "".join(file.read_text() for file in root.glob(".github/**/*.yml"))
    for owner, name, commit in set(re.findall(r"uses: ([\w-]+)/([\w-]+)@([0-9a-f]{40})", texts)):
        if (STAND_INS / name).is_dir():
            yield f"--local-repository={owner}/{name}@{commit}={STAND_INS / name}"


def _read(output):
    results, logs, lines = {}, defaultdict(str), []
    for line in output.splitlines():
        entry = json.loads(line) if line.startswith("{") else {"msg": line}
        job, text = entry.get("jobID"), entry["msg"].rstrip("\n")
        logs[job] += f"{text}\n"
        lines.append(f"[{job}] {text}")
        if entry.get("jobResult") in ("success", "failure") and results.get(job) != "failure":
            results[job] = entry["jobResult"]
    return results, dict(logs), "\n".join(lines)
