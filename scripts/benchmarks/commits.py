"""The share of a tier's time that `--affected` selects for each of a project's last commits.

Running the tier for each commit would take hours. So this uses the one record of HEAD, and gives
the real rules each commit's whole diff, with the files as they were in that commit. A function
that has been renamed since is not in that record, so its edits select too little. A commit that
changes the locked packages counts as selecting everything.
"""

import hashlib
import re
import statistics
import subprocess

from msgspec.structs import replace

from nox_tiers.cache.store import Cache
from nox_tiers.config.load import load
from nox_tiers.config.options import Options
from nox_tiers.history.history import History
from nox_tiers.plan import plan_for
from nox_tiers.select.affected.changes import Change, How
from nox_tiers.select.affected.code import Code
from nox_tiers.select.affected.record import Dependency, Use
from nox_tiers.select.affected.rules import choose
from nox_tiers.select.affected.session import store_for
from nox_tiers.system.masking import Masker

from . import measure

HOW = {"A": How.ADDED, "D": How.REMOVED}


def git(*words, cwd):
    return subprocess.check_output(["git", *words], cwd=cwd)


def chosen_for(commit, record, seconds, copy):
    """The reason for each test that it selects."""
    lock = git("diff", "-U0", f"{commit}^", commit, "--", "uv.lock", cwd=copy).decode()
    if re.search(r"^[+-].*url = ", lock, re.MULTILINE):
        return dict.fromkeys(record.tests, "the Python environment changed")
    git("checkout", "-q", commit, cwd=copy)
    changes = [Change("", How.COMMIT)]
    diff = git("diff", "--name-status", "--no-renames", f"{commit}^", commit, cwd=copy)
    for line in diff.splitlines():
        status, name = line.decode().split("\t")
        changes.append(Change(name, HOW.get(status, How.CONTENT)))
    # A record from before the commit would not know the modules that it adds.
    added = {change.path for change in changes if change.how is How.ADDED}
    added |= {name.removesuffix(".py").removesuffix("/__init__") for name in added}
    known = []
    for each in record.dependencies:
        is_new = each.path in added and each.use in (Use.RAN, Use.IMPORTED, Use.SOUGHT)
        known.append(Dependency(Use.ASKER) if is_new else each)
    record = replace(record, dependencies=known)
    digests = {}
    for name in git("ls-files", "-z", "*.py", cwd=copy).decode().split("\0")[:-1]:
        digests[name] = hashlib.sha256((copy / name).read_bytes()).hexdigest()
    loaded = record.loaded()
    code = Code(copy, digests, loaded, copy / ".git" / "outlines", Masker({}))

    def old_source(name):
        return git("show", f"{commit}^:{name}", cwd=copy)

    return choose(record, changes, code, old_source, (), seconds).chosen


def plan_of(given):
    project = load(given.project)
    return plan_for(project, project.variants[given.tier][0], Options())


def commits(given):
    """What each of the last 60 commits to `--source` selects. It runs none of those tests."""
    measure.seconds([*measure.TIERS, "run", given.tier, "--affected"], given.project)
    plan = plan_of(given)
    with Cache() as cache:
        record = store_for(plan, plan.root, cache).load()
    passed = {test: part for test, part in record.tests.items() if part}
    record = replace(record, tests=passed)
    seconds = History(plan.root, plan.variant).seconds()
    whole = sum(seconds[test] for test in passed)
    copy = measure.folder_with({})
    git("clone", "-qs", given.project, ".", cwd=copy)
    shares = []
    recent = git("rev-list", "--first-parent", "-60", "HEAD", "--", given.source, cwd=copy)
    for commit in recent.split():
        chosen = chosen_for(commit.decode(), record, seconds, copy)
        shares.append(sum(seconds[test] for test in chosen) / whole)
        reason = statistics.mode(chosen.values()) if chosen else ""
        print(f"  {shares[-1]:.2f} {commit[:8].decode()} {reason}", flush=True)
    small = sum(share < 0.25 for share in shares)
    print(f"{len(shares)} commits: median {statistics.median(shares):.2f}, {small} under a quarter")
    measure.row("the mean commit", statistics.mean(shares) * whole, "all tests", whole, 0.75)
