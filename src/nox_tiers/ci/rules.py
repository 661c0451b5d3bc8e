"""The config that goes into a workflow. What Actions would misread, or run as code, is refused."""

import graphlib
import re
from collections.abc import Iterator
from typing import Any

from nox_tiers.ci.expected import events_in_use, tiers_on
from nox_tiers.ci.graph import BUILD, PYPI, RELEASE, SHORT_NAMES, declared_needs, follows_release
from nox_tiers.ci.hand_written import RELEASE_FACTS
from nox_tiers.ci.secrets import as_bindings, call_bindings, check_secret_name
from nox_tiers.config.placeholders import names_in
from nox_tiers.config.project import Project
from nox_tiers.config.rules import Breaks
from nox_tiers.system.errors import ConfigError, suggest
from nox_tiers.system.platforms import PLATFORMS

# GitHub adds to these from time to time, so any other name only gets a warning.
_SCOPES = (
    *("actions", "artifact-metadata", "attestations", "checks", "code-quality", "contents"),
    *("copilot-requests", "deployments", "discussions", "drives", "id-token", "issues", "models"),
    *("packages", "pages", "pull-requests", "repository-projects", "security-events", "statuses"),
    "vulnerability-alerts",
)
_CRON_FIELD = r"(\*|\d+|[A-Za-z]{3})(-(\d+|[A-Za-z]{3}))?(/\d+)?"
# The runner refuses to load a composite action that names one of these contexts.
_ABSENT_CONTEXTS = {
    "secrets": ("reads a secret, and set-up gets none.", "Declare it in a tier's `secrets`."),
    "vars": ("reads `vars`, which Actions hides from set-up.", "Write the value into the step."),
    "needs": ("reads `needs`, which Actions hides from set-up.", "Write the value into the step."),
}


def check_rules(project: Project) -> None:
    """It stops at the first break, so each rule can rely on those before it."""
    for breaks in (_texts, _workflow, _signing, _coverage_floors, _calls):
        first = next(iter(breaks(project)), None)
        if first:
            raise ConfigError(project.file, *first)


def unknown_permissions(project: Project) -> Iterator[tuple[str, str]]:
    """The key and the name of each permission that we have not heard of."""
    tables = {f"tier.{name}.ci": tier.ci.permissions for name, tier in project.config.tier.items()}
    tables |= {f"ci.job.{name}": call.permissions for name, call in project.config.ci.job.items()}
    for key, permissions in tables.items():
        for scope in permissions:
            if scope not in _SCOPES:
                yield f"{key}.permissions", scope


def _texts(project: Project) -> Breaks:
    ci = project.config.ci
    texts = [("ci.install", ci.install or None), ("ci.pypi-environment", ci.pypi_environment)]
    texts += [("ci.branches", branch) for branch in ci.branches]
    texts += [("ci.paths-ignore", pattern) for pattern in ci.paths_ignore]
    texts += [(f"ci.build-runners.{name}", label) for name, label in ci.build_runners.items()]
    texts += [(f"ci.runners.{platform}", label) for platform, label in ci.runners.items()]
    for name, tier in project.config.tier.items():
        texts.append((f"tier.{name}.ci.name", tier.ci.name))
        texts.append((f"tier.{name}.ci.concurrency", tier.ci.concurrency))
    for key, text in texts:
        if text is not None and ("${{" in text or not text.strip() or not text.isprintable()):
            yield key, "must be one line of text with no `${{`.", "Actions would read it as code."


def _workflow(project: Project) -> Breaks:
    ci = project.config.ci
    fields = ci.schedule.split()
    parts = ",".join(fields).split(",")
    if len(fields) != 5 or not all(re.fullmatch(_CRON_FIELD, part) for part in parts):
        yield "ci.schedule", "is not a cron line.", 'Give five fields, like "0 4 * * *".'
    if not ci.branches:
        yield "ci.branches", "is empty.", 'Name the branches that `push` means, like ["main"].'
    if ci.publish and all(tier.ci.advisory for tier in tiers_on(project, "tag")):
        fix = 'Add "tag" or "promotion" to the `ci.on` of a tier that is not advisory.'
        yield "ci.publish", "no tier would test a tag before it is published.", fix
    for index, step in enumerate(ci.setup_steps):
        yield from _setup_step(f"ci.setup-steps[{index}]", step)
    for key, scope in unknown_permissions(project):
        if _spelling(scope) in map(_spelling, _SCOPES):
            yield key, f"Actions has no permission `{scope}`.", suggest(scope.lower(), _SCOPES)


def _spelling(scope: str) -> str:
    return scope.lower().replace("_", "-").removesuffix("s")


def _setup_step(key: str, step: dict[str, Any]) -> Breaks:
    if ("uses" in step) == ("run" in step):
        yield key, "needs either `uses` or `run`.", "Give it exactly one of them."
    allowed = ["name", "id", "if", "env", "continue-on-error"]
    allowed += ["uses", "with"] if "uses" in step else ["run", "shell", "working-directory"]
    for name in step:
        if name not in allowed:
            yield f"{key}.{name}", "unknown key.", suggest(name, allowed)
    for code in (str(step.get("if", "")), *_expressions(step)):
        without_strings = re.sub(r"'[^']*'", "", code).lower()
        for name in re.findall(r"(?<![\w.-])[\w-]+", without_strings):
            if name in _ABSENT_CONTEXTS:
                yield key, *_ABSENT_CONTEXTS[name]


def _expressions(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for item in value.values():
            yield from _expressions(item)
    else:
        yield from re.findall(r"(?s)\$\{\{((?:'[^']*'|[^'])*?)\}\}", str(value))


def _signing(project: Project) -> Breaks:
    config = project.config
    for secret in as_bindings(config.ci.sign_secrets).values():
        check_secret_name(project, "ci.sign-secrets", secret)
        if not (config.binary and config.binary.sign):
            yield "ci.sign-secrets", "no command would get them.", "Set `binary.sign`."


def _coverage_floors(project: Project) -> Breaks:
    for name, floor in project.config.ci.coverage.items():
        key = f"ci.coverage.{name}.tiers"
        for tier in floor.tiers:
            if tier not in project.variants:
                yield key, f"there is no enabled tier `{tier}`.", suggest(tier, project.variants)
            if any(variant.settings.min_coverage is None for variant in project.variants[tier]):
                yield key, f"`{tier}` records no coverage.", "Give that tier min-coverage = 0."
        if not _run_together(project, floor.tiers):
            cause = "no event runs them all on one platform, so the floor would never apply."
            yield key, cause, "Give their `ci.on` an event in common."


def _run_together(project: Project, names: list[str]) -> bool:
    for event in events_in_use(project):
        tiers = tiers_on(project, event)
        for platform in PLATFORMS:
            if set(names) <= {each.tier for each in tiers if each.variants_on(platform)}:
                return True
    return False


def _calls(project: Project) -> Breaks:
    calls = project.config.ci.job
    for name in calls:
        yield from _call_name(project, name)
        yield from _call_needs(project, name)
    try:
        graphlib.TopologicalSorter({name: call.needs for name, call in calls.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        yield f"ci.job.{cycle[0]}.needs", f"a cycle: {' -> '.join(cycle)}.", "Remove one `needs`."
    for name in calls:
        yield from _call_events(project, name)
        yield from _call_inputs(project, name)


def _call_name(project: Project, name: str) -> Breaks:
    # Actions ignores the case of a job's id.
    taken = {other.lower() for other in project.config.ci.job if other != name}
    for tier in project.config.tier:
        taken.update([tier, f"{tier}-result"], (f"{tier}-{platform}" for platform in PLATFORMS))
    if name.lower() in taken or name.lower().startswith("tiers-"):
        fix = "Choose a name that no tier or job has, and that does not start with `tiers-`."
        yield f"ci.job.{name}", "is the name of another job.", fix


def _call_needs(project: Project, name: str) -> Breaks:
    config = project.config
    key = f"ci.job.{name}.needs"
    known = {*config.tier, *config.ci.job}
    for need in declared_needs(project, name):
        if need not in {*known, *SHORT_NAMES.values()}:
            cause = f"there is no enabled tier or job `{need}`."
            yield key, cause, suggest(need, {*known, *SHORT_NAMES})
        if need == BUILD and not (config.binary and config.binary.has_source):
            fix = "Give [binary] a spec, script, entry-point or build."
            yield key, "there is no binary to build.", fix
        if need == RELEASE and "github" not in config.ci.publish:
            yield key, "no job makes a release.", 'Add "github" to ci.publish.'
        if need == PYPI and "pypi" not in config.ci.publish:
            yield key, "no job publishes to PyPI.", 'Add "pypi" to ci.publish.'


def _call_events(project: Project, name: str) -> Breaks:
    events = project.config.ci.job[name].events
    key = f"ci.job.{name}.on"
    if not follows_release(project, name):
        if not events:
            yield key, "is empty, so the job would never run.", 'Name its events, like ["tag"].'
    elif events - {"tag"}:
        yield key, "the job needs the release, which only a tag has.", 'Write on = ["tag"].'


def _call_inputs(project: Project, name: str) -> Breaks:
    call = project.config.ci.job[name]
    key = f"ci.job.{name}"
    if call.secrets and "pull_request" in call.events:
        fix = "Remove the secrets, or remove pull_request from `on`."
        yield f"{key}.secrets", "are on a job that runs on pull requests.", fix
    for secret in call_bindings(call).values():
        check_secret_name(project, f"{key}.secrets", secret)
    facts = RELEASE_FACTS if follows_release(project, name) else ()
    fix = "A job that needs the release can use {tag} and {prerelease}."
    for word, value in (call.inputs or {}).items():
        if "${{" in str(value):
            yield f"{key}.with.{word}", "holds `${{`, which Actions would run as code.", fix
        for placeholder in names_in(str(value)):
            if placeholder not in facts:
                literal = f"For the literal text, write {{{{{placeholder}}}}}."
                cause = f"unknown placeholder {{{placeholder}}}."
                yield f"{key}.with.{word}", cause, f"{fix} {literal}"
