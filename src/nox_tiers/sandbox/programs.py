"""Where a tier's time goes: the programs that its tests started, and the CPU that they took."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inputs.facts import Fact, Kind


class Program(NamedTuple):
    name: str
    starts: int
    cpu_seconds: float
    """With that of its own children."""


def programs_in(facts: Iterable[Fact]) -> list[Program]:
    """The costliest first."""
    starts: Counter[str] = Counter()
    seconds: dict[str, float] = defaultdict(float)
    for fact in facts:
        if fact.kind is Kind.ENDED:
            name = _name_of(fact.words)
            starts[name] += 1
            seconds[name] += float(fact.detail)
    programs = [Program(name, count, round(seconds[name], 2)) for name, count in starts.items()]
    return sorted(programs, key=lambda program: -program.cpu_seconds)


def _name_of(words: Sequence[str]) -> str:
    """`apm` or `python -m tool`, without the arguments that differ between starts."""
    if not words:
        return "other processes"
    name = Path(words[0]).name
    if not name.startswith(("python", "pypy")):
        return name
    if "-m" in words[:-1]:
        return f"python -m {words[words.index('-m') + 1]}"
    if len(words) > 1 and words[1].endswith(".py"):
        return f"python {Path(words[1]).name}"
    return "python"
