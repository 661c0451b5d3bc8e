"""A plan from a few keys, for the unit tests of the stages that follow it."""

from pathlib import Path

from nox_tiers.config.load import from_raw
from nox_tiers.config.options import parse_options
from nox_tiers.plan import make_plan
from nox_tiers.system.platforms import PLATFORMS


def plan_of(*arguments, caller=None, **keys):
    tier = {"paths": ["tests"]} | {key.replace("_", "-"): value for key, value in keys.items()}
    project = from_raw(Path.cwd(), "tiers.toml", {"binary": {"name": "tool"}, "tier": {"t": tier}})
    [variant] = project.variants["t"]
    options = parse_options(arguments)
    return make_plan(project, variant, options, PLATFORMS["linux-x86_64"], caller or {}, 2)
