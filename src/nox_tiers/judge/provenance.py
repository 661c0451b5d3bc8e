"""All that a run could read, watched from before it began: does the report name what ran?"""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.placeholders import fill, names_in
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.base import Runner
from nox_tiers.runners.outcome import Outcome
from nox_tiers.sandbox.witnessed import Seen, Sighting
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of, walk
from nox_tiers.system.git import git
from nox_tiers.system.package import VERSION


class Provenance(NamedTuple):
    changed: Sequence[str] = ()
    """The files that were edited during the run, even if the edit was undone."""
    untracked: Sequence[str] = ()
    """The files that the run could read, and that no commit holds."""
    read: Sequence[str] = ()
    """The files that the run was seen to read, wherever they lie."""
    written: Sequence[str] = ()
    reusable: bool = True
    state: str | None = None
    """For a run with failures: a digest of its tree, options and environment."""


class Inputs:
    def __init__(self, plan: Plan, runner: Runner, prepared: Prepared) -> None:
        self._plan, self._runner, self._prepared = plan, runner, prepared
        self._began = time.time_ns()
        environment = prepared.environment
        self._written = set(environment.written if environment else ())
        editables = environment.editables if environment else ()
        self.tree = prepared.tree.beside(f for f in editables if not f.is_relative_to(plan.root))
        self._listed_by_git = self.tree.statuses.keys()
        self._declared = self._named_by_the_config()
        self.tree = self.tree.including(self._declared)

    @cached_property
    def key(self) -> str:
        """What a pass depends on, apart from the runner's arguments and the files that it read."""
        plan, prepared, tree = self._plan, self._prepared, self.tree
        names = tree.names if plan.settings.inputs is None else [*self._declared, *tree.outside]
        outputs = self._outputs([])
        return digest_of(
            [VERSION, plan.root, plan.variant.session, plan.platform.name, plan.config_hash],
            tree.digest(name for name in names if name not in outputs),
            {name: os.environ[each.source] for name, each in plan.variables.items() if each.source},
            prepared.environment and (prepared.environment.path, prepared.environment.digest),
            prepared.binary and prepared.binary.signature,
            {name: runtime.digest for name, runtime in prepared.runtimes.items()},
            [(tool.name, tool.signature) for tool in prepared.tools],
        )

    @cached_property
    def state(self) -> str:
        """Two runs have the same one if their trees, options and environments are the same."""
        plan, outputs = self._plan, self._outputs([])
        whole = self.tree.digest(name for name in self.tree.names if name not in outputs)
        options = [self._runner.own, self._runner.given, plan.options.shard, plan.only_tests]
        # It goes into reports, and must not let anyone test a guess at a secret.
        salt = self.tree.cache.remember("salt", lambda: os.urandom(16).hex())
        return digest_of(salt, self.key, whole, options, plan.network_open)

    def untracked(self) -> list[str]:
        return sorted(self.tree.untracked - self._outputs([]))

    def audit(self, outcome: Outcome, sightings: Sequence[Sighting]) -> Provenance:
        """Look at the tree again, now that the run is over."""
        tree = self.tree
        written = set(self._names(s.name for s in sightings if s.kind is Seen.WROTE))
        loaded = set(self._names(outcome.loaded))
        read = loaded | set(self._names(s.name for s in sightings if s.kind is Seen.READ))
        now = tree.again()
        # What the tests themselves write is their output, unless it is in the commit.
        outputs = self._outputs(outcome.outputs) | (written & (tree.untracked | now.untracked))
        outputs |= written - tree.statuses.keys()
        appeared = now.statuses.keys() - tree.statuses.keys() - outputs
        strangers = loaded - self._listed_by_git - outputs
        vanished = {name for name in strangers if self._has_vanished(name)}
        changed = (tree.changed_in(now) - outputs) | (appeared & read) | vanished
        untracked = (tree.untracked - outputs) | appeared | self._uncommitted(strangers)
        has_failures = outcome.results and outcome.results.failures
        return Provenance(
            changed=sorted(changed),
            untracked=sorted(untracked),
            read=sorted(read - outputs),
            written=sorted(written),
            reusable=not (changed or appeared),
            state=self.state if has_failures and not changed else None,
        )

    def _named_by_the_config(self) -> list[str]:
        """Its `inputs`, its tests with all on the way to them, and the files that it names."""
        plan, settings = self._plan, self._plan.settings
        key = f"tier.{plan.variant.tier}.inputs"
        names = [] if settings.inputs is None else self.tree.select(settings.inputs, key)
        tests = [path.partition("::")[0] for path in self._filled(settings.paths or [])]
        for name in self._names(tests):
            if settings.inputs is not None or name.startswith("../"):
                names += self._files_of(name)
        if plan.has_checkout:
            names += self._names(map(str, self._runner.settings_files(tests or ["."])))
        commands = [settings.command or [], settings.args, *settings.before, *settings.after]
        commands += [service.command for service in plan.services.values()]
        words = [*(word for each in commands for word in each), *map(str, settings.env.values())]
        for word in self._filled(words):
            # A folder counts only where a placeholder shows that the word is meant as a path.
            for path in filter(None, word.rpartition("=")[2].split(os.pathsep)):
                is_anchored = path.startswith((f"{plan.root}/", "../"))
                if os.path.isfile(plan.root / path) or is_anchored:  # noqa: PTH113 - any word
                    names += (n for name in self._names([path]) for n in self._files_of(name))
        return names

    def _files_of(self, name: str) -> list[str]:
        path = self._plan.root / name
        if name == "." or not path.is_dir():
            return self.tree.names if name == "." else [name]
        if name.startswith(".."):
            return [f"{name}/{inner}" for inner, _ in walk(path, ("__pycache__", ".git", ".tiers"))]
        return [each for each in self.tree.names if each == name or each.startswith(f"{name}/")]

    def _filled(self, words: Iterable[str]) -> Iterator[str]:
        """Those whose placeholders stand for something that exists before the run."""
        places = {f"matrix.{name}": value for name, value in self._plan.variant.row.items()}
        places["project"] = str(self._plan.root)
        return (fill(word, places) for word in words if places.keys() >= set(names_in(word)))

    def _names(self, paths: Iterable[str]) -> Iterator[str]:
        """From the root. Our cache has digests of its own, or is documented as not watched."""
        for path in paths:
            whole = os.path.normpath(self._plan.root / path)
            if not whole.startswith(f"{self.tree.cache.root}{os.sep}"):
                with ignoring(ValueError):  # Windows: it is on another drive
                    yield os.path.relpath(whole, self._plan.root).replace(os.sep, "/")

    def _outputs(self, of_the_runner: Iterable[Path]) -> set[str]:
        """What the run itself is meant to write, and the files that our output is sent to."""
        plan = self._plan
        paths = [*map(str, of_the_runner), *self._filled([plan.settings.junit or ""])]
        if plan.options.save_durations and plan.settings.durations:
            paths.append(plan.settings.durations)
        streams = [
            os.fstat(stream.fileno()) for stream in (sys.__stdout__, sys.__stderr__) if stream
        ]
        redirected = {
            name
            for name in self.tree.untracked & self.tree.statuses.keys()
            if any(os.path.samestat(self.tree.statuses[name], stream) for stream in streams)
        }
        return {*self._names(paths), *redirected, *self._written}

    def _has_vanished(self, name: str) -> bool:
        path = self._plan.root / name
        return not name.startswith("../") and not path.exists() and not _in_an_archive(path)

    def _uncommitted(self, names: set[str]) -> set[str]:
        """Of the code and config that the runner loaded, what was there before and git lacks."""
        root, older = self._plan.root, set()
        for name in names:
            with ignoring(OSError):
                if (root / name).stat().st_ctime_ns < self._began:
                    older.add(name)
        if not older or not (top := (git(root, "rev-parse", "--show-toplevel") or "").strip()):
            return set()
        inside = sorted(name for name in older if (root / name).resolve().is_relative_to(top))
        tracked = (
            git(root, "--literal-pathspecs", "ls-files", "-z", "--", *inside) if inside else ""
        )
        return older - set((tracked or "").split("\0"))


def _in_an_archive(path: Path) -> bool:
    return any(parent.is_file() for parent in path.parents)
