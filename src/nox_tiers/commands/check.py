"""`tiers check`: fail where the workflows or the selected tests have drifted."""

from nox_tiers.ci.check import check
from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.config.load import load

parser = command_parser("check")
add_json_option(parser)


def main(words: list[str]) -> int:
    parser.parse_args(words)
    return check(load())
