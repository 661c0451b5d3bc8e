"""What one run's GitHub holds: repositories, releases, planned faults and past requests."""

import itertools
import json
import shutil
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from .git import Git, GitError


class Refusal(Exception):
    """An error as GitHub would answer it."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status = status
        self.details = details


def not_found() -> NoReturn:
    raise Refusal(404, "Not Found")


def invalid(resource: str, key: str, code: str) -> NoReturn:
    errors = [{"resource": resource, "code": code, "field": key}]
    raise Refusal(422, "Validation Failed", errors=errors)


@dataclass
class Asset:
    id: int
    name: str
    path: Path
    sha256: str
    content_type: str = "application/octet-stream"
    label: str | None = None
    downloads: int = 0


@dataclass
class Release:
    id: int
    tag_name: str
    target_commitish: str
    name: str | None = None
    body: str | None = None
    draft: bool = False
    prerelease: bool = False
    make_latest: str = "true"
    assets: list[Asset] = field(default_factory=list)


@dataclass
class Repository:
    id: int
    name: str
    private: bool
    default_branch: str
    git: Git
    releases: list[Release] = field(default_factory=list)
    """Newest first."""

    def commit_id(self, revision: str | None) -> str | None:
        return self.git.find(revision or f"refs/heads/{self.default_branch}")

    def published(self, tag: str) -> Release:
        for release in self.releases:
            if release.tag_name == tag and not release.draft:
                return release
        not_found()

    def latest(self) -> Release:
        for release in self.releases:
            if not (release.draft or release.prerelease or release.make_latest == "false"):
                return release
        not_found()

    def publish(self, release: Release) -> None:
        """Make its tag if there is none, as GitHub does."""
        ref = f"refs/tags/{release.tag_name}"
        if self.git.find(ref):
            return
        commit = self.commit_id(release.target_commitish)
        if not commit:
            invalid("Release", "target_commitish", "invalid")
        try:
            self.git.run("update-ref", ref, commit)
        except GitError:
            invalid("Release", "tag_name", "invalid")


@dataclass
class Fault:
    id: int
    containing: str
    kind: str
    status: int
    seconds: int
    times: int | None
    """How many more requests get it. None means all."""
    met: bool = False


class State:
    def __init__(self, folder: Path, prepared: Path, notes: Path) -> None:
        """`prepared` is the folder that provision/mirror.py filled."""
        declared = json.loads((prepared / "repositories.json").read_bytes())
        self._prepared = prepared
        self.folder = folder
        self.lock = threading.RLock()
        self.faults: list[Fault] = []
        self.requests: list[dict[str, Any]] = []
        self._ids = itertools.count(1000)
        self._declared = {name.lower(): each | {"name": name} for name, each in declared.items()}
        self._known = set(self._declared)
        self._repositories: dict[str, Repository] = {}
        self._notes = notes
        self._noted: set[str] = set()

    def next_id(self) -> int:
        return next(self._ids)

    def find(self, name: str) -> Repository | None:
        """A declared repository is copied when it is first used, so a start costs nothing."""
        key = name.lower()
        with self.lock:
            declared = self._declared.pop(key, None)
            if declared and declared["mirror"]:
                self._copy(declared)
            return self._repositories.get(key)

    def expect(self, name: str) -> Repository | None:
        """Like `find`, with a note if nobody declared or added it."""
        if name.lower() not in self._known:
            self.note(f'{name} is not declared, and was not found. Add [github.repo."{name}"]')
        return self.find(name)

    def add(self, name: str, private: bool, default_branch: str = "main") -> Repository:
        with self.lock:
            if self.find(name):
                raise Refusal(409, f"{name} exists already.")
            number = self.next_id()
            git = Git.create(self.folder / f"{number}.git", default_branch)
            repository = Repository(number, name, private, default_branch, git)
            self._repositories[name.lower()] = repository
            self._known.add(name.lower())
            return repository

    def remove(self, name: str) -> None:
        with self.lock:
            repository = self._repositories.pop(name.lower())
        shutil.rmtree(repository.git.path, ignore_errors=True)  # the run's end removes the rest

    def take_fault(self, url: str) -> Fault | None:
        with self.lock:
            for fault in self.faults:
                if fault.times != 0 and fault.containing in url:
                    fault.met = True
                    if fault.times is not None:
                        fault.times -= 1
                    return fault
        return None

    def note(self, text: str) -> None:
        """Add a line to the run's summary."""
        line = "".join(character if character.isprintable() else "?" for character in text)
        with self.lock:
            if line not in self._noted:
                self._noted.add(line)
                with self._notes.open("a", encoding="utf-8") as notes:
                    notes.write(f"github: {line[:300]}\n")

    def _copy(self, declared: dict[str, Any]) -> None:
        repository = self.add(declared["name"], declared["private"], declared["default_branch"])
        repository.git.borrow(Path(declared["mirror"]), declared["refs"])
        for each in declared["releases"]:
            tag = each["tag"]
            release = Release(self.next_id(), tag, repository.default_branch, name=tag)
            release.prerelease = each["prerelease"]
            for path, sha256 in each["assets"].items():
                copy = self._prepared / sha256 / Path(path).name
                release.assets.append(Asset(self.next_id(), copy.name, copy, sha256))
            repository.publish(release)
            repository.releases.insert(0, release)
