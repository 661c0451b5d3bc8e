"""What a run leaves for `--watch`, which is another process, to tell a save from other writes."""

from pathlib import Path

import msgspec

from nox_tiers.config.project import Variant
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.records import read_record, write_record


class Watched(msgspec.Struct, frozen=True):
    folders: list[str] = []
    """Those of the editable packages, which may lie outside the project."""
    read: list[str] = []
    """The files that tests ask for, though git does not list them."""
    written: list[str] = []


def write_watched(root: Path, variant: Variant, watched: Watched) -> None:
    with ignoring(UnicodeEncodeError):  # then only the files that git lists are watched
        write_record(_file(root, variant), watched)


def read_watched(root: Path, variant: Variant) -> Watched:
    with ignoring(UsageError):
        return read_record(_file(root, variant), Watched)
    return Watched()


def _file(root: Path, variant: Variant) -> Path:
    return root / ".tiers" / variant.folder / "watched.json"
