"""`[github.repo."OWNER/NAME"]`: what the built-in `github` service serves."""

from typing import Annotated

from nox_tiers.config.schema.base import Table, matching

RepositoryName = Annotated[str, matching(r"[A-Za-z0-9][\w-]*/[\w.-]+", 'like "OWNER/NAME"')]


class Repository(Table, frozen=True):
    source: str | None = None
    private: bool = False


class GitHub(Table, frozen=True):
    repo: dict[RepositoryName, Repository] = {}
