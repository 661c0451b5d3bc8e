"""Set-up and whole runs."""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .measure import (
    ENV,
    NOX,
    ROOT,
    TIERS,
    empty_session,
    folder_with,
    latest,
    many_tests,
    medians,
    row,
    seconds,
    until_the_runner,
)

NOXFILE = "import nox_tiers\nnox_tiers.register()\n"


def tier(given):
    """A warm tier against its documented command, alone and on two workers."""
    commands = [[*NOX, "-s", given.tier], given.baseline, f"{given.baseline} -n 2 --dist loadgroup"]
    sides = [lambda command=command: seconds(command, given.project) for command in commands]
    ours, plain, parallel = medians(given.slow_rounds, *sides, warm_up=not given.warm)
    row(given.tier, ours, "its command", plain, 0.53)
    row(given.tier, ours, "with -n 2", parallel, 1.0)


def start(given):
    """Until the runner starts, with the binary and the runtimes cached."""
    warm = functools.partial(until_the_runner, given.project, given.built_tier)
    ours, empty = medians(given.rounds, warm, empty_session())
    row("warm start", ours, "an empty session", empty, 3)
    if given.old_setup:
        (old,) = medians(given.slow_rounds, lambda: seconds(given.old_setup, given.project))
        row("warm start", ours, "the old set-up", old, 0.07)


def caches_in(folder):
    return {"TIERS_CACHE_DIR": folder, "UV_CACHE_DIR": f"{folder}/uv"}


def cold(given):
    """The environment, the build and the runtimes from an empty cache, against the build alone."""

    def from_nothing():
        with tempfile.TemporaryDirectory() as cache:
            return until_the_runner(given.project, given.built_tier, **caches_in(cache))

    def alone():
        if given.pyinstaller:
            return seconds(given.pyinstaller, given.project)
        command = [*TIERS, "run", given.built_tier, "--offline", "--rebuild"]
        return seconds(command, given.project, until=b"Binary:")

    ours, theirs = medians(given.slow_rounds, from_nothing, alone, warm_up=False)
    row("cold set-up", ours, "PyInstaller alone" if given.pyinstaller else "a rebuild", theirs, 1.2)


def worktree(given):
    """Until the runner starts in a second worktree, against the first with an empty cache."""
    cold_starts = []
    warm_starts = []
    for _ in range(given.slow_rounds):
        with tempfile.TemporaryDirectory() as folder:
            first = Path(folder, "first")
            second = Path(folder, "second")
            caches = caches_in(f"{folder}/cache")
            seconds(["git", "clone", "-q", given.project, first], folder)
            seconds(["git", "worktree", "add", "-q", "--detach", second], first)
            cold_starts.append(until_the_runner(first, given.built_tier, **caches))
            warm_starts.append(until_the_runner(second, given.built_tier, **caches))
    ours = statistics.median(warm_starts)
    row("a second worktree", ours, "a cold start", statistics.median(cold_starts), 0.15)


def cached(given):
    command = [*NOX, "-s", given.tier, "--", "--cached"]
    ours, empty = medians(given.rounds, lambda: seconds(command, given.project), empty_session())
    assert latest(given.project, given.tier)["cached"]
    row("--cached", ours, "an empty session", empty, 3)


def listing(given):
    folders = given.project, folder_with({"noxfile.py": ""})
    sides = [
        lambda folder=folder: seconds([*NOX, "-l"], folder, codes=(0, 3)) for folder in folders
    ]
    ours, empty = medians(given.rounds * 2, *sides)
    row("nox -l", ours, "an empty noxfile", empty, 1.4)


def shards(given):
    """Four shards, by the durations that `--save-durations` recorded."""
    if not (given.project / given.durations).is_file():
        print(f"shards: run {given.built_tier} with --save-durations first")
        return
    durations, loads, tests = json.loads((given.project / given.durations).read_bytes()), [], []
    for index in range(1, 5):
        options = ["--offline", "--workers", "1", "--shard", f"{index}/4", "--collect-only"]
        seconds([*TIERS, "run", given.built_tier, *options], given.project, codes=(1,))
        results = latest(given.project, given.built_tier, "results.json")
        loads.append(sum(durations.get(test, 0) for test in results["assigned"]))
        tests += results["assigned"]
    assert sorted(tests) == sorted(results["selection"]), "a test is not in exactly one shard"
    row(f"the slowest shard of {len(tests)} tests", max(loads), "the mean", sum(loads) / 4, 1.1)


def output(given):
    """1 GB of varied output, with five secrets bound."""
    secrets = {f"KEY_{n}": f"ghp_{os.urandom(18).hex()}" for n in range(5)}
    sample = "".join(path.read_text() for path in sorted(ROOT.glob("src/**/*.py")))
    writer = "import sys\nblock = open('sample', 'rb').read()\n"
    writer += "for _ in range(10**9 // len(block) + 1): sys.stdout.buffer.write(block)\n"
    config = f"[tier.t]\ncommand = {[sys.executable, 'w.py']}\nsecrets = {list(secrets)}\n"
    folder = folder_with({"tiers.toml": config, "w.py": writer, "sample": sample})
    started = time.perf_counter()
    child = subprocess.Popen(
        [*TIERS, "run", "t"], cwd=folder, env=ENV | secrets, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    speed, memory = 1000 / (time.perf_counter() - started), usage.ru_maxrss / 1000
    verdict = "met" if speed >= 50 and memory < 150 else "MISSED"
    print(f"output {speed:.0f} MB/s in {memory:.0f} MB | target 50 MB/s in 150 MB: {verdict}")


def scale(given):
    """Our own time, at ten times the files and ten times the tests."""

    def with_files(count):
        files = {f"d{n // 100}/f{n}.txt": f"{n}\n" * 200 for n in range(count)}
        folder = folder_with(files | {"tiers.toml": '[tier.t]\ncommand = ["true"]'})
        subprocess.run("git init -q && git add -A && sleep 2", shell=True, cwd=folder, check=True)
        return lambda: seconds([*TIERS, "run", "t", "--cached"], folder)

    def with_tests(count):
        folder = many_tests(count)
        whole = seconds([*TIERS, "run", "t"], folder)
        return whole - latest(folder, "t")["timings"]["tests"], whole

    many, usual = medians(given.rounds, with_files(30_000), with_files(3_000))
    row("30,000 files", many, "3,000 files", usual, 10)
    with_tests(100)  # makes the environment
    many, usual = with_tests(86_000), with_tests(8_600)
    row("86,000 tests, less pytest", many[0], "8,600 tests", usual[0], 10)
    row("86,000 tests, with pytest and our plugin", many[1], "8,600 tests", usual[1])


def tox(given):
    """One test, warm."""
    folder = folder_with(
        {
            "tests/test_it.py": "def test_it(): pass\n",
            "tiers.toml": '[tier.t]\npaths = ["tests"]\n',
            "noxfile.py": NOXFILE,
            "tox.ini": "[testenv]\nskip_install = true\ndeps = pytest\ncommands = pytest tests\n",
        }
    )
    venv = Path(ENV["SCRATCH"], "tox")
    seconds([ENV["UV"], "venv", "-p", sys.executable, venv], folder)
    seconds([ENV["UV"], "pip", "install", "-p", venv, "tox"], folder)
    commands = [*NOX, "-s", "t"], [venv / "bin" / "tox", "-e", "py"]
    sides = [lambda command=command: seconds(command, folder) for command in commands]
    ours, theirs = medians(given.rounds, *sides)
    row("one test", ours, "tox", theirs)


def github(given):
    """What the service adds to a warm start, and a clone of 100 MB through it."""
    config = """
        github.repo."acme/large".source = "large"
        tier.plain = { command = ["true"] }
        tier.served = { command = ["true"], services = ["github"] }
        tier.clone = { command = ["{python}", "clone.py"], services = ["github"], python = {} }
    """
    program = """
import json, statistics, subprocess, tempfile, time
def clone(*source, clients=1):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        commands = [["git", "clone", "-q", *source, f"{folder}/{n}"] for n in range(clients)]
        assert not any([child.wait() for child in list(map(subprocess.Popen, commands))])
        return time.perf_counter() - started
sides = [["https://github.com/acme/large"], ["--no-local", "large"]]
taken = [[clone(*side) for side in sides] for _ in range(5)]
clone("--bare", *sides[0], clients=20)
json.dump([statistics.median(column) for column in zip(*taken)], open("seconds.json", "w"))
"""
    folder = folder_with({"tiers.toml": config, "clone.py": program, "large/README": ""})
    for number in range(100):
        (folder / f"large/{number}").write_bytes(os.urandom(10**6))
    identity = "-c user.name=Test -c user.email=test@example.invalid"
    seconds(
        f"git init -q && git add . && git {identity} commit -qm Add && git gc -q", folder / "large"
    )
    runs = [
        functools.partial(seconds, [*TIERS, "run", name], folder) for name in ("served", "plain")
    ]
    served, plain = medians(given.rounds, *runs)
    row("warm start with the github service", served, "without", plain, round(1 + 0.5 / plain, 2))
    seconds([*TIERS, "run", "clone"], folder)
    through, direct = json.loads((folder / "seconds.json").read_text())
    row("100 MB clone through it", through, "git clone --no-local", direct, 2)
    print("20 clients at once: all succeeded")


def ignored(given):
    """`--cached` with 30,000 files that git ignores, against as many that it tracks."""

    def with_files(gitignore):
        files = {f"data/d{n // 100}/f{n}.txt": f"{n}\n" * 200 for n in range(30_000)}
        files |= {"tiers.toml": '[tier.t]\ncommand = ["true"]', ".gitignore": gitignore}
        folder = folder_with(files)
        subprocess.run("git init -q && git add -A && sleep 2", shell=True, cwd=folder, check=True)

        def reuse():
            return seconds([*TIERS, "run", "t", "--cached"], folder)

        reuse()
        reuse()
        assert latest(folder, "t")["cached"]
        return reuse

    ours, tracked = medians(given.rounds, with_files("data"), with_files(""))
    row("--cached with 30,000 ignored files", ours, "tracked ones", tracked, 1.5)


def other(given):
    """A warm start and a whole run, against another installation of nox-tiers: `--other`."""
    if not given.other:
        print("other: name the `tiers` of another installation with --other")
        return
    own = Path(sys.executable).with_name("tiers")
    apart = caches_in(f"{ENV['SCRATCH']}/other")  # two versions would undo each other's caching

    def sides(*arguments, **options):
        return [
            lambda: seconds([own, "run", *arguments], given.project, **options),
            lambda: seconds([given.other, "run", *arguments], given.project, **options, **apart),
        ]

    ours, theirs = medians(given.rounds, *sides(given.built_tier, "--offline", until=b"$ pytest"))
    row("warm start", ours, "the other", theirs, 1)
    ours, theirs = medians(given.slow_rounds, *sides(given.tier))
    row(given.tier, ours, "the other", theirs, 1)


CASES = [
    tier,
    start,
    cold,
    worktree,
    cached,
    listing,
    shards,
    output,
    scale,
    ignored,
    tox,
    github,
    other,
]
