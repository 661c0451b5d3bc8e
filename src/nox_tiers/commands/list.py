"""`tiers list`: show each tier."""

from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.config.load import load
from nox_tiers.system import console

parser = command_parser("list")
add_json_option(parser)


def main(words: list[str]) -> int:
    parser.parse_args(words)
    project = load()
    rows = []
    tiers = []
    for name, tier in project.config.tier.items():
        for variant in project.variants[name]:
            rows.append((variant.session, ", ".join(tier.ci.on) or "-", tier.description))
            tiers.append(
                {
                    "tier": name,
                    "row": dict(variant.row) or None,
                    "session": variant.session,
                    "events": list(tier.ci.on),
                    "description": tier.description,
                }
            )
    console.table(("Tier", "CI events", "Description"), rows)
    console.answer({"tiers": tiers})
    return 0
