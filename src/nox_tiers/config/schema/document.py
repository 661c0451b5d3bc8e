"""The top level of the config."""

from nox_tiers.config.schema.base import Name, Table, TierName, Variable
from nox_tiers.config.schema.binary import Binary, Validate
from nox_tiers.config.schema.ci import Check, Ci
from nox_tiers.config.schema.github import GitHub
from nox_tiers.config.schema.python import Python
from nox_tiers.config.schema.runtime import Runtime
from nox_tiers.config.schema.tier import Defaults, Secret, Service, Tier


class Document(Table, frozen=True):
    """The whole of `tiers.toml`."""

    extends: str | None = None
    """The name of a profile, such as `"apm"`. Your config is merged on top of it."""
    tier: dict[TierName, Tier] = {}
    """`[tier.NAME]` declares a tier. Its name has lower-case letters, digits and `_`, and starts
    with a letter."""
    defaults: Defaults = Defaults()
    """`[defaults]` holds keys for every tier. It takes all of a tier's keys except `description`,
    `base` and `enabled`."""
    python: Python | None = None
    """`[python]` describes the Python environment of every tier and of the binary's build."""
    secret: dict[Variable, Secret] = {}
    """`[secret.NAME]` is needed only for a secret that does not come from the variable of its own
    name."""
    service: dict[Name, Service] = {}
    """`[service.NAME]` declares a server that tiers can start in their sandbox."""
    github: GitHub = GitHub()
    """`[github]` says what the built-in service `github` serves."""
    runtime: dict[Name, Runtime] = {}
    """`[runtime.NAME]` adds an AI runtime, or changes a built-in one."""
    binary: Binary | None = None
    """`[binary]` says how to build the program that you ship."""
    validate: Validate = Validate()
    """`[validate]` holds the rules that `tiers validate` applies to a release."""
    ci: Ci = Ci()
    """`[ci]` shapes the workflows that `tiers workflows` writes."""
    check: Check = Check()
    """`[check]` tells `tiers check` which tests the tiers must select."""
