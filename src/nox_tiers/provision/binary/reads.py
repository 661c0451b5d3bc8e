"""What a build was seen to use. It need not run again while all of that is unchanged."""

from collections.abc import Collection

import msgspec

from nox_tiers.inputs.facts import noticed_among


class Reads(msgspec.Struct, frozen=True, kw_only=True):
    """Names are relative to the project's root. They are in lower case, since on macOS and
    Windows a build finds a file by any spelling."""

    read: frozenset[str] = frozenset()
    listed: frozenset[str] = frozenset()
    looked_for: frozenset[str] = frozenset()
    imported: frozenset[str] = frozenset()
    """Where a module was sought, without a suffix: `src/tool/cli`."""
    copied: frozenset[str] = frozenset()
    """The files that are in the bundle as they are."""
    holds_metadata: bool = True
    """Whether the bundle may hold the metadata, and so the README, of a package on disk."""
    unseen: bool = False
    """Whether a program ran that could not be watched, and may have read anything."""
    asked_git: bool = False

    def found_among(self, files: Collection[str]) -> set[str]:
        """The files and folders whose mere existence the build noticed, or would notice."""
        return noticed_among(files, self.listed, self.looked_for, self.imported)


class Frozen(msgspec.Struct, frozen=True):
    """One place where a source file's code is in the executable."""

    name: str
    optimize: int
    is_script: bool


class Provenance(msgspec.Struct, frozen=True):
    """Kept in the cache beside a bundle."""

    reads: Reads
    state: dict[str, str]
    """All that `reads` names, as it was at the time."""
    code: dict[str, list[Frozen]]
    """The source files that the build used for nothing but their code."""
