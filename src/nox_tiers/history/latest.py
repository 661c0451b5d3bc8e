"""`latest.json`, the copy of a tier's last report. nox loads this module, so it stays light."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from nox_tiers.config.load import find_root
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import TiersError

LATEST = "latest.json"
RUN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{4}")


@contextlib.contextmanager
def withdrawing_latest(words: Sequence[str], tier: str | None = None) -> Iterator[None]:
    """An error before a run's start must not leave an older pass as the tier's last word.

    With no `tier`, it is unknown which were meant, so all are withdrawn."""
    try:
        yield
    except (TiersError, OSError):
        if {"--plan", "-l", "--list"}.isdisjoint(words):  # those run nothing
            _withdraw_passes(tier)
        raise


def _withdraw_passes(tier: str | None) -> None:
    with ignoring(TiersError, OSError):
        evidence = (find_root() or Path.cwd()) / ".tiers"
        for file in (*evidence.glob(f"*/{LATEST}"), *evidence.glob(f"*/*/{LATEST}")):
            is_meant = tier in (None, file.relative_to(evidence).parts[0])
            if is_meant and not RUN_NAME.fullmatch(file.parent.name) and _says_passed(file):
                file.unlink()


def _says_passed(file: Path) -> bool:
    with ignoring(msgspec.DecodeError):
        return bool(msgspec.json.decode(file.read_bytes(), type=dict).get("status") == "passed")
    return False
