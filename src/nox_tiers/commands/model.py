"""`tiers model`: serve the mock model."""

from nox_tiers.commands import command_parser
from nox_tiers.model import serve
from nox_tiers.system.errors import PrerequisiteError

parser = command_parser("model")
parser.add_argument(
    "--port", type=int, default=0, help="serve on this port; by default a free one is chosen"
)


def main(words: list[str]) -> int:
    try:
        serve(parser.parse_args(words).port)
    except OSError as error:
        raise PrerequisiteError(str(error)) from None
    return 0
