"""The jobs that do a platform's work: its build, each of its tiers, or one job for all of them."""

import math

from packaging.version import Version

from nox_tiers.ci import steps
from nox_tiers.ci.actions import cache_inputs, python_input
from nox_tiers.ci.graph import BUILD, CHANGES, Graph, PlatformJob
from nox_tiers.ci.secrets import bindings, sign_bindings
from nox_tiers.ci.steps import Node, expression, present, shell
from nox_tiers.config.load import MAX_MATRIX_ROWS
from nox_tiers.config.noxfile import helper_command, tier_command
from nox_tiers.config.project import Variant
from nox_tiers.config.schema.base import seconds
from nox_tiers.config.schema.binary import BUILD_SECONDS
from nox_tiers.system.errors import ConfigError
from nox_tiers.system.platforms import PLATFORMS

# A frozen program can need as new a glibc as the system that built it has.
_GLIBC_OF_DEFAULT_RUNNERS = Version("2.39")
_OLDEST_RUNNERS = {"linux-x86_64": "ubuntu-22.04", "linux-arm64": "ubuntu-22.04-arm"}
_PREVIOUS_STEP = "tiers-previous"
_ACCESS = ("none", "read", "write")


def platform_job(graph: Graph, job: PlatformJob) -> Node:
    if job.is_single:
        return _single_job(graph, job)
    if job.builds:
        return build_job(graph, job)
    return _tier_job(graph, job)


def build_job(graph: Graph, job: PlatformJob) -> Node:
    head = {"name": f"Tiers build ({job.platform})", **steps.order(graph, job.id, [])}
    body = [
        steps.checkout(graph.project),
        steps.set_up(_set_up_inputs(graph, job, [])),
        *_build_steps(graph, job.platform),
    ]
    label = _build_runner(graph, job.platform)
    return steps.job(graph, head, body, minutes=BUILD_SECONDS // 60, label=label)


def needs_result_job(graph: Graph, tier: str) -> bool:
    """Whether no one job can have the tier's `ci.name`."""
    return bool(graph.tiers[tier].ci.name) and not _has_one_job(graph, tier)


def result_job(graph: Graph, tier: str) -> Node:
    jobs = graph.jobs_of(tier)
    ci = graph.tiers[tier].ci
    needs = [job.id for job in jobs]
    condition = "always()"
    if tier in graph.filtered:
        needs.insert(0, CHANGES)
        condition += f" && !({steps.none_due([tier])})"
    passed = []
    for job in jobs:
        if job.is_single:
            passed.append(f"needs.{job.id}.outputs.{tier} == 'true'")
        else:
            passed.append(steps.succeeded(job.id))
    head = {"name": ci.name, "needs": needs, "if": condition}
    step = shell('test "$PASSED" = true', PASSED=steps.all_of(passed))
    return steps.job(graph, {**head, "continue-on-error": ci.advisory or None}, [step])


def archive_name(graph: Graph, platform: str) -> str:
    assert graph.project.config.binary
    return f"{graph.project.config.binary.name}-{platform}{PLATFORMS[platform].archive_suffix}"


def _tests_upgrade(graph: Graph, tier: str, platform: str) -> bool:
    if "github" not in graph.publish or tier != graph.project.config.validate.tier:
        return False
    variants = graph.tiers[tier].variants_on(platform)
    return platform in graph.built and all(variant.settings.binary for variant in variants)


class _Matrix:
    """The runs of one job. What they all share is written in place, so a lone run has no matrix."""

    def __init__(self, runs: list[dict[str, str]]) -> None:
        self.runs = runs
        self.varying = [key for key in runs[0] if len({run[key] for run in runs}) > 1]

    def __getitem__(self, key: str) -> str:
        return expression(f"matrix.{key}") if key in self.varying else self.runs[0][key]

    def strategy(self) -> Node:
        if not self.varying:
            return {}
        if len(self.varying) == 1:
            key = self.varying[0]
            return {"fail-fast": False, "matrix": {key: [run[key] for run in self.runs]}}
        rows = []
        for run in self.runs:
            rows.append({key: run[key] for key in self.varying})
        return {"fail-fast": False, "matrix": {"include": rows}}


def _tier_job(graph: Graph, job: PlatformJob) -> Node:
    """It runs once for each matrix row and shard."""
    (tier,) = job.tiers
    ci = graph.tiers[tier].ci
    variants = graph.tiers[tier].variants_on(job.platform)
    runs = []
    for variant, values in _runs(graph, tier, job.platform):
        runs.append(values | _set_up_inputs(graph, job, [variant]))
    if len(runs) > MAX_MATRIX_ROWS:
        cause = f"on {graph.event} it needs {len(runs)} jobs; Actions allows {MAX_MATRIX_ROWS}."
        raise ConfigError(graph.project.file, f"tier.{tier}.ci", cause, "Use fewer shards or rows.")
    matrix = _Matrix(runs)
    name = ci.name
    if not _has_one_job(graph, tier):
        name = _title(graph, tier, matrix, job.platform)
    head = {
        "name": name,
        **steps.order(graph, job.id, graph.job_needs(job)),
        **_privileges(graph, job),
        "strategy": matrix.strategy(),
    }
    inputs = {key: matrix[key] for key in _set_up_inputs(graph, job, variants)}
    if tier in graph.binary_users(job.platform):
        inputs["binary"] = steps.artifact(graph, f"binary-{job.platform}")
    labels = [matrix[key] for key in ("row", "shard") if key in matrix.varying]
    body = [
        steps.checkout(graph.project),
        steps.set_up(inputs),
        *_previous_release(graph, job),
        {"name": f"Run {tier}", **_tier_step(graph, variants[0], job.platform, matrix)},
        _upload_evidence(graph, job.id, *labels),
    ]
    minutes = max(map(_minutes, variants))
    return steps.job(graph, head, body, minutes=minutes, label=steps.runner(graph, job.platform))


def _single_job(graph: Graph, job: PlatformJob) -> Node:
    """Each row and shard is a step. The build is uploaded before any test could change it."""
    variants = []
    for tier in job.tiers:
        variants += graph.tiers[tier].variants_on(job.platform)
    body = [steps.checkout(graph.project), steps.set_up(_set_up_inputs(graph, job, variants))]
    minutes = 0
    label = steps.runner(graph, job.platform)
    if job.builds:
        body += _build_steps(graph, job.platform)
        body[-1] = {"id": BUILD, **body[-1]}
        minutes = BUILD_SECONDS // 60
        label = _build_runner(graph, job.platform)
    body += _previous_release(graph, job)
    passed: dict[str, str] = {}
    for tier in job.tiers:
        outcomes = []
        for number, (variant, values) in enumerate(_runs(graph, tier, job.platform), start=1):
            matrix = _Matrix([values])
            step = {
                "name": _title(graph, tier, matrix, job.platform),
                "id": f"{tier}-{number}",
                "if": _step_condition(graph, job, tier, passed),
                "continue-on-error": tier in graph.advisory or None,
            }
            body.append(present(step) | _tier_step(graph, variant, job.platform, matrix))
            outcomes.append(f"steps.{step['id']}.outcome == 'success'")
            minutes += _minutes(variant)
        passed[tier] = " && ".join(outcomes)
    if job.tiers:
        body.append(_upload_evidence(graph, job.id))
    needs = graph.job_needs(job)
    if not set(job.tiers).isdisjoint(graph.filtered):
        needs.insert(0, CHANGES)
    named = [tier for tier in job.tiers if needs_result_job(graph, tier)]
    head = {
        "name": f"Tiers ({job.platform})",
        **steps.order(graph, job.id, needs),
        **_privileges(graph, job),
        "outputs": {tier: expression(passed[tier]) for tier in named},
    }
    return steps.job(graph, head, body, minutes=minutes, label=label)


def _step_condition(graph: Graph, job: PlatformJob, tier: str, passed: dict[str, str]) -> str:
    """As between jobs, a failure holds back only the tiers that need what failed."""
    conditions = ["!cancelled()"]
    if tier in graph.binary_users(job.platform):
        conditions.append(f"steps.{BUILD}.outcome == 'success'")
    for need, needed_job in graph.tier_needs(tier, job.platform):
        if needed_job == job and need not in graph.advisory:
            filters = [need] if need in graph.filtered else []
            conditions.append(steps.unless_filtered_out(passed[need], filters))
    if tier in graph.filtered:
        conditions.append(steps.any_due([tier]))
    return steps.all_of(conditions)


def _privileges(graph: Graph, job: PlatformJob) -> Node:
    widest: dict[str, str] = {}
    groups = set()
    for tier in job.tiers:
        ci = graph.tiers[tier].ci
        for scope, access in ci.permissions.items():
            widest[scope] = max(access, widest.get(scope, "none"), key=_ACCESS.index)
        if ci.concurrency:
            groups.add(ci.concurrency)
    if len(groups) > 1:
        cause = f"on {job.platform}, one job cannot be in the groups {', '.join(sorted(groups))}."
        fix = "Give that platform's tiers the same `ci.concurrency`, or leave the platform out."
        raise ConfigError(graph.project.file, "ci.single-job", cause, fix)
    node: Node = {
        "continue-on-error": graph.is_advisory(job.id) or None,
        "permissions": steps.permissions(widest),
    }
    if groups:
        # Without `queue`, a group holds one waiting job and cancels the others.
        node["concurrency"] = {"group": groups.pop(), "queue": "max"}
    return node


def _set_up_inputs(graph: Graph, job: PlatformJob, variants: list[Variant]) -> dict[str, str]:
    binary = graph.project.config.binary
    tables = [variant.settings.python for variant in variants]
    if job.builds and binary:
        tables.append(binary.python)
    inputs = {"python": python_input(tables)}
    # Nothing released or signed comes from a cache, which any job on the main branch can write.
    if graph.event == "tag" or (job.builds and sign_bindings(graph, job.platform)):
        return inputs
    inputs |= cache_inputs(variants, tables)
    # Pull requests can read the main branch's caches, and a tier may leave a secret in its own.
    if not any(bindings(graph.project, tier) for tier in job.tiers):
        inputs["cache-work"] = job.id
        if len(variants) == 1 and variants[0].row:
            inputs["cache-work"] += f"-{_row_label(variants[0])}"
    if job.builds and binary:
        inputs["cache-binaries"] = binary.name
    return inputs


def _build_steps(graph: Graph, platform: str) -> list[Node]:
    config = graph.project.config
    assert config.binary
    words = helper_command(graph.project.root, "build")
    if graph.event == "tag" and config.binary.sign_command(platform):
        if words[0] == "nox":
            words.append("--")
        words.append("--require-signature")
    body = [steps.session(words, **_secrets(sign_bindings(graph, platform), platform))]
    if config.validate.tier:
        body.append(shell(f"tiers validate dist/{archive_name(graph, platform)} --inspect-only"))
    if graph.event != "tag":
        # Or each saved cache would hold every build before it. The unit is days.
        body.append(shell("tiers clean --older-than 0.1"))
    name = steps.artifact(graph, f"binary-{platform}")
    return [*body, steps.upload(name, f"dist/{config.binary.name}-{platform}.*")]


def _build_runner(graph: Graph, platform: str) -> str:
    config = graph.project.config
    labels: dict[str, str] = {}
    ceiling = config.validate.max_glibc
    if ceiling and Version(ceiling) < _GLIBC_OF_DEFAULT_RUNNERS:
        labels.update(_OLDEST_RUNNERS)
    labels.update((config.ci.runners | config.ci.build_runners).items())
    return labels.get(platform, PLATFORMS[platform].runner)


def _previous_release(graph: Graph, job: PlatformJob) -> list[Node]:
    if not any(_tests_upgrade(graph, tier, job.platform) for tier in job.tiers):
        return []
    inputs = {"archive": archive_name(graph, job.platform)}
    return [{"id": _PREVIOUS_STEP, "uses": f"./{steps.PREVIOUS_ACTION}", "with": inputs}]


def _runs(graph: Graph, tier: str, platform: str) -> list[tuple[Variant, dict[str, str]]]:
    """Each row and shard, with the values that tell it from the others."""
    runs = []
    for variant in graph.tiers[tier].variants_on(platform):
        for index in range(graph.tiers[tier].ci.shards):
            values = {"row": _row_label(variant), "shard": str(index + 1)}
            runs.append((variant, values | _row_words(graph, variant)))
    return runs


def _tier_step(graph: Graph, variant: Variant, platform: str, matrix: _Matrix) -> Node:
    env = _secrets(bindings(graph.project, variant.tier), platform)
    arguments = []
    shards = graph.tiers[variant.tier].ci.shards
    if shards > 1:
        arguments += ["--shard", "$TIERS_SHARD"]
        env["TIERS_SHARD"] = f"{matrix['shard']}/{shards}"
    if _tests_upgrade(graph, variant.tier, platform):
        arguments.append('${TIERS_PREVIOUS:+--previous "$TIERS_PREVIOUS"}')
        env["TIERS_PREVIOUS"] = expression(f"steps.{_PREVIOUS_STEP}.outputs.archive")
    words = tier_command(graph.project.root, variant, arguments)
    # The words that choose a row differ from run to run, so they come as variables.
    for name, word in _row_words(graph, variant).items():
        words[words.index(word)] = f"${name}"
        env[name] = matrix[name]
    return steps.session(words, **env)


def _row_words(graph: Graph, variant: Variant) -> dict[str, str]:
    """The words of a row's command that the bare tier's lacks, each under a variable's name."""
    bare = tier_command(graph.project.root, variant._replace(row={}))
    words = [word for word in tier_command(graph.project.root, variant) if word not in bare]
    return {f"TIERS_ROW_{number}": word for number, word in enumerate(words, start=1)}


def _row_label(variant: Variant) -> str:
    # A cache's key cannot hold a comma, and a row's value cannot hold a space.
    return " ".join(variant.row.values())


def _secrets(bound: dict[str, str], platform: str) -> dict[str, str]:
    env = {name: expression(f"secrets.{secret}") for name, secret in bound.items()}
    if PLATFORMS[platform].os == "windows":
        # Git Bash takes a value that starts with `/` for a path, and rewrites it.
        env["MSYS2_ENV_CONV_EXCL"] = ";".join(bound)
    return env


def _upload_evidence(graph: Graph, *labels: str) -> Node:
    # With one name for all attempts, the gate could download an earlier attempt's artifact.
    name = "-".join(["evidence", *labels, "attempt", expression("github.run_attempt")])
    return steps.upload_evidence(steps.artifact(graph, name))


def _has_one_job(graph: Graph, tier: str) -> bool:
    runs = len(graph.tiers[tier].targets) * graph.tiers[tier].ci.shards
    return runs == 1 and not graph.jobs_of(tier)[0].is_single


def _title(graph: Graph, tier: str, matrix: _Matrix, platform: str) -> str:
    ci = graph.tiers[tier].ci
    labels = [matrix["row"], platform]
    if ci.shards > 1:
        labels.append(f"{matrix['shard']}/{ci.shards}")
    return f"{ci.name or tier} ({', '.join(filter(None, labels))})"


def _minutes(variant: Variant) -> int:
    return math.ceil(seconds(variant.settings.timeout) / 60)
