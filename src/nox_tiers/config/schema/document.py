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
    python: Python | None = None
    binary: Binary | None = None
    secret: dict[Variable, Secret] = {}
    runtime: dict[Name, Runtime] = {}
    service: dict[Name, Service] = {}
    github: GitHub = GitHub()
    defaults: Defaults = Defaults()
    tier: dict[TierName, Tier] = {}
    validate: Validate = Validate()
    ci: Ci = Ci()
    check: Check = Check()
