"""Adding the tiers to a noxfile that the project has already."""

import ast
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import nox.project
from packaging.requirements import Requirement

from nox_tiers.ci.offered import offered_sessions
from nox_tiers.config.noxfile import HELPERS, NOXFILE
from nox_tiers.system.errors import TiersError

_PREFIXES = ("", "tier_", "tiers_", "nox_tiers_")


class Edited(NamedTuple):
    content: bytes
    clashes: list[str]
    """The names that both the noxfile and the tiers want."""
    prefix: str


def with_tiers(root: Path, tiers: Collection[str]) -> Edited:
    """Raises TiersError where the two lines would break the noxfile."""
    taken = {session.name for session in offered_sessions(root, "--script-mode=none")}
    needs = nox.project.load_toml(root / NOXFILE, missing_ok=True).get("dependencies", [])
    if any(Requirement(each).name != "nox" for each in needs):
        raise TiersError(f"{NOXFILE} runs in an environment of its own, which lacks nox-tiers.")
    ours = {*tiers, *HELPERS}
    free = (each for each in _PREFIXES if not taken & {each + name for name in ours})
    prefix = next(free, _PREFIXES[-1])
    call = f'nox_tiers.register(prefix="{prefix}")' if prefix else "nox_tiers.register()"
    content = _with_lines((root / NOXFILE).read_bytes(), call.encode())
    return Edited(content, sorted(taken & ours), prefix)


def _with_lines(source: bytes, call: bytes) -> bytes:
    """The import follows the first imports, and the call follows the last session."""
    newline = b"\r\n" if b"\r\n" in source else b"\n"
    lines = source.splitlines(keepends=True)
    if lines and not lines[-1].endswith((b"\n", b"\r")):
        lines[-1] += newline
    statements = ast.parse(source).body
    # `if __name__ == "__main__": nox.main()` loads the file again, so its place does not matter.
    addition = [newline, newline, call + newline] if statements else [call + newline]
    lines.insert(_end_of_imports(statements) or len(lines), b"import nox_tiers" + newline)
    return b"".join([*lines, *addition])


def _end_of_imports(statements: list[ast.stmt]) -> int | None:
    end = None
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            end = statement.end_lineno
        elif end:
            break
    return end
