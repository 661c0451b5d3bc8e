"""How a project runs its tests today: by its workflows, or else by tox, hatch or make."""

import functools
import re
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Cache
from nox_tiers.config.merge import Raw
from nox_tiers.config.schema.python import Python
from nox_tiers.init.commands import Follower, Found, Kind, tox_environment
from nox_tiers.init.packages import has_tox, hatch_test_environment
from nox_tiers.init.workflows import Job, jobs_in, platform_of
from nox_tiers.provision.python import tox_hatch
from nox_tiers.provision.python.interpreter import (
    allows,
    installed_interpreter,
    minor_version,
    own_interpreter,
    python_request,
)
from nox_tiers.provision.python.packaging_tools import PackagingTools, project_uv
from nox_tiers.provision.python.project import pinned_python, required_python, table
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import TiersError

_SUPPORTED = re.compile(r"(pypy)?3\.([89]|\d\d)(\.\d+)?t?")


class Practice(NamedTuple):
    tests: list[Found]
    source: str
    """Where the commands come from, in words."""
    version: str
    pythons: dict[str, Raw]
    """The other Pythons that it tests, each as its changes to `[python]`."""
    platforms: list[str]
    left_out: list[str]
    failures: list[str]


def practice_of(root: Path, files: Collection[str]) -> Practice:
    with Cache() as cache, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        variables = project_uv(root, root, Python(), cache).variables
        tools = PackagingTools(root, Path(folder).resolve(), variables, cache)
        return _Search(tools).practice(files)


class _Search:
    def __init__(self, tools: PackagingTools) -> None:
        self._tools = tools
        self._root = tools.root
        self._left_out: list[str] = []
        self._failures: list[str] = []
        self._pythons: list[str] = []
        self._runners: list[str] = []
        self._installed = functools.cache(installed_interpreter)

    def practice(self, files: Collection[str]) -> Practice:
        followed = {job: self._follow(job) for job in jobs_in(self._root, self._failures)}
        testing = [job for job in followed if followed[job].found]
        testing.sort(key=lambda job: not _known_runners(followed[job]))
        # A job that seems to run tests, in a way that we cannot follow, still tells where.
        testing = testing or [job for job in followed if _seems_to_test(followed[job])]
        tests: list[Found] = []
        source = ""
        if testing:
            source = f"the job {testing[0].name} of {testing[0].file}"
            tests = self._take(followed[testing[0]])
            self._left_out += testing[0].differences()
            if not tests:
                for step in testing[0].steps(""):
                    self._left_out += [f"the variable {name}" for name in step.variables]
            self._compare(testing[0], followed)
        elif followed:
            self._name_jobs(followed)
        version = self._version_among(testing[0].pythons if testing else [])
        if not tests:
            tests, source = self._from_a_usual_command(files, version) or (tests, source)
        pythons = self._other_pythons(tests, version)
        platforms = sorted(set(filter(None, map(platform_of, self._runners))))
        return Practice(tests, source, version, pythons, platforms, self._left_out, self._failures)

    def _from_a_usual_command(
        self, files: Collection[str], version: str
    ) -> tuple[list[Found], str] | None:
        for command in self._usual_commands(files):
            follower = Follower(self._tools, version)
            follower.follow(command)
            self._failures += follower.failures
            if follower.found:
                return self._take(follower), f"`{command}`"
        return None

    def _follow(self, job: Job) -> Follower:
        version = self._version_among(job.pythons)
        follower = Follower(self._tools, version)
        for step in job.steps(version):
            follower.follow(step.script, step.variables)
        self._failures += follower.failures
        return follower

    def _take(self, follower: Follower) -> list[Found]:
        """The commands that can share one environment, less those that repeat one."""
        tests: list[Found] = []
        commands = list(follower.commands)
        # Beside pytest or unittest, a script with "test" in its name may only prepare them.
        runners = _known_runners(follower) or follower.found
        for found in follower.found:
            if any(found[:4] == other[:4] for other in tests):
                continue
            if found in runners and found.python == runners[0].python and len(tests) < 3:
                tests.append(found._replace(variables=self._portable(found.variables)))
            else:
                commands.append(found.line)
        self._left_out += follower.settings
        self._left_out += [f"the command `{_short(each)}`" for each in commands]
        for number, found in enumerate(tests):  # tox's own folders will be gone
            words = [self._portable({"": word})[""] for word in found.arguments]
            tests[number] = found._replace(arguments=words)
        return tests

    def _portable(self, texts: dict[str, str]) -> dict[str, str]:
        """With our placeholders for the folders of this machine. Other braces stay text."""
        portable = {}
        for name, text in texts.items():
            text = re.sub(r"\$\{?(PWD|GITHUB_WORKSPACE)\b\}?", lambda _: str(self._root), text)
            text = re.sub(r"(?<!\$)(\{[\w.]+\})", r"{\1}", text)
            of_tox = re.escape(str(self._tools.scratch / "tox"))
            text = re.sub(rf"{of_tox}([\\/][^\\/]+([\\/](tmp|log)\b)?)?", "{home}", text)
            portable[name] = text.replace(str(self._root), "{project}")
        return portable

    def _compare(self, chosen: Job, followed: dict[Job, Follower]) -> None:
        """Take the Pythons and systems of each job that runs the same, and name the rest."""
        lines = {found.line for found in followed[chosen].found}
        others = []
        for job, follower in followed.items():
            if job is chosen or lines.intersection(found.line for found in follower.found):
                self._pythons += job.pythons
                self._runners += job.runners
            if job is chosen:
                continue
            commands = {f"`{_short(found.line)}`" for found in follower.found}
            if commands:
                runs = ", ".join(sorted(commands))
                self._left_out.append(f"the job {job.name} of {job.file}, which runs {runs}")
            else:
                others.append(job)
        self._name_jobs(others)

    def _name_jobs(self, jobs: Collection[Job]) -> None:
        for file in sorted({job.file for job in jobs}):
            names = [job.name for job in jobs if job.file == file]
            self._left_out.append(f"other jobs of {file}: {', '.join(names)}")

    def _usual_commands(self, files: Collection[str]) -> Iterator[str]:
        if has_tox(self._root, files):
            yield "tox"
        environments = table(tox_hatch.hatch_settings(self._root), "envs")
        name = hatch_test_environment(self._root)
        if name == "hatch-test":
            yield "hatch test"
        elif name:
            scripts = table(environments, f"{name}.scripts")
            runs = [script for script in ("test", "run", *scripts) if script in scripts]
            yield f"hatch run {name}:{[*runs, 'pytest'][0]}"
        elif "test" in table(environments, "default.scripts"):
            yield "hatch run test"
        if "Makefile" in files and re.search(
            rb"(?m)^test:", (self._root / "Makefile").read_bytes()
        ):
            yield "make test"

    def _version_among(self, tested: list[str]) -> str:
        """The Python of a plain run: the pinned one, or one of those that CI tests."""
        usual = python_request(self._root, Python())
        if not pinned_python(self._root):
            plain = [each for each in self._usable(tested) if each == minor_version(each)]
            own = minor_version(own_interpreter().version)
            if own in plain:
                plain = [own]
            for version in reversed(plain):
                if self._installed(version):
                    return version
        return minor_version((self._installed(usual) or own_interpreter()).version)

    def _usable(self, versions: list[str]) -> list[str]:
        required = required_python(self._root) or ">=3"
        return [each for each in versions if _SUPPORTED.fullmatch(each) and allows(required, each)]

    def _other_pythons(self, tests: list[Found], version: str) -> dict[str, Raw]:
        names = []
        if tests and "tox" in tests[0].python:
            with ignoring(TiersError):
                names = tox_hatch.tox_names(self._tools)
        tested = self._pythons
        if not tested:
            for kind, minor in re.findall(r"\b(pypy|py|)3\.?(\d+)\b", " ".join(names)):
                tested.append(f"pypy3.{minor}" if kind == "pypy" else f"3.{minor}")
        pythons: dict[str, Raw] = {}
        for each in dict.fromkeys(tested):
            if not self._usable([each]):
                self._left_out.append(f"Python {each}")
            elif each != version:
                pythons[each] = {"version": each}
                if names and tests[0].python["tox"] == tox_environment(names, version):
                    pythons[each]["tox"] = tox_environment(names, each)
        return pythons


def _known_runners(follower: Follower) -> list[Found]:
    return [found for found in follower.found if found.kind is not Kind.OWN_RUNNER]


def _seems_to_test(follower: Follower) -> bool:
    return any(re.search(r"(?<!la)test|\b[tn]ox\b", command) for command in follower.commands)


def _short(command: str) -> str:
    command = " ".join(command.split())
    return command if len(command) < 100 else f"{command[:96]} ..."
