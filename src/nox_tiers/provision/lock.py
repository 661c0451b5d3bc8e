"""`tiers.lock`: the exact runtimes and repositories that a project's runs use.

The file names no registry and no mirror, so it holds on every machine. A change to what it means
needs a new SCHEMA, and a migration of the older ones in `read_lock_file`.
"""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from nox_tiers.config.schema.base import Name, matching
from nox_tiers.system import console
from nox_tiers.system.errors import ConfigError, PrerequisiteError
from nox_tiers.system.files import write_atomically

FILE = "tiers.lock"
SCHEMA = 1
MAX_BYTES = 16 * 1024**2
_HEADING = "# Written by `tiers lock`. Commit it, and do not edit it.\n"
_REPAIR = f"Restore it with `git checkout HEAD {FILE}`, or delete it and run `tiers lock`."

_Ref = Annotated[str, matching(r"refs/\S+", "the full name of a ref")]
_ObjectId = Annotated[str, matching("[0-9a-f]{40}|[0-9a-f]{64}", "the id of a git object")]
_Integrity = Annotated[str, matching(r"sha(256|384|512)-[A-Za-z0-9+/]+=*", "npm's integrity")]


class _Table(
    msgspec.Struct, rename="kebab", forbid_unknown_fields=True, frozen=True, omit_defaults=True
):
    pass


class NpmPin(_Table, frozen=True):
    integrity: _Integrity
    package_lock: str = ""
    """npm's package-lock.json, for a package that needs others."""

    def __post_init__(self) -> None:
        if not isinstance(json.loads(self.package_lock or "{}"), dict):
            raise ValueError("package-lock is not a JSON object")


class PypiPin(_Table, frozen=True):
    requirements: Annotated[str, msgspec.Meta(min_length=1)]
    """Every package with its hashes, as a requirements file."""


class RuntimePin(_Table, frozen=True):
    name: Name
    version: Name
    default: bool = False
    """Whether this version runs where the config names none."""
    npm: dict[str, NpmPin] = {}
    """By `package@version`, for all platforms."""
    pypi: dict[str, PypiPin] = {}
    """By what the config asks for, which may differ between platforms."""


class RepositoryPin(_Table, frozen=True):
    source: str
    default_branch: str
    refs: dict[_Ref, _ObjectId]


class Lock(_Table, frozen=True):
    runtime: list[RuntimePin] = []
    repository: dict[str, RepositoryPin] = {}
    """By `OWNER/NAME`."""


def read_lock(root: Path) -> Lock | None:
    """The project's lock, if it has one."""
    return read_lock_file(root / FILE) if (root / FILE).exists() else None


def read_lock_file(path: Path) -> Lock:
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(path.name, "", "is larger than 16 MiB.", _REPAIR)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(path.name, "", "is not UTF-8.", _REPAIR) from None
    if "\n<<<<<<< " in f"\n{text}":
        fix = f"Take one side with `git checkout --theirs {FILE}`, and run `tiers lock`."
        raise ConfigError(path.name, "", "has an unresolved merge conflict.", fix)
    try:
        tables = tomllib.loads(text)
        schema = tables.pop("schema", None)
        if schema == SCHEMA:
            return msgspec.convert(tables, Lock)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise ConfigError(path.name, "", f"is damaged: {error}.", _REPAIR) from None
    if isinstance(schema, int) and schema > SCHEMA:
        cause = f"has schema {schema}, and this nox-tiers reads schema {SCHEMA}."
        raise ConfigError(path.name, "", cause, "Upgrade nox-tiers.")
    raise ConfigError(path.name, "", f"is damaged: it lacks `schema = {SCHEMA}`.", _REPAIR)


def write_lock_file(path: Path, lock: Lock) -> None:
    import tomlkit  # late: a run only reads

    def readable(value: Any) -> Any:
        """Text of several lines stays so, which keeps the lock's diffs small."""
        if isinstance(value, dict):
            return {key: readable(each) for key, each in value.items()}
        if isinstance(value, list):
            return [readable(each) for each in value]
        if isinstance(value, str) and "\n" in value:
            if "'''" in value:
                return value
            return tomlkit.value(f"'''\n{value}'''")
        return value

    tables = {"schema": SCHEMA} | readable(msgspec.to_builtins(lock, order="deterministic"))
    content = (_HEADING + tomlkit.dumps(tables)).encode()
    if len(content) > MAX_BYTES:
        raise PrerequisiteError(f"{path.name} would be larger than 16 MiB.", "Pin fewer refs.")
    write_atomically(path.resolve(), content)


def not_pinned(what: str, *, strict: bool) -> str:
    """Refuse a strict run that the lock does not cover. Any other gets a warning, also returned."""
    cause = f"{FILE} does not pin {what}."
    fix = "Run `tiers lock`, and commit the file."
    if strict:
        raise PrerequisiteError(cause, fix)
    console.warn(f"{cause} {fix}")
    return f"{FILE} does not pin {what}"
