"""What one stage of a run hands to the next."""

from pathlib import Path
from typing import Literal, NamedTuple

import msgspec


class Tool(NamedTuple):
    name: str
    path: Path
    toolchain: Path | None
    """The folder behind a shim. The tool finds its siblings there, as cargo finds rustc."""
    signature: str


class Environment(NamedTuple):
    path: Path
    python: Path
    version: str
    digest: str


class BinaryUsed(msgspec.Struct, frozen=True):
    path: str
    origin: Literal["option", "variable", "dist", "cache", "built", "path", "source"]
    why: str
    digest: str
    verified: bool
    stamp: str | None = None


class RuntimeReady(NamedTuple):
    version: str
    command: list[str]
    digest: str
    scratch: Path


class Provided(NamedTuple):
    tools: list[Tool]
    environment: Environment | None
    binary: BinaryUsed | None
    runtimes: dict[str, RuntimeReady]
    scratch: Path
    """`{cache}`."""
    bytecode: Path
    notes: list[str]


class Ending(NamedTuple):
    """How a command in the sandbox ended. A `problem` is one that its exit code does not tell."""

    returncode: int | None = None
    stopped: Literal["timed-out", "interrupted"] | None = None
    problem: str | None = None

    @property
    def succeeded(self) -> bool:
        return self == Ending(0)
