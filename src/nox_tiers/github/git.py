"""A bare repository, read and written through git. The test kit loads it too, without werkzeug."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple, Self

FILE = "100644"
EXECUTABLE = "100755"
LINK = "120000"
FOLDER = "040000"
SUBMODULE = "160000"
FIRST_COMMIT_TIME = 1_700_000_000
_AUTHOR = "Test User <test@example.invalid>"
# What hosted servers allow: partial clones, fetching a commit by its id, and pushes.
_SERVER_CONFIG = """\
[uploadpack]
\tallowFilter = true
\tallowAnySHA1InWant = true
[http]
\treceivepack = true
[receive]
\tautogc = false
"""
_COMMIT_FORMAT = "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%at%x00%cn%x00%ce%x00%ct%x00%B"


class GitError(Exception):
    pass


class Change(NamedTuple):
    path: str
    content: bytes | None
    """None removes the file or folder."""
    mode: str = FILE


class Entry(NamedTuple):
    mode: str
    kind: str
    id: str
    size: int
    path: str


class Ref(NamedTuple):
    name: str
    kind: str
    id: str
    commit: str


class Person(NamedTuple):
    name: str
    email: str
    time: int


class Commit(NamedTuple):
    id: str
    tree: str
    parents: list[str]
    author: Person
    committer: Person
    message: str


class Git:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Nobody's settings, hooks or GIT_* variables may change what is served.
        self.env = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        self.env |= {
            "GIT_DIR": str(path),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_AUTHOR_NAME": "Test User",
            "GIT_AUTHOR_EMAIL": "test@example.invalid",
            "GIT_AUTHOR_DATE": f"{FIRST_COMMIT_TIME} +0000",
            "GIT_COMMITTER_NAME": "Test User",
            "GIT_COMMITTER_EMAIL": "test@example.invalid",
            "GIT_COMMITTER_DATE": f"{FIRST_COMMIT_TIME} +0000",
        }
        self.program = shutil.which("git") or "git"

    @classmethod
    def create(cls, path: Path, default_branch: str = "main") -> Self:
        path.mkdir(parents=True, exist_ok=True)
        git = cls(path)
        # An empty template leaves out the sample hooks, which differ between machines.
        git.run("init", "--bare", f"--initial-branch={default_branch}", "--template=")
        with (path / "config").open("a", encoding="utf-8") as config:
            config.write(_SERVER_CONFIG)
        return git

    def borrow(self, mirror: Path, refs: Mapping[str, str]) -> None:
        """Read a mirror's objects in place. What is pushed is written only here."""
        objects = (mirror / "objects").as_posix()
        (self.path / "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
        # One file for all refs: it is quick, and names may differ only in case.
        lines = [f"{object_id} {name}\n" for name, object_id in sorted(refs.items())]
        (self.path / "packed-refs").write_bytes("".join(lines).encode())

    def run(self, *args: str, stdin: bytes | IO[bytes] = b"") -> bytes:
        done = subprocess.run(
            [self.program, *args],
            cwd=self.path,
            env=self.env,
            capture_output=True,
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
        )
        if done.returncode:
            problem = done.stderr.decode(errors="replace").strip()
            raise GitError(f"`git {' '.join(args)}` failed (exit {done.returncode}): {problem}")
        return done.stdout

    def text(self, *args: str) -> str:
        return self.run(*args).decode(errors="replace").strip()

    def find(self, revision: str, kind: str = "commit") -> str | None:
        """The id of the object of that kind which a branch, tag or id leads to."""
        if any(character in revision for character in "\n\0:"):
            return None
        answer = self.run("cat-file", "--batch-check", stdin=f"{revision}^{{{kind}}}\n".encode())
        if answer.rstrip().endswith((b" missing", b" ambiguous")):
            return None
        return answer.split()[0].decode()

    def refs(self) -> list[Ref]:
        fields = "--format=%(refname) %(objecttype) %(objectname) %(*objectname)"
        found = []
        for line in self.text("for-each-ref", fields).splitlines():
            name, kind, object_id, *peeled = line.strip().split(" ")
            found.append(Ref(name, kind, object_id, peeled[0] if peeled else object_id))
        return found

    def entry(self, commit: str, path: str) -> Entry | None:
        if "\0" in path or {"", ".", ".."} & set(path.split("/")):
            return None
        found = self.entries(commit, "--", path)
        return found[0] if found else None

    def entries(self, *args: str) -> list[Entry]:
        """What `git ls-tree` lists."""
        found = []
        for line in self.run("ls-tree", "-z", "--long", *args).split(b"\0")[:-1]:
            details, _, path = line.decode(errors="replace").partition("\t")
            mode, kind, object_id, size = details.split()
            found.append(Entry(mode, kind, object_id, int(size) if size.isdigit() else 0, path))
        return found

    def blob(self, object_id: str) -> bytes:
        return self.run("cat-file", "blob", object_id)

    def commits(self, *args: str) -> list[Commit]:
        """What `git log` lists."""
        words = self.run("log", "-z", _COMMIT_FORMAT, *args).decode(errors="replace").split("\0")
        found = []
        for start in range(0, len(words) - 1, 10):
            commit_id, tree, parents, *people, message = words[start : start + 10]
            author = Person(people[0], people[1], int(people[2] or 0))
            committer = Person(people[3], people[4], int(people[5] or 0))
            message = message.rstrip("\n")
            found.append(Commit(commit_id, tree, parents.split(), author, committer, message))
        return found

    def next_time(self, parent: str | None) -> int:
        """A second after `parent`, so that a commit's id never depends on the clock."""
        if not parent:
            return FIRST_COMMIT_TIME + 1
        return self.commits("-1", parent)[0].committer.time + 1

    def commit(
        self, branch: str, parent: str | None, changes: Iterable[Change], message: str, time: int
    ) -> str:
        """Commit on top of `parent`, move the branch there, and return the commit's id."""
        with tempfile.TemporaryFile() as stream:
            head = f"commit refs/heads/{branch}\nmark :1\ncommitter {_AUTHOR} {time} +0000\n"
            stream.write(head.encode() + _data(f"{message.rstrip()}\n".encode()))
            if parent:
                stream.write(f"from {parent}\n".encode())
            for path, content, mode in changes:
                if content is None:
                    stream.write(b"D %b\n" % _quoted(path))
                else:
                    stream.write(b"M %b inline %b\n" % (mode.encode(), _quoted(path)))
                    stream.write(_data(content))
            stream.write(b"\nget-mark :1\n")
            stream.seek(0)
            return self.run("fast-import", "--quiet", stdin=stream).decode().strip()


def _data(content: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(content), content)


def _quoted(path: str) -> bytes:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'.encode(errors="surrogateescape")
