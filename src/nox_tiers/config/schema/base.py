"""The kinds of value that config keys take."""

import functools
import re
from typing import Annotated, Any, Literal, get_type_hints

from msgspec import Meta, Struct

from nox_tiers.system.platforms import PLATFORMS


def matching(pattern: str, description: str) -> Meta:
    return Meta(pattern=rf"^(?:{pattern})$(?!\n)", description=description)


_DURATION = r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?)?"
_PLAIN = r"[A-Za-z0-9][A-Za-z0-9_.+-]*"

TierName = Annotated[
    str, matching("[a-z][a-z0-9_]*", "lower-case letters, digits and `_`, from a letter on")
]
Name = Annotated[str, matching(_PLAIN, "a name of letters, digits and `_.+-`")]
_HOST = r"[A-Za-z0-9_]([A-Za-z0-9_-]*\.)*[A-Za-z0-9_-]*[A-Za-z0-9]|[A-Za-z0-9]"
_PORT = r":([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
Host = Annotated[str, matching(_HOST, 'a host\'s name like "api.example.com", with no https://')]
HostPattern = Annotated[
    str,
    matching(
        rf"registry:(npm|pypi)|((\*\.)?({_HOST})|\[[0-9A-Fa-f:]+\])({_PORT})?",
        '"HOST", "*.HOST" or "HOST:PORT" with no https://, "registry:npm" or "registry:pypi"',
    ),
]
RuntimeChoice = Annotated[
    str, matching(rf"{_PLAIN}(@{_PLAIN})?", 'like "codex", "codex@0.118.0" or "codex@latest"')
]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable")]
HomePath = Annotated[
    str,
    matching(r"(?![/~]|.*(?<![^/])\.\.(?![^/]))[^\\:]+", "a relative path with `/` and no `..`"),
]
Tool = Annotated[
    str, matching(rf"{_PLAIN}( *([<>=!~]=|[<>]) *\d[\d.*]* *,?)*", 'a name, or like "node>=22"')
]
Duration = (
    Annotated[float, Meta(gt=0, le=604_800, description="a number of seconds above 0")]
    | Annotated[str, matching(rf"(?=.*[1-9]){_DURATION}", 'a time such as "90s", "3m" or "1h"')]
)
Count = Annotated[int, Meta(ge=0, description="a whole number, 0 or more")]
Positive = Annotated[int, Meta(ge=1, le=256, description="a whole number from 1 to 256")]
Command = Annotated[list[str], Meta(min_length=1, description='a command like ["make", "test"]')]
Variables = dict[Variable, str | int]
PlatformName = Literal[
    "linux-x86_64", "linux-arm64", "darwin-x86_64", "darwin-arm64", "windows-x86_64"
]
Platforms = list[Literal[PlatformName, "linux", "darwin", "windows"]]


def seconds(duration: float | str) -> float:
    if not isinstance(duration, str):
        return duration
    match = re.fullmatch(_DURATION, duration)
    if not match:
        raise ValueError(duration)
    return float(match[1]) * {"s": 1, "m": 60, "h": 3600}[(match[2] or "s")[0]]


def platform_names(platforms: Platforms | None) -> list[str]:
    """The platforms meant. A system such as "linux" means all of its own, and None means all."""
    return [
        name
        for name, platform in PLATFORMS.items()
        if platforms is None or name in platforms or platform.os in platforms
    ]


class Table(Struct, rename="kebab", forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


@functools.cache
def keys_of(table: type[Table]) -> dict[str, Any]:
    """Each key of a table, as it is written in TOML, with its type."""
    types = get_type_hints(table, include_extras=True)
    fields = zip(table.__struct_encode_fields__, table.__struct_fields__, strict=True)
    return {key: types[name] for key, name in fields}
