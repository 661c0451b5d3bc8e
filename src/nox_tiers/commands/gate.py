"""`tiers gate`: judge the collected reports of one CI event."""

from pathlib import Path

from nox_tiers.ci.gate import gate, print_due
from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.config.load import load

parser = command_parser("gate")
parser.add_argument("--on", "--event", required=True, metavar="EVENT", help="the CI event to judge")
parser.add_argument(
    "--reports",
    type=Path,
    metavar="FOLDER",
    help="look for the reports below this folder; by default it is .tiers",
)
parser.add_argument(
    "--base",
    metavar="REF",
    help="the commit that path filters compare with; without it, every tier is due",
)
parser.add_argument(
    "--due", action="store_true", help="only print whether the path filters let each tier run"
)
add_json_option(parser)


def main(words: list[str]) -> int:
    given = parser.parse_args(words)
    project = load()
    if given.due:
        return print_due(project, event=given.on, base=given.base)
    reports = given.reports or project.root / ".tiers"
    return gate(project, event=given.on, reports=reports, base=given.base)
