"""The repositories of the `github` service: pinned, mirrored into the cache, and listed for it.

A URL is mirrored at the refs that `tiers.lock` pins. A local repository or a plain folder is served
as it is now. The mirrors hold only objects, and a run never writes to them.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from nox_tiers.cache.store import Cache
from nox_tiers.config.project import GITHUB, Project
from nox_tiers.config.schema.github import Repository
from nox_tiers.github import WEB
from nox_tiers.github.git import EXECUTABLE, FILE, LINK, Change, Git, GitError
from nox_tiers.plan import Plan
from nox_tiers.provision.lock import RepositoryPin, not_pinned, read_lock
from nox_tiers.system import console, process
from nox_tiers.system.errors import PrerequisiteError, UsageError
from nox_tiers.system.files import digest_of, sha256_of, walk
from nox_tiers.system.package import FOLDER

_KIND = "repositories"
_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[^/\\:]{2,}:")  # with git's short form for SSH
_CREDENTIALS = re.compile(r"^(https?://)[^/]*@")
_NOT_SERVED = (".git", "__pycache__")
# These would aim git at the repository that the caller is in, as in a hook.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class Repositories(NamedTuple):
    folder: Path
    """What the service reads."""
    digest: str
    notes: list[str]


def ensure_repositories(plan: Plan, cache: Cache) -> Repositories:
    lock = read_lock(plan.root) if plan.repositories else None
    listed: dict[str, Any] = {}
    mirrors = {}
    notes = []
    for name, repository in plan.repositories.items():
        if name.lower() in map(str.lower, listed):
            raise UsageError(f"{_key(name)} is declared twice.", "GitHub's names ignore case.")
        listed[name] = {}
        if not repository.exists:
            continue
        url = _url(name, repository)
        if url:
            pin = lock.repository.get(name) if lock else None
            if not pin or pin.source != _described(url, repository):
                notes.append(not_pinned(f"the repository {name}", strict=plan.strict))
                pin = _first_seen(name, url, repository, cache)
            mirrors[name] = _mirror(name, url, pin, cache)
        else:
            pin, mirrors[name] = _local(name, repository, plan.root, cache)
        listed[name] = {
            "private": repository.private,
            "default_branch": pin.default_branch,
            "refs": pin.refs,
            "releases": _releases(name, repository, plan.root, pin),
        }
    folder = _listing(plan.root, listed, mirrors, cache)
    return Repositories(folder, digest_of(listed), notes)


def pin_repositories(
    project: Project, kept: Mapping[str, RepositoryPin], cache: Cache
) -> dict[str, RepositoryPin]:
    """A pin for each repository with a URL that a tier uses. A new pin is mirrored at once."""
    used: set[str] = set()
    for variants in project.variants.values():
        for variant in variants:
            if GITHUB in variant.settings.services:
                chosen = variant.settings.repositories
                used.update(project.config.github.repo if chosen is None else chosen)
    pins = {}
    for name, repository in project.config.github.repo.items():
        url = _url(name, repository)
        if not (url and repository.exists and name in used):
            continue
        if name in kept and kept[name].source == _described(url, repository):
            pins[name] = kept[name]
        else:
            pins[name] = _current_refs(name, url, repository)
            _mirror(name, url, pins[name], cache)
    return pins


def _key(name: str) -> str:
    return f'[github.repo."{name}"]'


def _url(name: str, repository: Repository) -> str | None:
    if repository.source is None:
        return f"https://{WEB}/{name}"
    return repository.source if _URL.match(repository.source) else None


def _described(source: str, repository: Repository) -> str:
    """What a pin was made from. A pin that was made from anything else is out of date."""
    plain = _CREDENTIALS.sub(r"\1", source)
    return plain if repository.refs is None else f"{plain} ({', '.join(sorted(repository.refs))})"


def _git(what: str, fix: str, *args: str | Path) -> str:
    """git with the caller's own settings, which hold their credentials, proxy and mirrors."""
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    env["GIT_TERMINAL_PROMPT"] = "0"
    return process.check(what, ["git", *args], env=env, fix=fix)


def _current_refs(name: str, source: str, repository: Repository) -> RepositoryPin:
    fix = f"Check the network and your git credentials, or give {_key(name)} a local `source`."
    answer = _git(f"Listing the refs of {name}", fix, "ls-remote", "--symref", "--", source)
    default = ""
    offered = {}
    for line in answer.splitlines():
        value, _, ref = line.partition("\t")
        if value.startswith("ref: ") and ref == "HEAD":
            default = value.removeprefix("ref: refs/heads/")
        elif not value.startswith("ref: "):
            offered[ref] = value
    if not default:  # HEAD is detached, as in a pull request's checkout, or has no commit yet
        default = "main"
        if "HEAD" in offered:
            offered["refs/heads/main"] = offered["HEAD"]
    refs = {}
    for ref, object_id in offered.items():
        if ref.startswith(("refs/heads/", "refs/tags/")) and not ref.endswith("^{}"):
            short = ref.split("/", 2)[2]
            globs = ["*"] if repository.refs is None else repository.refs
            if ref == f"refs/heads/{default}" or any(fnmatchcase(short, glob) for glob in globs):
                refs[ref] = object_id
    return RepositoryPin(_described(source, repository), default, refs)


def _first_seen(name: str, url: str, repository: Repository, cache: Cache) -> RepositoryPin:
    """With no lock, the first run's refs stay, so that later runs need no network."""

    def ask() -> str:
        return msgspec.json.encode(_current_refs(name, url, repository)).decode()

    answer = cache.remember([_KIND, _described(url, repository)], ask)
    return msgspec.json.decode(answer, type=RepositoryPin)


def _mirror(name: str, source: str, pin: RepositoryPin, cache: Cache) -> Path:
    wanted = sorted(set(pin.refs.values()))

    def fill(folder: Path) -> dict[str, str]:
        console.debug(f"The cache has no mirror of {name} with these refs")
        Git.create(folder)
        fix = (
            "Check the network and your git credentials. If a pinned commit is gone from the "
            f"source, run `tiers lock --upgrade {name}`."
        )
        options = ["--quiet", "--no-tags", "--no-auto-gc", "--update-shallow", "--keep"]
        with console.step(f"Mirroring {name}"):
            for start in range(0, len(wanted), 500):  # Windows limits a command's length
                specs = [f"{each}:refs/pinned/{each}" for each in wanted[start : start + 500]]
                fetch = ["fetch", *options, "--", source, *specs]
                _git(f"Mirroring {name}", fix, f"--git-dir={folder}", *fetch)
        if (folder / "shallow").exists():  # git cannot serve a partial clone of it in useful time
            raise PrerequisiteError(
                f"The `source` of {_key(name)} is a shallow clone, which cannot be served.",
                "Run `git fetch --unshallow` there. In CI, set `ci.checkout.depth = 0`.",
            )
        return {"label": name}

    return cache.ensure(_KIND, digest_of("mirror", wanted), fill).path


def _local(
    name: str, repository: Repository, root: Path, cache: Cache
) -> tuple[RepositoryPin, Path]:
    path = root / Path(repository.source or "").expanduser()
    if not path.is_dir():
        raise UsageError(
            f"The `source` of {_key(name)} is not a folder: {path}",
            "Give a git URL, or a path from the project's root to a repository or a folder.",
        )
    if (path / ".git").exists() or ((path / "HEAD").is_file() and (path / "objects").is_dir()):
        pin = _current_refs(name, str(path), repository)
        return pin, _mirror(name, str(path), pin, cache)

    def fill(folder: Path) -> dict[str, str]:
        console.debug(f"The cache has no commit of {path} with these files")
        git = Git.create(folder)
        commit = git.commit("main", None, _files(path), "Add the first files", git.next_time(None))
        return {"label": name, "commit": commit}

    files = [
        (each.path, each.mode, sha256(each.content or b"").hexdigest()) for each in _files(path)
    ]
    try:
        entry = cache.ensure(_KIND, digest_of("folder", sorted(files)), fill)
    except GitError as error:
        raise PrerequisiteError(f"Committing {path} for {_key(name)} failed: {error}") from None
    return RepositoryPin(str(path), "main", {"refs/heads/main": entry.notes["commit"]}), entry.path


def _files(folder: Path) -> Iterator[Change]:
    for name, entry in walk(folder, _NOT_SERVED):
        path = Path(entry)
        if entry.is_symlink():
            yield Change(name, os.fsencode(path.readlink().as_posix()), LINK)
        elif entry.is_file():
            mode = EXECUTABLE if entry.stat().st_mode & 0o100 else FILE
            yield Change(name, path.read_bytes(), mode)


def _releases(
    name: str, repository: Repository, root: Path, pin: RepositoryPin
) -> list[dict[str, Any]]:
    releases = []
    for tag, release in repository.release.items():
        where = f"the release {tag} of {_key(name)}"
        if not {f"refs/tags/{tag}", f"refs/heads/{pin.default_branch}"} & pin.refs.keys():
            raise UsageError(f"There is no commit for {where}.", "Commit to its `source` first.")
        if len({Path(asset).name for asset in release.assets}) < len(release.assets):
            raise UsageError(f"Two assets of {where} have the same name.", "Rename one.")
        assets = {}
        for asset in release.assets:
            if not (root / asset).is_file():
                cause = f"An asset of {where} is not a file: {root / asset}"
                raise UsageError(cause, "Give its path from the project's root.")
            assets[asset] = sha256_of(root / asset)
        releases.append({"tag": tag, "prerelease": release.prerelease, "assets": assets})
    return releases


def _listing(root: Path, listed: dict[str, Any], mirrors: dict[str, Path], cache: Cache) -> Path:
    """The service's own folder, with copies of the assets, so that a run cannot see them change."""
    libraries = [str(FOLDER.parent)]
    for library in ("werkzeug", "markupsafe"):
        spec = find_spec(library)
        if spec and spec.origin:
            libraries.append(str(Path(spec.origin).parents[1]))

    def fill(folder: Path) -> dict[str, str]:
        for each in listed.values():
            for release in each.get("releases", []):
                for asset, digest in release["assets"].items():
                    (folder / digest).mkdir(exist_ok=True)
                    shutil.copyfile(root / asset, folder / digest / Path(asset).name)
        (folder / "repositories.json").write_text(json.dumps(served), encoding="utf-8")
        (folder / "libraries.json").write_text(json.dumps(libraries), encoding="utf-8")
        # uv installs no bytecode, and the service cannot write any from inside the sandbox.
        process.run([sys.executable, "-I", "-c", "import nox_tiers.github.server"], env=os.environ)
        return {"label": "the github service's list"}

    served = {name: each | {"mirror": str(mirrors.get(name, ""))} for name, each in listed.items()}
    return cache.ensure(_KIND, digest_of("listing", served, libraries), fill).path
