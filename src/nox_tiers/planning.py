"""Looking at this machine and at earlier runs, so that the plan itself need not."""

import os

from nox_tiers.config.options import Options
from nox_tiers.config.project import Project, Variant
from nox_tiers.history.failing import tests_to_rerun
from nox_tiers.plan import Plan, make_plan
from nox_tiers.runners.choose import can_collect
from nox_tiers.system.platforms import current, usable_cores


def plan_for(project: Project, variant: Variant, options: Options) -> Plan:
    rerun = options.failed and can_collect(variant)  # any other runner refuses the option
    only_tests = tests_to_rerun(project.root, variant) if rerun else options.only_tests
    return make_plan(project, variant, options, current(), os.environ, usable_cores(), only_tests)
