"""`tiers run`: a tier, the rows of its matrix, or all that CI runs for an event."""

import graphlib
from collections.abc import Sequence
from typing import NoReturn

import msgspec

from nox_tiers.ci.expected import Target, required_by
from nox_tiers.commands import tier_and_options, tier_parser
from nox_tiers.config.load import load
from nox_tiers.config.options import Options, parse_options
from nox_tiers.config.project import Project, Variant
from nox_tiers.history.history import History
from nox_tiers.history.latest import withdrawing_latest
from nox_tiers.history.report import Report, Status
from nox_tiers.history.stored import Run
from nox_tiers.plan import plan_for
from nox_tiers.preview import show_plans
from nox_tiers.provision.host import survey
from nox_tiers.run import run
from nox_tiers.select.failed import tests_to_rerun
from nox_tiers.show.document import document_of, document_of_all
from nox_tiers.show.summary import tabulate
from nox_tiers.system import console, platforms
from nox_tiers.system.errors import UsageError

parser = tier_parser("run")
parser.add_argument(
    "--on",
    metavar="EVENT",
    help="run every tier that CI runs here for the event, ignoring path filters",
)
parser.epilog = "The first argument that is not listed here, and all after it, reach the runner."


def main(words: list[str]) -> int:
    if words and words[0].startswith("--on="):
        words = [*words[0].split("=", 1), *words[1:]]
    if words[:1] == ["--on"] and not {"-h", "--help"} & set(words[1:2]):
        with withdrawing_latest(words):
            return run_event(load(), "".join(words[1:2]), parse_options(words[2:]))
    with withdrawing_latest(words, tier="".join(words[:1])):
        name, options = tier_and_options(parser, words)
        return run_tier(load(), name, options)


def run_tier(project: Project, name: str, options: Options) -> int:
    return _run_all(project, project.select(name, options.row), options)


def run_event(project: Project, event: str, options: Options) -> int:
    """Every tier that CI runs on this platform for the event. Path filters are not applied."""
    here = platforms.current().name
    required = required_by(project, event)
    needs = {name: tier.ci.needs for name, tier in project.config.tier.items()}
    variants = []
    for name in graphlib.TopologicalSorter(needs).static_order():
        targets = []
        for tier in required:
            if tier.tier == name:
                targets += tier.targets
        variants += [row for row in project.variants[name] if Target(row, here) in targets]
        if targets and not options.json and all(target.platform != here for target in targets):
            console.say(f"{name}: CI does not run it on {here}")
    if not variants:
        raise UsageError(f"No tier runs on {here} for {event}.", "Add the event to a `ci.on`.")
    if options.watch:
        _watch(project, variants, ["--on", event], options)
    return _run_all(project, variants, options, as_ci=True)


def run_variant(project: Project, variant: Variant, options: Options, *, named: bool) -> Report:
    """A row may be left out only if it was not asked for by name, and another row can run."""
    if options.watch:
        row = [f"--row={name}={value}" for name, value in variant.row.items()] if named else []
        what = [variant.tier] if options.row else [variant.tier, *row]
        _watch(project, project.variants[variant.tier], what, options)
    siblings = (
        plan_for(project, row, Options(offline=options.offline, strict=options.strict))
        for row in project.variants[variant.tier]
    )
    may_be_absent = bool(variant.row) and not named and any(not survey(s).lacks for s in siblings)
    options = msgspec.structs.replace(options, may_be_absent=may_be_absent)
    return run(project, variant, options)


def _run_all(
    project: Project, variants: Sequence[Variant], options: Options, *, as_ci: bool = False
) -> int:
    if options.plan:
        return show_plans([plan_for(project, variant, options) for variant in variants])
    if options.failed and len(variants) > 1:
        variants = [row for row in variants if _has_failures(project, row, options)] or variants
    runs = []
    binding = []
    for variant in variants:
        report = run_variant(project, variant, options, named=bool(options.row))
        runs.append(Run(project.root / report.evidence, report))
        if report.status == Status.INTERRUPTED:
            binding = runs[-1:]
            break
        if not (as_ci and project.config.tier[variant.tier].ci.advisory):
            binding.append(runs[-1])
    is_several = len(variants) > 1 or as_ci
    if is_several and runs[-1].report.status != Status.INTERRUPTED:
        tabulate([(each.variant.session, each.report) for each in runs])
    if options.json:
        console.answer(document_of_all(runs, binding) if is_several else document_of(runs[0]))
    return next((each.report.exit_code for each in binding if each.report.exit_code), 0)


def _watch(
    project: Project, variants: Sequence[Variant], what: list[str], options: Options
) -> NoReturn:
    from nox_tiers.select.watch import watch  # late: watchfiles is slow to import

    watch(project.root, variants, what, options)


def _has_failures(project: Project, variant: Variant, options: Options) -> bool:
    return bool(tests_to_rerun(plan_for(project, variant, options), History(project.root, variant)))
