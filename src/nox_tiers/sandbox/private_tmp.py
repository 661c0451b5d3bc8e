"""Bringing out of a private /tmp what the caller asked for, as with `--html=/tmp/out.html`."""

import itertools
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from nox_tiers.sandbox.jail import NamespaceJail
from nox_tiers.system.files import walk

_IN_TMP = re.compile(r"(?:^|(?<=[=:]))/tmp/.+")


def copy_out(jail: NamespaceJail, words: Sequence[str]) -> list[str]:
    """Copy what the run wrote at each path that is an option's value. Returns what was lost."""
    notes = []
    for previous, word in itertools.pairwise(["", *words]):
        match = _IN_TMP.search(word)
        if not match:
            continue
        path = Path(os.path.normpath(match[0]))
        inside = jail.path_to(path)
        is_option = match.start() > 0 or (previous.startswith("-") and "=" not in previous)
        try:
            names = [name for name, _ in walk(inside)] if inside.is_dir() else [""]
            written = [name for name in names if _was_written(inside / name, path / name)]
            if is_option:
                for name in written:
                    (path / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(inside / name, path / name)
            elif written:
                notes.append(
                    f"{path} keeps nothing that the run writes, since the tier's /tmp is private. "
                    "Name a path in the project, or add its folder to `writable`"
                )
        except OSError as error:
            notes.append(f"{path} could not be copied from the private /tmp: {error.strerror}")
    return notes


def _was_written(inside: Path, outside: Path) -> bool:
    if inside.is_symlink() or not inside.is_file():
        return False
    return not outside.exists() or inside.stat().st_mtime_ns > outside.stat().st_mtime_ns
