"""`[github.repo."OWNER/NAME"]`: what the built-in `github` service serves."""

from typing import Annotated

from msgspec import Meta

from nox_tiers.config.schema.base import Table, matching

RepositoryName = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]*/(?!\.\.?$)[A-Za-z0-9_.-]+", 'like "OWNER/NAME"')
]
Tag = Annotated[
    str, matching(r"(?!.*(\.\.|/\.|//|[./]$|\.lock$))\w[\w.+@/-]*", 'a tag such as "v1.0.0"')
]


class Release(Table, frozen=True):
    assets: list[str] = []
    """The files to offer for download, as paths from the project's root."""
    prerelease: bool = False
    """Whether it is a pre-release, which is never the latest release."""


class Repository(Table, frozen=True):
    source: Annotated[str, Meta(min_length=1, description="a git URL or a path")] | None = None
    """A git URL, a local repository or a plain folder. By default, it is the real repository."""
    refs: list[str] | None = None
    """Globs for the branches and tags to serve beside the default branch. By default, all."""
    private: bool = False
    """Whether a request needs the tier's `GITHUB_TOKEN`."""
    exists: bool = True
    """Set it to `false` for a name that tests expect to be missing, so that no note names it."""
    release: dict[Tag, Release] = {}
    """A release for each tag, oldest first. A missing tag is made on the default branch."""


class GitHub(Table, frozen=True):
    repo: dict[RepositoryName, Repository] = {}
    """The repositories that the `github` service serves."""
