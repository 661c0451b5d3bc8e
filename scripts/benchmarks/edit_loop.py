"""`--affected`, and the patched binary."""

import contextlib
import functools
import itertools
import json
import os
import shutil
import statistics
import subprocess
import time

from nox_tiers.cache.store import Cache
from nox_tiers.select.affected.session import store_for

from . import edits
from .commits import commits, plan_of
from .measure import (
    ENV,
    NOX,
    TIERS,
    empty_session,
    folder_with,
    latest,
    many_tests,
    medians,
    row,
    seconds,
)


def affected_run(given, *arguments, **options):
    command = [*NOX, "-s", given.tier, "--", "--affected", *arguments]
    return seconds(command, given.project, **options)


def chosen_tests(given):
    command = [*TIERS, "run", given.tier, "--plan", "--json", "--affected"]
    plan = json.loads(subprocess.check_output(command, cwd=given.project, env=ENV))["affected"]
    assert not plan["all"], plan["notes"]
    return plan["tests"]


@functools.cache
def whole_tier(project, tier, rounds):
    """Its time, and that of each of its tests. The run that made the record has warmed it."""
    (taken,) = medians(rounds, lambda: seconds([*NOX, "-s", tier], project), warm_up=False)
    results = latest(project, tier, "results.json")["results"]
    return taken, {result["test"]: result.get("seconds", 0) for result in results}


def recent_functions(given):
    affected_run(given)  # brings the record up to date
    return edits.drawn(given.project, given.source, given.commits, given.seed)


@contextlib.contextmanager
def history_restored(given):
    """Afterwards the record and the list of failures are as they were."""
    with Cache() as cache:
        record = store_for(plan_of(given), given.project, cache).outlines.parent
    failing = given.project / ".tiers" / given.tier / "failing.json"
    failures = failing.read_bytes()
    copy = shutil.copytree(record, folder_with({}) / "record")
    try:
        yield
    finally:
        shutil.copytree(copy, record, dirs_exist_ok=True)
        shutil.rmtree(copy)
        failing.write_bytes(failures)


@contextlib.contextmanager
def one_edit(given, function, statement):
    with history_restored(given), edits.edited(given.project, function, statement):
        yield


def is_reached(given, function):
    with edits.edited(given.project, function, edits.BREAKING):
        return any("the test runs it" in reason for reason in chosen_tests(given).values())


def until_a_failure(given):
    return affected_run(given, "-v", until=b"FAILED", may_end=True, codes=(0, 1))


def recording(given):
    """The run that makes the record. An argument that changes nothing gives it a new one."""
    affected_run(given)
    unused = (f"--ignore=no-such-folder-{os.urandom(4).hex()}" for _ in itertools.count())
    (ours,) = medians(given.slow_rounds, lambda: affected_run(given, next(unused)), warm_up=False)
    whole, _ = whole_tier(given.project, given.tier, given.slow_rounds)
    row("the recording run", ours, "the whole tier", whole, 1.1)


def large_recording(given):
    """The same at 20,000 tests, where a cost for each test shows."""
    folder = many_tests(20_000)
    unused = (f"--ignore=no-such-folder-{number}" for number in itertools.count())
    ours, plain = medians(
        given.slow_rounds,
        lambda: seconds([*TIERS, "run", "t", "--affected", next(unused)], folder),
        lambda: seconds([*TIERS, "run", "t"], folder),
    )
    row("recording 20,000 tests", ours, "a plain run", plain, 1.3)


def unchanged(given):
    ours, empty = medians(given.rounds, lambda: affected_run(given), empty_session())
    assert not latest(given.project, given.tier)["counts"]["passed"]
    row("--affected with nothing changed", ours, "an empty session", empty, 4)


def edit(given):
    """`--affected` after a harmless edit to one function."""
    functions, taken = recent_functions(given), []
    for function in itertools.islice(functions, given.functions):
        with one_edit(given, function, edits.HARMLESS):
            taken.append(affected_run(given))
        print(f"  {taken[-1]:7.2f}s {function}", flush=True)
    whole, _ = whole_tier(given.project, given.tier, given.slow_rounds)
    row(
        f"the median of {len(taken)} edits", statistics.median(taken), "the whole tier", whole, 0.12
    )
    row(f"the mean of {len(taken)} edits", statistics.mean(taken), "the whole tier", whole)


def failure(given):
    """Until pytest reports the first failure, after breaking a function that tests reach."""
    taken = []
    for function in recent_functions(given):
        if not is_reached(given, function):
            continue
        with one_edit(given, function, edits.BREAKING):
            taken.append(until_a_failure(given))
        print(f"  {taken[-1]:7.2f}s {function}", flush=True)
        if len(taken) == given.functions:
            break
    whole, _ = whole_tier(given.project, given.tier, given.slow_rounds)
    row("the first failure", statistics.median(taken), "the whole tier", whole, 0.08)


def breaking_commit(given):
    """The same for a real commit's whole diff, with a fault in one function that it changed."""
    affected_run(given)
    taken = []
    for commit, functions in edits.by_commit(given.project, given.source, given.commits):
        function = next((each for each in functions if is_reached(given, each)), None)
        if not function:
            continue
        with history_restored(given), edits.reverted(given.project, commit, given.source):
            if not edits.first_statement(given.project, function):
                continue  # the commit added it
            with edits.edited(given.project, function, edits.BREAKING):
                chosen = len(chosen_tests(given))
                taken.append(until_a_failure(given))
        print(f"  {taken[-1]:7.2f}s {commit[:8]} {chosen:4} chosen, {function}", flush=True)
        if len(taken) == given.functions:
            break
    whole, _ = whole_tier(given.project, given.tier, given.slow_rounds)
    row(
        f"the first failure in {len(taken)} commits",
        statistics.median(taken),
        "the whole tier",
        whole,
    )


def faults(given):
    """Break several functions at once. No test that was left out may fail in the whole tier."""
    functions, planted, chosen = recent_functions(given), [], set()
    _, times = whole_tier(given.project, given.tier, given.slow_rounds)
    for function in functions:
        with edits.edited(given.project, function, edits.BREAKING):
            tests = chosen_tests(given).keys()
        if len(chosen | tests) <= len(times) / 2:  # or few would be left that could show a miss
            planted.append(function)
            chosen |= tests
            print(f"  {len(tests):4} chosen for {function}", flush=True)
        if len(planted) == given.faults:
            break
    with contextlib.ExitStack() as stack:
        for function in planted:
            stack.enter_context(one_edit(given, function, edits.BREAKING))
        seconds([*NOX, "-s", given.tier], given.project, codes=(0, 1))
    results = latest(given.project, given.tier, "results.json")["results"]
    failed = {result["test"] for result in results if result["outcome"] == "failed"}
    print(
        f"{len(planted)} faults: {len(chosen)} of {len(times)} tests chosen, {len(failed)} failed"
    )
    assert failed <= chosen, f"missed: {sorted(failed - chosen)}"


def file(given):
    """One quick test file, against pytest alone in the same environment."""
    ours = [*NOX, "-s", given.tier, "--", given.quick_file]
    shell = [*TIERS, "shell", given.tier, "--", "python", "-c", "import sys; print(sys.prefix)"]
    prefix = subprocess.check_output(shell, cwd=given.project, env=ENV, text=True).split()[-1]
    plan = [*TIERS, "run", given.tier, "--plan", "--json"]
    variables = json.loads(subprocess.check_output(plan, cwd=given.project, env=ENV))["variables"]
    fixed = {name: each["value"] for name, each in variables.items() if each["origin"] == "env"}
    fixed |= {"PATH": f"{prefix}/bin:{ENV['PATH']}", "PYTHONPYCACHEPREFIX": f"{ENV['SCRATCH']}/pyc"}
    plain = [f"{prefix}/bin/pytest", "-p", "no:cacheprovider", given.quick_file]
    taken = medians(
        given.rounds,
        lambda: seconds(ours, given.project),
        lambda: seconds(plain, given.project, **fixed),
    )
    row("one quick file", taken[0], "plain pytest", taken[1], 1.3)


def patch(given):
    """The binary after a one-line edit, with its start check. It needs `--edit`."""
    if not given.edit:
        print("patch: name a bundled module of --project with --edit")
        return
    module = given.project / given.edit
    original = module.read_bytes()

    def until_the_binary(origin, *options):
        module.write_bytes(original + f"\nEDITED = {time.time_ns()}\n".encode())
        command = [*TIERS, "run", given.built_tier, "--offline", "--no-strict", *options]
        return seconds(command, given.project, until=origin)

    try:  # the full build comes first, since a patch starts from it
        full, ours = medians(
            given.slow_rounds,
            lambda: until_the_binary(b"(built now", "--rebuild"),
            lambda: until_the_binary(b"(patched with", "--affected"),
            warm_up=False,
        )
    finally:
        module.write_bytes(original)
    row("a patched binary", ours, "a full build", full, 0.08)


CASES = [
    recording,
    large_recording,
    unchanged,
    edit,
    commits,
    failure,
    breaking_commit,
    faults,
    file,
    patch,
]
