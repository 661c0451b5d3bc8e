"""`tiers init`: the config, the noxfile, the tasks file and the scripts of a new project."""

import difflib
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import tomlkit

from nox_tiers.ci.install import installed_from
from nox_tiers.commands import command_parser
from nox_tiers.config.load import find_root, from_raw, load
from nox_tiers.config.noxfile import NOXFILE
from nox_tiers.config.project import Project
from nox_tiers.init.noxfile import with_tiers
from nox_tiers.init.proposal import Proposal, propose
from nox_tiers.init.starter_files import Profile, profile_for, starter_files
from nox_tiers.provision.python.project import pyproject_of, table
from nox_tiers.system import console
from nox_tiers.system.errors import TiersError, UsageError
from nox_tiers.system.files import write_atomically

_CONFIG = "tiers.toml"

parser = command_parser("init")
parser.add_argument("--dry-run", action="store_true", help="show what it would write")
parser.add_argument("--no-tasks", action="store_true", help="leave out tasks.py")
parser.add_argument("--no-scripts", action="store_true", help="leave out scripts/")
parser.add_argument("--force", action="store_true", help="overwrite files that exist")


def main(words: list[str]) -> int:
    options = parser.parse_args(words)
    root = Path.cwd().resolve()
    if (outer := find_root()) not in (None, root) and not options.force:
        fix = "Run `tiers init` there, or pass --force for a project inside a project."
        raise UsageError(f"This folder is inside the project at {outer}.", fix)
    source = installed_from()
    profile = profile_for(root)
    files = starter_files(
        profile, source, tasks=not options.no_tasks, scripts=not options.no_scripts
    )
    in_pyproject = "tiers" in table(pyproject_of(root), "tool")
    if in_pyproject or ((root / _CONFIG).exists() and not options.force):
        proposal = _of_project(load(root), "")
        console.say("The project has a config already, which stays as it is.")
    else:
        proposal = _of_profile(root, profile) if profile else propose(root)
        files[_CONFIG] = f"{proposal.config}\n{_install_setting(source)}".encode()
        _show(proposal)

    own_noxfile = root / NOXFILE
    if own_noxfile.is_file():  # even --force keeps the project's sessions
        del files[NOXFILE]
        if b"nox_tiers" not in own_noxfile.read_bytes():
            _add_to_noxfile(root, proposal.tiers, dry_run=options.dry_run)
    _write(root, files, force=options.force, dry_run=options.dry_run)
    if "file://" in source:
        where = "ci.install" if options.no_scripts else "SOURCE in scripts/, and ci.install,"
        console.warn(
            "nox-tiers was installed from this machine. Before you share the project, set "
            f"{where} to a URL that others can reach."
        )
    _list("Tried without success:", proposal.failures)
    _list("Not carried over:", proposal.left_out)
    if options.dry_run:
        console.say("Nothing was written. To write it, leave out --dry-run.")
    else:
        console.say(_next_step(proposal))
    return 0


def _of_profile(root: Path, profile: Profile) -> Proposal:
    console.say(f"This is a checkout of the project that the `{profile.name}` profile is for.")
    project = from_raw(root, _CONFIG, {"extends": profile.name})
    return _of_project(project, f'extends = "{profile.name}"\n')


def _of_project(project: Project, config: str) -> Proposal:
    tiers = project.config.tier
    first = [name for name, tier in tiers.items() if "pull_request" in tier.ci.triggers]
    contents = {name: tier.description for name, tier in tiers.items()}
    return Proposal(config, contents, first or list(tiers)[:1])


def _install_setting(source: str) -> str:
    if "file://" in source:
        return "# For `tiers workflows`, set ci.install to the git URL of nox-tiers.\n"
    return tomlkit.dumps({"ci": {"install": source}})


def _show(proposal: Proposal) -> None:
    if proposal.tiers:
        console.table(("Tier", "Holds"), list(proposal.tiers.items()))
    else:
        console.warn("Found no tests for Python, Go, Cargo or Node.js, so there is no tier yet.")
    for warning in proposal.warnings:
        console.warn(warning)


def _list(title: str, items: Sequence[str]) -> None:
    lines = [title]
    for item in items:
        first, *log = item.splitlines()
        quoted = [line for line in log if re.match(r"    [ \w]", line)]  # a program's own words
        lines += [f"  - {first}", *quoted[-2:]]
    if items:
        console.say("\n".join(lines), foreign=True)


def _add_to_noxfile(root: Path, tiers: Collection[str], *, dry_run: bool) -> None:
    file = root / NOXFILE
    try:
        edited = with_tiers(root, tiers)
    except TiersError as error:
        console.warn(
            f"{error}\n  It was left as it is, and `tiers run` works without it. For sessions too, "
            "install nox-tiers beside your nox, and add `import nox_tiers` and "
            '`nox_tiers.register(prefix="tier_")`.'
        )
        return
    if edited.clashes:
        console.say(
            f"{NOXFILE} already has sessions named {', '.join(edited.clashes)}. They stay yours, "
            f"and the tiers' sessions start with `{edited.prefix}`."
        )
    _show_diff(NOXFILE, file.read_bytes(), edited.content)
    if not dry_run:
        file.write_bytes(edited.content)  # in place, so that a link and the file's mode stay
        console.say(f"Edited {NOXFILE}. The nox that runs it now needs nox-tiers beside it.")


def _write(root: Path, files: dict[str, bytes], *, force: bool, dry_run: bool) -> None:
    kept = []
    for name, content in sorted(files.items()):
        path = root / name
        if path.is_file() and path.read_bytes() == content:
            continue
        if (path.exists() or path.is_symlink()) and not force:
            kept.append(name)
        elif dry_run:
            console.say(f"Would write {name}")
            if name == _CONFIG:
                _show_diff(name, path.read_bytes() if path.is_file() else b"", content)
        else:
            write_atomically(path, content)
            if content.startswith(b"#!"):
                path.chmod(0o755)
            console.say(f"Wrote {name}")
    if kept:
        console.warn(f"Left as they are: {', '.join(kept)}. `tiers init --force` replaces them.")


def _show_diff(name: str, before: bytes, after: bytes) -> None:
    old, new = (text.decode("utf-8-sig", "replace").splitlines() for text in (before, after))
    lines = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", n=2, lineterm="")
    console.say("\n".join(lines), foreign=True)


def _next_step(proposal: Proposal) -> str:
    """Through `tiers`, which the user has just run: a nox with nox-tiers may not be on PATH."""
    if not proposal.first:
        return f"Next: declare a tier in {_CONFIG}, and then run `tiers list`"
    if len(proposal.first) == 1 or any(name.endswith("_pythons") for name in proposal.tiers):
        return f"Next: `tiers run {proposal.first[0]}`"
    return "Next: `tiers run --on pull_request`"
