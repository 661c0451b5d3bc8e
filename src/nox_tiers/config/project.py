"""A project's config once it is loaded."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.schema.document import Document
from nox_tiers.config.schema.tier import Row, Tier
from nox_tiers.system.errors import UsageError, suggest

MODEL = "model"
GITHUB = "github"
BUILT_IN_SERVICES = (MODEL, GITHUB)
MODEL_URL = "TIERS_MODEL_URL"


class Variant(NamedTuple):
    """One thing that can run: a tier, or one row of its matrix, with all layers merged."""

    tier: str
    row: Mapping[str, str]
    settings: Row

    @property
    def arguments(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.row.items())

    @property
    def session(self) -> str:
        """Its name in nox."""
        return f"{self.tier}({self.arguments})" if self.row else self.tier

    @property
    def folder(self) -> Path:
        """Its place below `.tiers/`."""
        return Path(self.tier, ",".join(self.row.values()))


class Project(NamedTuple):
    root: Path
    file: str
    config: Document
    """The profile and the project's file, merged. `config.tier` holds the enabled tiers, with
    `[defaults]` and `base` applied."""
    variants: Mapping[str, list[Variant]]
    has_checkout: bool = True
    """False for a profile that is used on its own, in a folder that is no project."""

    def tier(self, name: str) -> Tier:
        if name not in self.config.tier:
            raise UsageError(f"There is no tier `{name}`.", suggest(name, self.config.tier))
        return self.config.tier[name]

    def select(self, name: str, row: Mapping[str, str]) -> list[Variant]:
        """The variants of a tier that have the given matrix values."""
        matrix = self.tier(name).matrix
        for key, value in row.items():
            if key not in matrix:
                raise UsageError(f"Tier `{name}` has no matrix `{key}`.", suggest(key, matrix))
            if value not in matrix[key]:
                raise UsageError(f"`{key}` has no row `{value}`.", suggest(value, matrix[key]))
        return [variant for variant in self.variants[name] if row.items() <= variant.row.items()]

    def secret_sources(self, name: str) -> list[str]:
        """The caller's variables that can supply a secret, the first choice first."""
        return self.config.secret[name].sources if name in self.config.secret else [name]

    def secret_names(self) -> set[str]:
        """Every variable that any tier treats as a secret, or takes one from."""
        names = set(self.config.secret)
        for variants in self.variants.values():
            for variant in variants:
                names.update(variant.settings.secrets, variant.settings.optional_secrets)
        return {alias for name in names for alias in (name, *self.secret_sources(name))}
