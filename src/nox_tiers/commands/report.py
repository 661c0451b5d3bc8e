"""`tiers report`: show the last runs, from `.tiers/` or from what CI left."""

from pathlib import Path

from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.config.load import find_root
from nox_tiers.system import console
from nox_tiers.system.errors import UsageError

parser = command_parser("report")
parser.add_argument(
    "path",
    nargs="*",
    type=Path,
    metavar="PATH",
    help="a run's folder, or a CI artifact as a folder or a zip; by default .tiers is read",
)
parser.add_argument("--html", type=Path, metavar="FILE", help="also write one page to this file")
add_json_option(parser)


def main(words: list[str]) -> int:
    # Late: invoke and a shell's completion import every command, and jinja2 is slow to import.
    from nox_tiers.history.stored import opened
    from nox_tiers.show.document import document_of_all
    from nox_tiers.show.overview import show
    from nox_tiers.show.page import write_page
    from nox_tiers.show.wording import caveats

    given = parser.parse_intermixed_args(words)
    root = find_root() or Path.cwd()
    if not given.path and not (root / ".tiers").is_dir():
        fix = "Run a tier first, or name a downloaded artifact."
        raise UsageError(f"No run is stored in {root / '.tiers'}.", fix)
    if given.html and (given.html.is_dir() or given.html.suffix.lower() == ".zip"):
        raise UsageError(f"--html would write over {given.html}.", "Name a file, as report.html.")
    with opened(given.path or [root / ".tiers"]) as stored:
        show(root, stored)
        if given.json:
            document = document_of_all(stored.latest, stored.latest)
            console.answer(document | {"notes": [*stored.warnings, *caveats(stored.latest)]})
        if given.html:
            write_page(
                given.html, stored.latest, root=root, history=stored.runs, warnings=stored.warnings
            )
            console.say(f"Wrote {given.html}")
    return 0
