"""`tiers check`: the workflows, the tiers and the tests have not drifted apart."""

import ast
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from nox_tiers.ci.collect import Tests, cause_of
from nox_tiers.ci.expected import events_in_use, matching_files, tiers_on
from nox_tiers.ci.inventory import Inventory
from nox_tiers.ci.offered import noxfile_problems
from nox_tiers.ci.workflows import problems as workflow_problems
from nox_tiers.config.project import Project, Variant
from nox_tiers.config.schema.base import platform_names
from nox_tiers.inside.probe.ids import lies_in
from nox_tiers.runners.choose import can_collect
from nox_tiers.system import console
from nox_tiers.system.errors import FAILED, ConfigError, PrerequisiteError, TiersError, suggest
from nox_tiers.system.platforms import current


def check(project: Project) -> int:
    for tier, markers in project.config.check.covers.items():
        _check_covers_entry(project, tier, markers)
    problems = []
    selected: dict[str, Tests] = {}
    for problem in _problems(project, selected):
        console.error(problem)
        problems.append(problem)
    _warn_of_dead_filters(project)
    counts = {session: len(tests) for session, tests in selected.items()}
    console.answer({"problems": problems, "selected": counts})
    if problems:
        console.say(f"The check failed: {console.counted(len(problems), 'problem')}.", "red")
        return FAILED
    console.say("The check passed.", "green")
    return 0


def _check_covers_entry(project: Project, tier: str, markers: str) -> None:
    known = [name for name in project.variants if _pytest_variants(project, name)]
    if tier not in known:
        cause = f"there is no enabled pytest tier `{tier}`."
        raise ConfigError(project.file, "check.covers", cause, suggest(tier, known))
    try:
        _matches(_parsed(markers), ())
    except SyntaxError:
        cause = f"`{markers}` is not a marker expression."
        fix = "Use markers' names with `and`, `or`, `not` and brackets."
        raise ConfigError(project.file, f"check.covers.{tier}", cause, fix) from None


def _problems(project: Project, selected: dict[str, Tests]) -> Iterator[str]:
    """It fills `selected` with each session's tests on the way."""
    yield from workflow_problems(project)
    yield from noxfile_problems(project)
    inventory = Inventory(project)
    here = current().name
    broken = False
    for tier in project.variants:
        for variant in _pytest_variants(project, tier):
            selected[variant.session], problem = _select(inventory, variant)
            if problem and here in platform_names(variant.settings.platforms):
                broken = True
                yield problem
            elif problem:
                console.warn(f"{problem}\n  It does not run on {here}, so this may be why.")
    if not selected:
        return
    try:
        yield from _uncovered(project, inventory, selected)
        if not broken:  # a broken tier's tests would all be listed, and bury its message
            yield from _outside_ci(project, inventory, selected)
    except PrerequisiteError:
        raise
    except TiersError as error:
        yield f"The project's tests cannot be listed in any tier's environment. {error}"


def _select(inventory: Inventory, variant: Variant) -> tuple[Tests, str]:
    try:
        tests = inventory.selected_by(variant)
    except PrerequisiteError:
        raise
    except TiersError as error:
        return {}, str(error)
    if not tests:
        return {}, f"Tier {variant.session} selects no test.\n  Correct its paths or markers."
    console.say(f"{variant.session} selects {_count(len(tests))}.")
    return tests, ""


def _uncovered(project: Project, inventory: Inventory, selected: dict[str, Tests]) -> Iterator[str]:
    for tier, markers in project.config.check.covers.items():
        own: set[str] = set()
        known = dict(inventory.everything.tests)
        for variant in _pytest_variants(project, tier):
            own.update(selected[variant.session])
            if variant.settings.modules:
                known |= inventory.unfiltered(variant)
        expression = _parsed(markers)
        family = {test for test, names in known.items() if _matches(expression, names)}
        left_out = family - own
        if not family:
            yield f"check.covers.{tier}: no test matches `{markers}`.\n  Correct the expression."
        elif own and left_out:
            head = f"Tier {tier} must cover `{markers}`, and leaves out {_count(len(left_out))}:"
            yield _listing(head, left_out, "Widen its paths or markers, or change check.covers.")


def _outside_ci(
    project: Project, inventory: Inventory, selected: dict[str, Tests]
) -> Iterator[str]:
    in_ci: set[str] = set()
    for event in events_in_use(project):
        for tier in tiers_on(project, event):
            for target in tier.targets:
                in_ci.update(selected.get(target.variant.session, ()))
    tests, errors = inventory.everything
    allowances = project.config.check.allow_unselected
    unknown = {file for file in errors if not _allowed(file, [], allowances)}
    if len(errors) > len(unknown):
        paths = console.counted(len(errors) - len(unknown), "path")
        console.say(
            f"check.allow-unselected covers {paths} that no tier's environment can collect."
        )
    if unknown:
        causes = {f"{file}: {cause_of(errors[file])}" for file in unknown}
        fix = "Give them a tier with the packages that they need, or add check.allow-unselected."
        yield _listing("No tier's environment can collect the tests in these paths:", causes, fix)
    unselected = tests.keys() - in_ci
    forgotten = {test for test in unselected if not _allowed(test, tests[test], allowances)}
    if unselected - forgotten:
        console.say(
            f"check.allow-unselected keeps {_count(len(unselected - forgotten))} out of CI."
        )
    if forgotten:
        fix = "Select them in a tier that has `ci.on`, or name them in check.allow-unselected."
        yield _listing(f"No tier in CI selects {_count(len(forgotten))}:", forgotten, fix)


def _parsed(markers: str) -> ast.expr:
    return ast.parse(" ".join(markers.split()), mode="eval").body


def _matches(expression: ast.expr, markers: Collection[str]) -> bool:
    """No one pytest can answer this, because each tier registers its own markers."""
    match expression:
        case ast.Name(name):
            return name in markers
        case ast.UnaryOp(ast.Not(), operand):
            return not _matches(operand, markers)
        case ast.BoolOp(operator, operands):
            answers = [_matches(operand, markers) for operand in operands]
            return all(answers) if isinstance(operator, ast.And) else any(answers)
    raise SyntaxError(ast.unparse(expression))


def _allowed(test: str, markers: list[str], allowances: list[str]) -> bool:
    """A prefix ends at a folder, a file, a class or a test: `test_a` does not allow `test_ab`."""
    file = test.partition("::")[0]
    for entry in allowances:
        if entry in markers or lies_in(test, entry.rstrip("/:")):
            return True
        if fnmatchcase(test, entry) or fnmatchcase(file, entry):
            return True
    return False


def _warn_of_dead_filters(project: Project) -> None:
    for event in events_in_use(project):
        for tier in tiers_on(project, event):
            for pattern in tier.paths:
                if pattern.startswith("!"):
                    continue
                if matching_files(project.root, ["ls-files", "-z"], [pattern]) == set():
                    key = f"tier.{tier.tier}.ci.on.{event}.paths"
                    console.warn(f"{key} matches no tracked file with `{pattern}`.")


def _pytest_variants(project: Project, tier: str) -> list[Variant]:
    return [variant for variant in project.variants[tier] if can_collect(variant)]


def _listing(head: str, tests: set[str], fix: str) -> str:
    return "\n".join([head, *(f"    {test}" for test in sorted(tests)), f"  {fix}"])


def _count(tests: int) -> str:
    return console.counted(tests, "test")
