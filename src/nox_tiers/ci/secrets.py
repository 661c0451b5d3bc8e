"""Which repository secrets a step is given. Each table goes from a variable to such a secret."""

from nox_tiers.ci.graph import Graph
from nox_tiers.config.project import Project
from nox_tiers.config.schema.ci import Job
from nox_tiers.system.errors import ConfigError, suggest

JOB_TOKEN = "GITHUB_TOKEN"  # Actions makes this one for each job


def bindings(project: Project, tier: str) -> dict[str, str]:
    given = project.tier(tier).ci.secrets
    declared = {}
    for variant in project.variants[tier]:
        for name in (*variant.settings.secrets, *variant.settings.optional_secrets):
            declared[name] = project.secret_sources(name)
    _check_mapping(project, tier, declared)
    mapped = {name: secret for name, secret in given.items() if isinstance(secret, str)}
    bound: dict[str, str] = {}
    for name, sources in declared.items():
        if given.get(name) is False:
            continue
        found = _binding(name, sources, mapped)
        if not found:
            cause = f"{name} needs a repository secret, and none can start with GITHUB_."
            fix = f'Map it: ci.secrets = {{ {name} = "GH_{name[len("GITHUB_") :]}" }}.'
            raise ConfigError(project.file, f"tier.{tier}.ci.secrets", cause, fix)
        bound = found | bound
    return {name: bound[name] for name in sorted(bound) if given.get(name) is not False}


def sign_bindings(graph: Graph, platform: str) -> dict[str, str]:
    """Only someone who can push a tag or start a workflow can have a build signed."""
    config = graph.project.config
    if graph.event in ("tag", "manual") and config.binary and config.binary.sign_command(platform):
        return as_bindings(config.ci.sign_secrets)
    return {}


def call_bindings(call: Job) -> dict[str, str]:
    return {} if call.secrets == "inherit" else as_bindings(call.secrets)


def as_bindings(secrets: list[str] | dict[str, str]) -> dict[str, str]:
    if isinstance(secrets, list):
        return {name: name for name in secrets}
    return secrets


def check_secret_name(project: Project, key: str, secret: str) -> None:
    if secret != JOB_TOKEN and _is_reserved(secret):
        cause = f"a repository secret cannot be named {secret}."
        raise ConfigError(project.file, key, cause, "Choose a name without GITHUB_ in front.")


def _check_mapping(project: Project, tier: str, declared: dict[str, list[str]]) -> None:
    key = f"tier.{tier}.ci.secrets"
    known = set(declared).union(*declared.values())
    for variable, secret in project.tier(tier).ci.secrets.items():
        if variable not in known:
            cause = f"the tier declares no secret {variable}."
            raise ConfigError(project.file, key, cause, suggest(variable, known))
        if isinstance(secret, str):
            check_secret_name(project, key, secret)
        elif secret or any(variable in row.settings.secrets for row in project.variants[tier]):
            cause = f"{variable} cannot be {str(secret).lower()}."
            fix = "Name a repository secret. Only an optional secret can be `false`."
            raise ConfigError(project.file, key, cause, fix)


def _binding(name: str, sources: list[str], mapped: dict[str, str]) -> dict[str, str]:
    chosen = {source: mapped[source] for source in sources if source in mapped}
    if name in mapped and name not in sources:
        chosen.setdefault(sources[0], mapped[name])
    namesakes = {source: source for source in sources if not _is_reserved(source)}
    if chosen and name in namesakes:
        return {name: name} | chosen
    if not chosen and not namesakes and JOB_TOKEN in sources:
        return {JOB_TOKEN: JOB_TOKEN}
    return chosen or namesakes


def _is_reserved(name: str) -> bool:
    return name.upper().startswith("GITHUB_")
