"""A first config, from the way a project runs its tests and the program that it ships."""

import itertools
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import tomlkit

from nox_tiers.ci.collect import cause_of
from nox_tiers.config.merge import Raw
from nox_tiers.init.binary import binary_table, console_scripts, specs_in
from nox_tiers.init.commands import Found, Kind
from nox_tiers.init.discovery import ROOT_ON_PATH, Collected, Collector, described, named_like_tests
from nox_tiers.init.layout import tier_name
from nox_tiers.init.packages import candidates
from nox_tiers.init.practice import practice_of
from nox_tiers.init.suite import find_suite
from nox_tiers.init.toolchains import command_tiers
from nox_tiers.inputs.tree import unignored
from nox_tiers.inside.probe.ids import lies_in
from nox_tiers.provision.python.interpreter import installed_interpreter
from nox_tiers.provision.python.project import is_project, pinned_python
from nox_tiers.system import console, platforms

_MOST_TIERS = 3
_ASKING = "Asking pytest for the tests, with the network denied. No test runs."
_JUNIT = "{evidence}/junit.xml"
# This one release does not start a skipped test, and xmlrunner crashes if that is the first.
# https://github.com/python/cpython/issues/113267
_XMLRUNNER_ON_3_12_1 = (
    "import os, runpy, sys, time, xmlrunner.result as result; sys.path[0] = os.getcwd(); "
    "result._XMLTestResult.start_time = time.time(); runpy.run_module('xmlrunner', alter_sys=True)"
)
# A tier sets these itself, or they are for the programs that install packages.
_NOT_FOR_A_TIER = re.compile(
    r"PATH|HOME|TMPDIR|VIRTUAL_ENV|(UV|PIP|POETRY|PDM|HATCH|TOX)_\w+|TOXENV"
)
_ON_PULL_REQUESTS = ["pull_request", "push"]
_EXAMPLE = """\
# No tests were found. A tier names either pytest's `paths` or a `command`:
#
# [tier.tests]
# command = ["make", "test"]
# ci.on = ["pull_request", "push"]
"""


class Proposal(NamedTuple):
    config: str
    tiers: dict[str, str]
    """What each tier holds, in words."""
    first: list[str]
    """The tiers to run first: those of a pull request."""
    warnings: Sequence[str] = ()
    failures: Sequence[str] = ()
    """The sources that were tried and failed."""
    left_out: Sequence[str] = ()
    """What the project does, and no tier."""


def propose(root: Path) -> Proposal:
    draft = _Draft(root)
    others = command_tiers(root, draft.files)
    if draft.practice.tests:
        draft.add_own_commands()
    elif named_like_tests(draft.files) or (is_project(root) and not others):
        draft.add_what_pytest_finds(most=max(1, _MOST_TIERS - len(others)))
    draft.add_binary()
    draft.add_other_languages(others)
    return draft.proposal()


class _Draft:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = unignored(root)
        self.practice = practice_of(root, self.files)
        self.failures = self.practice.failures
        self.left_out = self.practice.left_out
        self.warnings: list[str] = []
        # Pin the Python that a run takes today, so that CI takes it too.
        self.version: Raw = {} if pinned_python(root) else {"version": self.practice.version}
        self.choices = [self.version | each for each in candidates(root, self.files)]
        self.python: Raw | None = None
        self.binary: Raw = {}
        self.tiers: dict[str, Raw] = {}
        self.in_python: list[str] = []
        self.counts: dict[str, int] = {}
        self.unselected: set[str] = set()

    def add_own_commands(self) -> None:
        own = {key: value for key, value in self.practice.tests[0].python.items() if value}
        if own:
            others = [each for each in self.choices if each != self.version | own]
            self.choices = [self.version | own, *others]
        selected: set[str] = set()
        for found in self.practice.tests:
            console.say(f"In {self.practice.source}, the project runs `{found.line}`.")
            env = self._variables(found)
            if found.kind is Kind.PYTEST:
                console.say(_ASKING)
                tier = self._pytest_tier(found, env, selected)
            else:
                tier = self._command_tier(found, env)
            folder = tier.get("paths", ["tests"])[0] if self.tiers else "tests"
            self.tiers[tier_name(folder, self.tiers)] = tier
        if own and self.python != self.choices[0]:
            self.left_out.append(f"its own choice of packages, {described(own)}, which failed")
        if selected:
            self._allow_the_rest(selected)

    def add_what_pytest_finds(self, most: int) -> None:
        console.say(_ASKING)
        self.left_out.append(
            "the project's own test command, as none was found that can be followed. "
            "Compare the tiers with it"
        )
        collector = Collector(self.root, self.failures)
        configs = [name for name in self.files if re.fullmatch(r"[^/]+/pytest\.(ini|toml)", name)]
        configs = [name for name in configs if not name.startswith("test")]
        if len(configs) == 1:  # pytest would not find it, so the project must be naming it
            found = Found(Kind.PYTEST, ["-c", configs[0], "--rootdir=."], {}, {}, False, "pytest")
            self.tiers["tests"] = self._pytest_tier(found, {}, set())
            return
        suite = find_suite(collector, self.files, self.choices, most)
        self.python = suite.python
        for part, collected, deps in suite.tiers:
            description = _holding(part.paths)
            if part.ignored:
                description += f", except {', '.join(part.ignored)}"
            keys = {"description": description, "paths": part.paths, "args": part.args}
            self.tiers[part.name] = keys | {"python.deps.add": list(deps)} | _env(collector.env)
            self._review(description, collected)
        if suite.separate:
            self.unselected.update(suite.separate)
            self.warnings.append(
                "These projects need environments of their own, and are in no tier: "
                f"{', '.join(suite.separate)}.\n"
                "  Run `tiers init --force` in each to give it tiers."
            )

    def add_binary(self) -> None:
        self.in_python = list(self.tiers)
        specs = specs_in(self.root)
        if not (self.tiers or specs):
            return
        if self.python is None:
            self.python = self.choices[0]
        self.binary = binary_table(self.root, self.files, self.python)
        if self.binary.get("name") in console_scripts(self.root):
            for tier in self.tiers.values():
                tier["binary"] = "source"
        self.left_out += [f"the spec {spec}: a project has one binary" for spec in specs[1:]]

    def add_other_languages(self, others: dict[str, Raw]) -> None:
        if len(others) == 1 and not self.tiers:
            others = {"tests": next(iter(others.values()))}
        self.tiers |= others

    def proposal(self) -> Proposal:
        pinned = pinned_python(self.root)
        if self.python is not None and pinned and not installed_interpreter(pinned):
            self.warnings.append(
                f".python-version names {pinned}, which this machine lacks. A run stops unless uv "
                "can download it, or you pass --no-strict."
            )
        tiers = {}
        for name, tier in self.tiers.items():
            tiers[name] = {k: value for k, value in tier.items() if value or k.startswith("env.")}
            tiers[name]["ci.on"] = _ON_PULL_REQUESTS
        first = list(tiers)
        tiers |= self._on_other_pythons()
        tables: dict[str, Raw] = {}
        if self.in_python or self.binary:
            tables["python"] = self.python or {}
        if self.binary:
            tables["binary"] = self.binary
        if tiers:
            tested = self.practice.platforms or [platforms.current().name]
            tables["defaults"] = {"ci.platforms": tested}
            self.left_out.append("the network, which a tier denies unless its `network` allows it")
        tables |= {f"tier.{name}": tier for name, tier in tiers.items()}
        if self.unselected:
            tables["check"] = {"allow-unselected": sorted(self.unselected)}
        contents = {}
        for name, tier in tiers.items():
            count = self.counts.get(tier["description"])
            contents[name] = tier["description"] + (f" ({count})" if count else "")
        lists = (self.warnings, self.failures, self.left_out)
        config = _as_toml(tables) + ("" if tiers else _EXAMPLE)
        return Proposal(config, contents, first, *(list(dict.fromkeys(each)) for each in lists))

    def _variables(self, found: Found) -> Raw:
        env = {}
        for name, value in found.variables.items():
            if "$" in value:
                self.left_out.append(f"the variable {name}, whose value is a secret or is computed")
            elif _NOT_FOR_A_TIER.fullmatch(name) or not name.isidentifier():
                self.left_out.append(f"the variable {name}")
            else:
                env[name] = value
        if found.root_on_path and found.kind is Kind.PYTEST:
            given = [name for name in env.get("PYTHONPATH", "").split(":") if name.strip(".")]
            env["PYTHONPATH"] = ":".join(dict.fromkeys([ROOT_ON_PATH["PYTHONPATH"], *given]))
        return env

    def _command_tier(self, found: Found, env: Raw) -> Raw:
        if self.python is None:
            self.python = self.choices[0]
        tier: Raw = {"description": f"The tests that `{found.line}` runs"}
        if found.kind is Kind.UNITTEST:  # xmlrunner is unittest's own program, with a JUnit report
            python = installed_interpreter(self.practice.version)
            start = ["-m", "xmlrunner"]
            if python and python.version == "3.12.1":
                start = ["-c", _XMLRUNNER_ON_3_12_1]
            tier["command"] = ["python", *start, *found.arguments, f"--output-file={_JUNIT}"]
            tier["junit"] = _JUNIT
            tier["python.deps.add"] = ["unittest-xml-reporting"]
        else:
            tier["command"] = ["python", *found.arguments]
        return tier | _env(env)

    def _pytest_tier(self, found: Found, env: Raw, selected: set[str]) -> Raw:
        words = self._expanded(found.arguments)
        _take(words, "--junitxml", "--junit-xml")  # a tier has its own
        workers = _take(words, "-n", "--numprocesses")
        collector = Collector(self.root, self.failures)
        collector.env = env
        choices = self.choices if self.python is None else [self.python]
        self.python, collected = collector.best(choices, words)
        if collector.env != env:
            self.warnings.append("The tests import from the project's root, so the tier adds it.")
        markers = _take(words, "-m")
        paths = collected.paths
        if collected.failure:
            paths = [word for word in words if word[:1] != "-" and (self.root / word).is_dir()]
        for path in paths:  # pytest has said which words are paths
            for number in reversed(range(len(words))):
                if _plain_path(words[number]) == path:
                    del words[number]
                    break
        description = _holding(paths or ["."])
        if markers:
            description += f", marked `{markers}`"
        self._review(description, collected)
        selected.update(collected.files)
        key = "modules" if "--pyargs" in words else "paths"
        return {
            "description": description,
            key: paths or ["."],
            "markers": markers,
            "args": [word for word in words if word != "--pyargs"],
            "workers": int(workers) if workers.isdecimal() else workers and "auto",
            **_env(collector.env),
        }

    def _expanded(self, words: Sequence[str]) -> list[str]:
        """As the shell would, for words such as tests/*.py."""
        expanded = []
        for before, word in itertools.pairwise(["", *words]):
            is_glob = re.fullmatch(r"\w[^*]*/[^*]*\*[^*]*", word) and "glob" not in before
            matches = sorted(self.root.glob(word)) if is_glob else []
            if matches:
                self.left_out.append(f"the glob {word}: the tier names the files of today")
            expanded += [path.relative_to(self.root).as_posix() for path in matches] or [word]
        return expanded

    def _review(self, description: str, collected: Collected) -> None:
        self.counts[description] = len(collected.tests)
        self.unselected |= collected.left_out
        fix = ""
        if collected.missing:
            fix = (
                f"\n  Add the missing package for {', '.join(collected.missing)} to `python.deps`."
            )
        if collected.failure:
            self.warnings.append(f"{description} were not checked. {collected.failure}{fix}")
        if collected.errors:
            lines = [f"    {file}: {cause_of(text)}" for file, text in collected.errors.items()]
            count = console.counted(len(lines), "file")
            head = f"{description} will fail: pytest cannot collect {count}."
            self.warnings.append("\n".join([head, *lines[:5]]) + fix)
        if collected.left_out:
            names = ", ".join(sorted(collected.left_out)[:5])
            self.warnings.append(
                f"Your pytest settings deselect some tests ({names}). The tiers keep that, and "
                "check.allow-unselected names them."
            )

    def _allow_the_rest(self, selected: Collection[str]) -> None:
        """The folders of tests that the project's own command does not reach either."""
        rest = set()
        for file in named_like_tests(self.files).difference(selected):
            path = PurePosixPath(file)
            for part in map(str, [*reversed(path.parents), path]):
                if not any(lies_in(other, part) for other in selected):
                    rest.add(part)
                    break
        if rest:
            self.unselected |= rest
            self.warnings.append(
                f"The project's command finds no test in {', '.join(sorted(rest)[:5])}. The tiers "
                "keep that, and check.allow-unselected names each such path."
            )

    def _on_other_pythons(self) -> dict[str, Raw]:
        """Apart from each tier, so that a run of that stays quick."""
        pythons = self.practice.pythons if self.in_python else {}
        rows: Raw = {}
        for version, python in pythons.items():
            keys = [key for key in python if key == "version" or key in (self.python or {})]
            pairs = ", ".join(f"python.{key} = {json.dumps(python[key])}" for key in keys)
            row = tomlkit.value(f"{{ {pairs} }}")
            rows[f"matrix.python.{version}"] = row
        absent = [version for version in pythons if not installed_interpreter(version)]
        if absent:
            self.warnings.append(
                f"CI also tests Python {', '.join(absent)}, which this machine lacks. "
                "A run of those rows asks uv for it."
            )
        if not rows:
            return {}
        tiers = {}
        for name in self.in_python:
            description = f"`{name}` on Python {', '.join(pythons)}"
            tiers[f"{name}_pythons"] = {"description": description, "base": name, **rows}
            tiers[f"{name}_pythons"]["ci.on"] = _ON_PULL_REQUESTS
        return tiers


def _holding(paths: Sequence[str]) -> str:
    return "The project's tests" if paths == ["."] else f"The tests in {', '.join(paths)}"


def _env(variables: Raw) -> Raw:
    return {f"env.{name}": value for name, value in variables.items()}


def _plain_path(word: str) -> str:
    return str(PurePosixPath(word.replace("{project}", ".")))


def _take(words: list[str], *options: str) -> str:
    """Remove an option from the words, and return its value."""
    for number, word in enumerate(words):
        for option in options:
            joined = f"{option}=" if option.startswith("--") else option
            if word == option and words[number + 1 :]:
                del words[number]
                return words.pop(number)
            if word.startswith(joined):
                return words.pop(number).removeprefix(joined).removeprefix("=")
    return ""


def _as_toml(tables: dict[str, Raw]) -> str:
    document = tomlkit.document()
    for header, keys in tables.items():
        given = tomlkit.table()
        for key, value in keys.items():
            given.add(tomlkit.key(key.split(".", 2)), value)
        if tier := header.partition(".")[2]:
            document.setdefault("tier", tomlkit.table(is_super_table=True))[tier] = given
        else:
            document[header] = given
    return tomlkit.dumps(document)
