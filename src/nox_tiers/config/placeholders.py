"""`{word}` in commands, variables and files."""

import re
from collections.abc import Mapping

TIER = ("project", "home", "temp", "evidence", "cache", "binary", "python")
MODEL = ("model.url", "model.openai_url", "model.name", "model.key")

_WORD = r"[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z0-9_]+)*"
_PATTERN = re.compile(rf"\$\{{{_WORD}\}}|\{{(\{{{_WORD}\}})\}}|\{{({_WORD})\}}")


def names_in(text: str) -> list[str]:
    return [match[2] for match in _PATTERN.finditer(text) if match[2]]


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replace each `{word}` once, and `{{word}}` by `{word}`. Values are never read again."""
    return _PATTERN.sub(lambda m: values[m[2]] if m[2] else m[1] or m[0], text)
